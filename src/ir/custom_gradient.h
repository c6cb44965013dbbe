#pragma once

// Values whose gradient is not that of the ops which computed them.

#include "ir/graph.h"

namespace thaw::ir {

// It travels as the `run` of a host op, (results..., sources..., saved...) -> results, which passes remove.
struct CustomGradient {
  // From the sources followed by the saved values, and the results' gradients, to the sources' gradients.
  // Those may be null, or broadcast.
  using Rule = std::function<Values(const Values& operands, const Values& gradients)>;

  std::vector<Tensor> operator()(std::span<const Tensor> inputs) const;

  Rule rule;            // Null if the gradient is not to be had.
  std::string why_not;  // In that case.
  int result_count = 0;
  int source_count = 0;
};

// The results as they are, but differentiation takes them to depend on the sources alone, by the rule.
Values with_gradient(const Values& results, const Values& sources, const Values& saved,
                     CustomGradient::Rule rule);

// The same, but differentiation refuses to pass from the results to the sources.
Values with_unknown_gradient(const Values& results, const Values& sources, std::string why_not);

// Null for any other node.
const CustomGradient* custom_gradient_of(const Node& node);

}  // namespace thaw::ir
