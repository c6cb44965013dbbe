#include "ir/custom_gradient.h"

#include "ir/trace.h"

namespace thaw::ir {
namespace {

Values emit_custom_gradient(CustomGradient how, Values results, const Values& sources, const Values& saved) {
  const int count = how.result_count = static_cast<int>(results.size());
  how.source_count = static_cast<int>(sources.size());
  for (const Values* more : {&sources, &saved}) results.insert(results.end(), more->begin(), more->end());
  const auto infer = [count](std::span<const Type> types) {
    return std::vector(types.begin(), types.begin() + count);
  };
  return emit(Host{"custom_gradient", infer, std::move(how)}, results);
}

}  // namespace

std::vector<Tensor> CustomGradient::operator()(std::span<const Tensor> inputs) const {
  return {inputs.begin(), inputs.begin() + result_count};
}

Values with_gradient(const Values& results, const Values& sources, const Values& saved,
                     CustomGradient::Rule rule) {
  return emit_custom_gradient({.rule = std::move(rule)}, results, sources, saved);
}

Values with_unknown_gradient(const Values& results, const Values& sources, std::string why_not) {
  return emit_custom_gradient({.why_not = std::move(why_not)}, results, sources, {});
}

const CustomGradient* custom_gradient_of(const Node& node) {
  const auto* host = node.op.get_if<Host>();
  return host ? host->run.target<CustomGradient>() : nullptr;
}

}  // namespace thaw::ir
