#pragma once

// The ways to compute a matrix product or a convolution.

#include "backends/cuda/recipe.h"

namespace thaw::cuda {

// candidates_for() a group whose head is a matrix product, a convolution or one of its gradients.
std::vector<Candidate> product_candidates(const Job& job);

// Parts of that.
void add_winograd_candidates(const Job& job, const Geometry& geometry, std::vector<Candidate>& candidates);
void add_dnn_candidates(const Job& job, const Geometry& geometry, std::vector<Candidate>& candidates);

// Multiplications and additions of the direct algorithm, or 0 if the node is no product.
double count_flops(const ir::Node& node);

}  // namespace thaw::cuda
