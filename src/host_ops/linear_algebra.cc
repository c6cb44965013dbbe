#include "host_ops/linear_algebra.h"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <cfloat>

#include "host_ops/singular_values.h"

// Every Eigen expression costs compile time, so there is one matrix type, and plain loops do the copying.

namespace thaw::host_ops {
namespace {

using Matrix = Eigen::MatrixXd;

// A batch of matrices, to read or to write. A complex number a + bi appears as the block [a -b; b a], which
// keeps sums, products, inverses and adjoints, so that real code solves complex systems.
class Batch {
 public:
  explicit Batch(const Tensor& matrices)
      : dtype_(matrices.dtype()), values_(convert(matrices, is_complex(dtype_) ? DType::C128 : DType::F64)) {
    if (matrices.rank() < 2) fail("expected matrices, but got shape {}", to_string(matrices.shape()));
  }

  // Zeros, with this batch's leading axes.
  Batch like(int64_t rows, int64_t columns) const {
    Batch zeros(Tensor::zeros(values_.dtype(), shape_with({rows, columns})));
    zeros.dtype_ = dtype_;
    return zeros;
  }

  Shape shape_with(const Shape& trailing) const {
    Shape shape(values_.shape().begin(), values_.shape().end() - 2);
    shape.insert(shape.end(), trailing.begin(), trailing.end());
    return shape;
  }

  int64_t rows() const { return values_.dim(-2); }
  int64_t columns() const { return values_.dim(-1); }
  // Empty matrices are not counted: they need no work.
  int64_t count() const { return values_.size() == 0 ? 0 : values_.size() / (rows() * columns()); }
  void for_each(FunctionRef<void(int64_t position)> visit) const {
    for_each_range(count(), 1e3 + 1.0 * rows() * columns() * std::min(rows(), columns()),
                   [&](int64_t i, int64_t end) {
                     for (; i < end; ++i) visit(i);
                   });
  }

  int64_t block() const { return is_complex(dtype_) ? 2 : 1; }

  Matrix get(int64_t position, bool adjoint = false) const {
    const auto* value =
        reinterpret_cast<const double*>(values_.bytes()) + position * rows() * columns() * block();
    const int64_t height = rows() * block();
    const int64_t width = columns() * block();
    Matrix matrix(adjoint ? width : height, adjoint ? height : width);
    const auto at = [&](int64_t r, int64_t c) -> double& { return adjoint ? matrix(c, r) : matrix(r, c); };
    for (int64_t r = 0; r < height; r += block()) {
      for (int64_t c = 0; c < width; c += block(), value += block()) {
        at(r, c) = value[0];
        if (block() == 1) continue;
        at(r + 1, c + 1) = value[0];
        at(r + 1, c) = value[1];
        at(r, c + 1) = -value[1];
      }
    }
    return matrix;
  }

  // Takes the top left corner of a larger matrix.
  void set(int64_t position, const Matrix& matrix) {
    auto* value = reinterpret_cast<double*>(values_.bytes()) + position * rows() * columns() * block();
    for (int64_t r = 0; r < rows() * block(); r += block()) {
      for (int64_t c = 0; c < columns() * block(); c += block()) {
        for (int64_t part = 0; part < block(); ++part) *value++ = matrix(r + part, c);
      }
    }
  }

  Tensor tensor() const { return convert(values_, dtype_); }
  Tensor tensor(const Shape& trailing) const { return tensor().reshaped(shape_with(trailing)); }

 private:
  DType dtype_;
  Tensor values_;
};

Batch square(const Tensor& matrices) {
  Batch batch(matrices);
  if (batch.rows() != batch.columns())
    fail("expected square matrices, but got shape {}", to_string(matrices.shape()));
  return batch;
}

const Tensor& real(const Tensor& matrices) {
  if (is_complex(matrices.dtype())) unsupported("this op is not supported for complex matrices");
  return matrices;
}

Batch right_sides(const Batch& matrices, const Tensor& right, int64_t rows) {
  Batch batch(right);
  expect_shape(right, matrices.shape_with({rows, batch.columns()}), "the right-hand sides");
  if (batch.block() != matrices.block()) fail("only one side of the equation is complex");
  return batch;
}

Matrix identity(int64_t rows, int64_t columns) { return Matrix::Identity(rows, columns); }

Batch identities(const Batch& batch, int64_t rows, int64_t columns) {
  Batch result = batch.like(rows, columns);
  for (int64_t i = 0; i < result.count(); ++i)
    result.set(i, identity(rows * batch.block(), columns * batch.block()));
  return result;
}

// Zeroes what lies outside a triangle of blocks.
Matrix triangle(Matrix matrix, bool lower, int64_t block = 1) {
  for (int64_t c = 0; c < matrix.cols(); ++c) {
    for (int64_t r = 0; r < matrix.rows(); ++r) {
      if (lower ? c / block > r / block : r / block > c / block) matrix(r, c) = 0;
    }
  }
  return matrix;
}

Matrix product(const Matrix& a, const Matrix& b) { return a * b; }

using Lu = Eigen::PartialPivLU<Matrix>;

Lu invertible_lu(const Matrix& matrix) {
  Lu lu(matrix);
  for (int64_t i = 0; i < matrix.rows(); ++i) {
    if (!(std::abs(lu.matrixLU()(i, i)) > 0)) fail("a matrix is not invertible");
  }
  return lu;
}

// Each column is a system of its own.
template <unsigned kTriangle>
void substitute(const Matrix& triangle, Matrix& x) {
  for_each_range(x.cols(), 0.25 * triangle.size(), [&](int64_t first, int64_t end) {
    triangle.triangularView<kTriangle>().solveInPlace(x.middleCols(first, end - first));
  });
}

Matrix solution(const Matrix& matrix, const Matrix& right) {
  const Lu lu = invertible_lu(matrix);
  Matrix x = lu.permutationP() * right;
  substitute<Eigen::UnitLower>(lu.matrixLU(), x);
  substitute<Eigen::Upper>(lu.matrixLU(), x);
  return x;
}

Matrix ridge_solution(Matrix gram, double ridge, const Matrix& right) {
  for (int64_t i = 0; i < gram.rows(); ++i) gram(i, i) += ridge;
  if (Eigen::LLT<Matrix>(gram).info() != Eigen::Success)
    fail("a matrix lacks full rank, and there is too little regularisation");
  return solution(gram, right);
}

// Gaussian elimination with partial pivoting, whose row swaps fill in a second upper diagonal.
Matrix tridiagonal_solution(const Matrix& diagonals, Matrix x) {
  const int64_t n = diagonals.cols();
  // Row i's entries from its diagonal on.
  std::vector<std::array<double, 3>> rows = {{diagonals(1, 0), diagonals(0, 0), 0}};
  for (int64_t i = 1; i < n; ++i) {
    std::array<double, 3> below = {diagonals(2, i), diagonals(1, i), diagonals(0, i)};
    std::array<double, 3>& pivot = rows.back();
    if (std::abs(below[0]) > std::abs(pivot[0])) {
      std::swap(below, pivot);
      for (int64_t c = 0; c < x.cols(); ++c) std::swap(x(i - 1, c), x(i, c));
    }
    const double factor = below[0] / pivot[0];
    for (int64_t c = 0; c < x.cols(); ++c) x(i, c) -= factor * x(i - 1, c);
    rows.push_back({below[1] - factor * pivot[1], below[2] - factor * pivot[2], 0});
  }
  for (int64_t i = n - 1; i >= 0; --i) {
    for (int64_t c = 0; c < x.cols(); ++c) {
      for (int64_t k = 1; k <= 2 && i + k < n; ++k) x(i, c) -= rows[i][k] * x(i + k, c);
      x(i, c) = rows[i][0] == 0 ? NAN : x(i, c) / rows[i][0];
    }
  }
  return x;
}

int64_t factor_columns(Factors factors, int64_t rows, const Batch& batch) {
  if (factors == Factors::None) return 0;
  return factors == Factors::Full ? rows : std::min(batch.rows(), batch.columns());
}

Matrix not_a_number(int64_t rows, int64_t columns) { return Matrix::Constant(rows, columns, NAN); }

Matrix orthogonal_factor(const Eigen::HouseholderQR<Matrix>& qr, int64_t columns) {
  Matrix q = identity(qr.rows(), columns);
  qr.householderQ().applyThisOnTheLeft(q);
  return q;
}

}  // namespace

Tensor cholesky(const Tensor& matrices) {
  const Batch a = square(matrices);
  Batch factors = a.like(a.rows(), a.rows());
  a.for_each([&](int64_t i) {
    Matrix matrix = a.get(i);
    // The diagonal of a Hermitian matrix is real.
    for (int64_t r = 0; a.block() == 2 && r < matrix.rows(); r += 2) matrix(r + 1, r) = 0;
    const Eigen::LLT<Matrix> llt(matrix);
    const bool is_definite = llt.info() == Eigen::Success;
    factors.set(i, triangle(is_definite ? llt.matrixLLT() : not_a_number(llt.rows(), llt.rows()), true));
  });
  return factors.tensor();
}

Tensor invert(const Tensor& matrices, bool adjoint) {
  const Batch a = square(matrices);
  return solve(matrices, identities(a, a.rows(), a.rows()).tensor(), adjoint);
}

Tensor solve(const Tensor& matrices, const Tensor& right, bool adjoint) {
  const Batch a = square(matrices);
  const Batch b = right_sides(a, right, a.rows());
  Batch x = a.like(b.rows(), b.columns());
  b.for_each([&](int64_t i) { x.set(i, solution(a.get(i, adjoint), b.get(i))); });
  return x.tensor();
}

Tensor solve_triangular(const Tensor& matrices, const Tensor& right, bool lower, bool adjoint) {
  const Batch a = square(matrices);
  const Batch b = right_sides(a, right, a.rows());
  Batch solutions = a.like(b.rows(), b.columns());
  b.for_each([&](int64_t i) {
    const Matrix matrix = a.get(i, adjoint);
    Matrix x = b.get(i);
    if (a.block() == 2) {
      x = solution(triangle(matrix, lower != adjoint, 2), x);
    } else if (lower != adjoint) {
      substitute<Eigen::Lower>(matrix, x);
    } else {
      substitute<Eigen::Upper>(matrix, x);
    }
    solutions.set(i, x);
  });
  return solutions.tensor();
}

Tensor solve_ridge(const Tensor& matrices, const Tensor& right, double ridge) {
  if (!(ridge >= 0)) fail("the regularisation cannot be {}", ridge);
  const Batch a(matrices);
  const Batch b = right_sides(a, right, a.rows());
  Batch x = a.like(a.columns(), b.columns());
  for (int64_t i = 0; i < std::min(a.count(), b.count()); ++i) {
    const Matrix matrix = a.get(i);
    const Matrix adjoint = a.get(i, true);
    x.set(i, a.rows() >= a.columns()
                 ? ridge_solution(product(adjoint, matrix), ridge, product(adjoint, b.get(i)))
                 : product(adjoint, ridge_solution(product(matrix, adjoint), ridge, b.get(i))));
  }
  return x.tensor();
}

Tensor solve_least_squares(const Tensor& matrices, const Tensor& right) {
  const Batch a(matrices);
  const Batch b = right_sides(a, right, a.rows());
  // Singular values within the rounding error of the given numbers count as zero.
  const bool is_double = matrices.dtype() == DType::F64 || matrices.dtype() == DType::C128;
  const double noise =
      (is_double ? DBL_EPSILON : FLT_EPSILON) * static_cast<double>(std::min(a.rows(), a.columns()));
  Batch x = a.like(a.columns(), b.columns());
  for (int64_t i = 0; i < std::min(a.count(), b.count()); ++i) {
    const Svd svd = decompose(a.get(i), Factors::Thin);
    Matrix weights = product(svd.u.transpose(), b.get(i));
    for (int64_t k = 0; k < weights.rows(); ++k) {
      const double factor = svd.values(k, 0) <= noise * svd.values(0, 0) ? 0 : 1 / svd.values(k, 0);
      for (int64_t c = 0; c < weights.cols(); ++c) weights(k, c) *= factor;
    }
    x.set(i, product(svd.v, weights));
  }
  return x.tensor();
}

Tensor solve_tridiagonal(const Tensor& diagonals, const Tensor& right) {
  const Batch a(real(diagonals));
  expect_shape(diagonals, a.shape_with({3, a.columns()}), "the diagonals");
  const Batch b = right_sides(a, right, a.columns());
  Batch x = a.like(b.rows(), b.columns());
  b.for_each([&](int64_t i) { x.set(i, tridiagonal_solution(a.get(i), b.get(i))); });
  return x.tensor();
}

Tensors log_determinant(const Tensor& matrices) {
  const Batch a = square(real(matrices));
  Batch signs = identities(a, 1, 1);
  Batch logarithms = a.like(1, 1);
  a.for_each([&](int64_t i) {
    const Lu lu(a.get(i));
    auto sign = static_cast<double>(lu.permutationP().determinant());
    double logarithm = 0;
    for (int64_t k = 0; k < a.rows(); ++k) {
      const double pivot = lu.matrixLU()(k, k);
      sign *= pivot > 0 ? 1 : pivot < 0 ? -1 : pivot;
      logarithm += std::log(std::abs(pivot));
    }
    signs.set(i, Matrix::Constant(1, 1, sign));
    logarithms.set(i, Matrix::Constant(1, 1, logarithm));
  });
  return {signs.tensor({}), logarithms.tensor({})};
}

Tensor determinant(const Tensor& matrices) {
  const Tensors parts = log_determinant(convert(real(matrices), DType::F64));
  Tensor values = parts[0].clone();
  for (int64_t i = 0; i < values.size(); ++i)
    values.data<double>()[i] *= std::exp(parts[1].data<double>()[i]);
  return convert(values, matrices.dtype());
}

Tensors lu(const Tensor& matrices) {
  const Batch a = square(real(matrices));
  Batch factors = a.like(a.rows(), a.rows());
  Tensor orders(DType::I64, a.shape_with({a.rows()}));
  a.for_each([&](int64_t i) {
    const Lu lu = invertible_lu(a.get(i));
    factors.set(i, lu.matrixLU());
    int64_t* const order = orders.data<int64_t>() + i * a.rows();
    for (int64_t row = 0; row < a.rows(); ++row) order[lu.permutationP().indices()[row]] = row;
  });
  return {factors.tensor(), orders};
}

Tensors qr(const Tensor& matrices, Factors factors) {
  const Batch a(real(matrices));
  const int64_t inner = factor_columns(factors, a.rows(), a);
  Batch q = identities(a, a.rows(), inner);
  Batch r = a.like(inner, a.columns());
  a.for_each([&](int64_t i) {
    const Eigen::HouseholderQR<Matrix> qr(a.get(i));
    q.set(i, orthogonal_factor(qr, inner));
    r.set(i, triangle(qr.matrixQR(), false));
  });
  return {q.tensor(), r.tensor()};
}

Tensors svd(const Tensor& matrices, Factors factors) {
  const Batch a(real(matrices));
  Batch values = a.like(std::min(a.rows(), a.columns()), 1);
  Batch u = identities(a, a.rows(), factor_columns(factors, a.rows(), a));
  Batch v = identities(a, a.columns(), factor_columns(factors, a.columns(), a));
  a.for_each([&](int64_t i) {
    const Svd svd = decompose(a.get(i), factors);
    values.set(i, svd.values);
    u.set(i, svd.u);
    v.set(i, svd.v);
  });
  return {values.tensor({values.rows()}), u.tensor(), v.tensor()};
}

Tensors symmetric_eigen(const Tensor& matrices, Factors factors) {
  const Batch a = square(real(matrices));
  Batch values = a.like(a.rows(), 1);
  Batch vectors = a.like(a.rows(), factor_columns(factors, a.rows(), a));
  a.for_each([&](int64_t i) {
    const bool wants_vectors = factors != Factors::None;
    const Eigen::SelfAdjointEigenSolver<Matrix> solver(
        a.get(i), wants_vectors ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
    if (solver.info() != Eigen::Success) fail("the eigenvalues of a matrix do not converge");
    values.set(i, solver.eigenvalues());
    if (wants_vectors) vectors.set(i, solver.eigenvectors());
  });
  return {values.tensor({a.rows()}), vectors.tensor()};
}

}  // namespace thaw::host_ops
