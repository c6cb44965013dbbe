#pragma once

// The singular value decomposition, which takes so long to compile that it has a file of its own.

#include <Eigen/Core>

#include "host_ops/linear_algebra.h"

namespace thaw::host_ops {

struct Svd {
  Eigen::MatrixXd values, u, v;
};

// All NaN if the matrix is not finite.
Svd decompose(const Eigen::MatrixXd& matrix, Factors factors);

}  // namespace thaw::host_ops
