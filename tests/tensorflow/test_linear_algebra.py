import numpy as np
import tensorflow as tf
from differential import Twin, agrees, refuses

ops = tf.raw_ops


def batch(d):
    return d.cycle([], [2], [2, 1], [], [3], [0])


def regular(d, shape, dtype):
    """Well conditioned, yet in need of pivoting."""
    matrices = d.rng.uniform(-1, 1, shape) + 4 * np.eye(*shape[-2:])[d.rng.permutation(shape[-2])]
    return d.input(matrices + 1j * d.rng.uniform(-1, 1, shape) if dtype.is_complex else matrices, dtype)


@agrees
def test_solvers(d):
    leading, n, dtype = (
        batch(d),
        d.cycle(3, 1, 4, 20, 0, 2),
        d.cycle(tf.float32, tf.float64, tf.complex64, tf.complex128),
    )
    a, b = regular(d, [*leading, n, n], dtype), d.floats([*leading, n, 2], dtype)
    for adjoint in (False, True):
        yield ops.MatrixInverse(input=a, adjoint=adjoint), ops.MatrixSolve(matrix=a, rhs=b, adjoint=adjoint)
        for lower in (False, True):
            triangle = d.floats([n, n], dtype) + tf.constant(8 * np.eye(n), dtype)
            yield ops.MatrixTriangularSolve(matrix=triangle, rhs=b, lower=lower, adjoint=adjoint)
    yield ops.Cholesky(input=tf.matmul(a, a, adjoint_b=True))


@agrees
def test_least_squares(d):
    rows, columns = d.cycle((5, 3), (3, 5), (4, 4))
    dtype = d.cycle(tf.float64, tf.float32, tf.float32, tf.complex128)
    a, b = regular(d, [2, rows, columns], dtype), d.floats([2, rows, 2], dtype)
    yield ops.MatrixSolveLs(matrix=a, rhs=b, l2_regularizer=np.float64(d.choice(0, 0.5)))
    yield ops.MatrixSolveLs(matrix=a, rhs=b, l2_regularizer=np.float64(0), fast=False)
    yield ops.MatrixSolveLs(
        matrix=d.input([[1, 2], [2, 4], [0, 0]], tf.float64),
        rhs=d.floats([3, 1], tf.float64),
        l2_regularizer=np.float64(0),
        fast=False,
    )


@agrees
def test_tridiagonal(d):
    n = d.cycle(1, 2, 7)
    b = d.floats([2, n, 3], tf.float64)
    yield ops.TridiagonalSolve(diagonals=d.floats([2, 3, n], tf.float64), rhs=b)
    upper, main, lower = (d.floats([2, 1, n], tf.float64) for _ in range(3))
    yield ops.TridiagonalMatMul(superdiag=upper, maindiag=main, subdiag=lower, rhs=b)


@agrees
def test_determinants_and_lu(d):
    n = d.cycle(3, 1, 4, 20, 0, 2)
    a = regular(d, [*batch(d), n, n], d.cycle(tf.float32, tf.float64))
    yield ops.MatrixDeterminant(input=a), ops.LogMatrixDeterminant(input=a)
    if n > 0:
        yield ops.Lu(input=a, output_idx_type=d.choice(tf.int32, tf.int64))
    singular = d.input([[1, 2], [2, 4]], tf.float32)
    yield ops.MatrixDeterminant(input=singular), ops.LogMatrixDeterminant(input=singular)


@agrees(rounds=2)
def test_determinants_that_are_not_finite(d):
    inf, nan = np.inf, np.nan
    matrices = [
        [[inf, 0], [0, 2]],
        [[inf, 1], [1, -2]],
        [[1, inf], [1, 2]],
        [[1, 2], [-inf, 3]],
        [[inf, 0], [0, 0]],
        [[inf, inf], [inf, 1]],
        [[1, 2], [nan, 1]],
    ]
    a = d.input(matrices, d.cycle(tf.float32, tf.float64))
    yield ops.MatrixDeterminant(input=a), ops.LogMatrixDeterminant(input=a)


@agrees
def test_orthogonal_decompositions(d):
    """Small matrices get TensorFlow's signs too."""
    rows, columns = d.cycle((5, 3), (3, 5), (4, 4), (1, 3), (2, 2), (3, 2))
    a = d.floats([*batch(d), rows, columns], d.cycle(tf.float64, tf.float32))
    for full in (False, True):
        yield ops.Qr(input=a, full_matrices=full), ops.Svd(input=a, full_matrices=full)
    yield ops.Svd(input=a, compute_uv=False)[0]
    square = d.floats([*batch(d), rows, rows], tf.float64)
    yield ops.SelfAdjointEigV2(input=square), ops.SelfAdjointEigV2(input=square, compute_v=False)[0]


@agrees(rounds=1)
def test_large_decompositions(d):
    a = d.floats([70, 60], tf.float64)
    yield ops.Qr(input=a)
    values, u, v = ops.Svd(input=a)
    yield values, tf.abs(u), Twin(tf.matmul(u * values, v, transpose_b=True), a)


@agrees(rounds=2)
def test_special_functions(d):
    dtype = d.cycle(tf.float32, tf.float64)

    def values(low, high, *edges):
        return d.input([*d.rng.uniform(low, high, 30), *edges, np.nan], dtype)

    anywhere, positive = values(-6, 12, 0, -1, 1, 1e-8), values(0.01, 12, 0, -1, 30, 1e-8)
    yield ops.Lgamma(x=anywhere), ops.Digamma(x=anywhere)
    yield ops.Erfinv(x=values(-1, 1, 0, 1, -1, 2, 1e-6)), ops.Ndtri(x=values(0, 1, 0, 1, -1, 1e-20))
    for name in ("I0", "I0e", "I1", "I1e", "J0", "J1"):
        yield getattr(ops, "Bessel" + name)(x=values(-12, 12, 0))
    for name in ("K0", "K0e", "K1", "K1e", "Y0", "Y1"):
        yield getattr(ops, "Bessel" + name)(x=values(0.01, 12, -1, 1e-6))
    a = d.input([[0], [-1], [0.5], [1], [3], [20]], dtype)
    yield ops.Igamma(a=a, x=positive), ops.Igammac(a=a, x=positive)
    yield ops.Polygamma(a=d.input([[0], [1], [2], [1.5]], dtype), x=values(0.3, 9))
    yield ops.Zeta(x=d.input([[1], [0.5], [2], [3.5]], dtype), q=values(0.3, 9, 0, -1, -1.5))
    yield ops.Betainc(
        a=values(0.1, 9, 1, 1, 0, 1), b=d.floats([], dtype, 0.1, 9), x=values(0, 1, 0, 1, 0.5, 2)
    )


@refuses
def test_bad_matrices(d):
    singular = d.input([[1, 2], [2, 4]], tf.float32)
    yield ops.MatrixInverse(input=singular), ops.Lu(input=singular)[0]
    yield ops.MatrixSolve(matrix=singular, rhs=d.floats([2, 1]))
    yield ops.MatrixSolve(matrix=d.floats([2, 2]), rhs=d.floats([3, 1]))
    yield ops.MatrixSolve(matrix=d.floats([2, 2, 2]), rhs=d.floats([3, 2, 1]))
    yield ops.Cholesky(input=d.floats([2, 3])), ops.MatrixDeterminant(input=d.floats([3]))
