#include "backends/cuda/fault.h"

#include <cstring>

#include "base/convert.h"
#include "base/error.h"
#include "reference/interpreter.h"

namespace thaw::cuda {

bool can_fail(const ir::Node& node) {
  switch (node.kind()) {
    case ir::Kind::Binary: {
      if (!can_fail_on_integers(node.op.get<ir::Binary>().fn) || !is_integer(node.types[0].dtype))
        return false;
      const Tensor* right = node.inputs[1].constant();
      return !right || std::ranges::any_of(to_integers(*right), [](int64_t x) { return x <= 0; });
    }
    case ir::Kind::Slice: return !node.inputs[1].constant();
    case ir::Kind::UpdateSlice: return !node.inputs[2].constant();
    case ir::Kind::Gather:
    case ir::Kind::GatherNd:
    case ir::Kind::Scatter:
    case ir::Kind::Check: return true;
    default: return false;
  }
}

std::vector<Exhibit> exhibits_of(const ir::Node& node) {
  switch (node.kind()) {
    case ir::Kind::Slice:
    case ir::Kind::GatherNd:
    case ir::Kind::Scatter: return {{1, node.inputs[1].dim(-1)}};
    case ir::Kind::UpdateSlice: return {{2, node.inputs[2].dim(-1)}};
    case ir::Kind::Check: {
      constexpr int64_t kShownElements = 8;  // By ir::summarize.
      std::vector<Exhibit> details;
      for (int i = 1; i < node.inputs.size(); ++i) {
        if (!node.inputs[i].constant())
          details.push_back({i, std::min(element_count(node.inputs[i].shape()), kShownElements)});
      }
      return details;
    }
    default: return {{1, 1}};
  }
}

bool evidence_fits(const ir::Node& node) {
  int64_t total = 0;
  for (const Exhibit& exhibit : exhibits_of(node)) total += exhibit.count;
  return total <= std::ssize(Fault().evidence);
}

void throw_if_failed(const Fault& fault, const ir::Graph& graph) {
  if (fault.precedence == 0) return;
  const ir::Node& node = *graph.nodes.at(~fault.precedence >> 32);
  std::vector<Tensor> inputs;
  for (ir::Value input : node.inputs)
    inputs.push_back(input.constant() ? *input.constant() : Tensor::zeros(input.dtype(), input.shape()));
  const uint64_t* evidence = fault.evidence;
  for (const auto& [position, count] : exhibits_of(node)) {
    Tensor& input = inputs[position] = inputs[position].clone();
    const size_t bytes = size_of(input.dtype());
    for (int64_t i = 0; i < input.size(); ++i)
      std::memcpy(input.bytes() + i * bytes, evidence + i % count, bytes);
    evidence += count;
  }
  reference::evaluate(node, std::move(inputs));
  throw Error(Error::Kind::Device,
              fmt::format("{} failed on the GPU, but not on the CPU", name_of(node.kind())));
}

}  // namespace thaw::cuda
