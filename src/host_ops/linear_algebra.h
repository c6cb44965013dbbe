#pragma once

// On each matrix of a batch [..., rows, columns]. Operands have equal batch shapes. The work is done in
// float64, and results have the first operand's dtype.

#include "host_ops/operands.h"

namespace thaw::host_ops {

// For real and complex matrices. `adjoint` stands the conjugate transpose in for the matrix.

// Reads the lower triangle. A matrix that is not positive definite gives NaN.
Tensor cholesky(const Tensor& matrices);
Tensor invert(const Tensor& matrices, bool adjoint);
Tensor solve(const Tensor& matrices, const Tensor& right, bool adjoint);
Tensor solve_triangular(const Tensor& matrices, const Tensor& right, bool lower, bool adjoint);

// The x of least norm that minimises |Ax - b|² + ridge |x|², by the normal equations.
Tensor solve_ridge(const Tensor& matrices, const Tensor& right, double ridge);
// The same without a ridge, for matrices of any rank.
Tensor solve_least_squares(const Tensor& matrices, const Tensor& right);

// For real matrices.

// The rows of diagonals[..., 3, n] are the upper, main and lower diagonal, each aligned with the matrix's
// rows.
Tensor solve_tridiagonal(const Tensor& diagonals, const Tensor& right);

Tensor determinant(const Tensor& matrices);
// (sign, logarithm of the magnitude).
Tensors log_determinant(const Tensor& matrices);

// (L and U in one matrix, the int64 order of the rows that they multiply to).
Tensors lu(const Tensor& matrices);

// How many columns the orthogonal factors have: none, the smaller size, or as many as they have rows.
enum class Factors { None, Thin, Full };

Tensors qr(const Tensor& matrices, Factors factors);

// (descending singular values, U, V).
Tensors svd(const Tensor& matrices, Factors factors);

// (ascending eigenvalues, eigenvectors), from the lower triangle.
Tensors symmetric_eigen(const Tensor& matrices, Factors factors);

}  // namespace thaw::host_ops
