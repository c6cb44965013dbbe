#include "host_ops/singular_values.h"

#include <Eigen/SVD>

namespace thaw::host_ops {

Svd decompose(const Eigen::MatrixXd& matrix, Factors factors) {
  using Matrix = Eigen::MatrixXd;
  const unsigned options = factors == Factors::Full   ? Eigen::ComputeFullU | Eigen::ComputeFullV
                           : factors == Factors::Thin ? Eigen::ComputeThinU | Eigen::ComputeThinV
                                                      : 0;
  const Eigen::BDCSVD<Matrix> svd(matrix, options);
  if (svd.info() != Eigen::Success) {
    const Eigen::Index count = std::min(matrix.rows(), matrix.cols());
    const auto vectors = [&](Eigen::Index rows) {
      return Matrix::Constant(rows, factors == Factors::Full ? rows : count, NAN);
    };
    return {Matrix::Constant(count, 1, NAN), vectors(matrix.rows()), vectors(matrix.cols())};
  }
  if (factors == Factors::None) return {svd.singularValues()};
  return {svd.singularValues(), svd.matrixU(), svd.matrixV()};
}

}  // namespace thaw::host_ops
