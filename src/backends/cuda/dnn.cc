// Convolutions on cuDNN, with the epilogues that it can apply itself.

#include <cmath>

#include "backends/cuda/gemm.h"
#include "backends/cuda/products.h"
#include "backends/cuda/writer.h"
#include "base/convert.h"
#include "base/error.h"

namespace thaw::cuda {
namespace {

// relu(convolution * scale + bias + residual), in which only the bias is needed.
struct DnnEpilogue {
  ir::Value scale, bias, residual;
  bool has_relu = false;
};

std::optional<DnnEpilogue> match_dnn_epilogue(const Job& job) {
  const Group& group = job.group;
  ir::Value value = group.head->result();
  if (group.head->kind() != ir::Kind::Conv || value.dtype() != DType::F32 || group.stored.size() != 1)
    return {};
  auto next = group.members.begin();
  const auto take = [&](ir::BinaryFn fn, FunctionRef<bool(ir::Value)> accepts) -> ir::Value {
    const auto* op = next == group.members.end() ? nullptr : (*next)->op.get_if<ir::Binary>();
    if (!op || op->fn != fn || std::ranges::count((*next)->inputs, value) != 1) return {};
    const ir::Value other = (*next)->inputs[(*next)->inputs[0] == value];
    const ir::Node& source = *unreshaped(other).node;
    if (job.fusion.is_inlined(source) || job.fusion.is_in(source, group) || !accepts(other)) return {};
    value = (*next++)->result();
    return other;
  };
  const auto is_per_channel = [&](ir::Value x) {
    return x.rank() > 0 && x.dim(-1) == value.dim(-1) && size_in_elements(x) == x.dim(-1);
  };
  // Factors go into the weights, which must neither overflow nor vanish.
  const auto is_moderate_scale = [&](ir::Value x) {
    const Tensor* filter = group.head->inputs[1].constant();
    if (!is_per_channel(x) || !x.constant() || !filter) return false;
    const std::span factors = x.constant()->values<float>(), weights = filter->values<float>();
    return std::ranges::all_of(weights, [&](const float& weight) {
      const float factor = factors[(&weight - weights.data()) % factors.size()];
      return std::isnormal(weight * factor) || (weight == 0 && std::isfinite(factor));
    });
  };
  DnnEpilogue epilogue;
  epilogue.scale = take(ir::BinaryFn::Mul, is_moderate_scale);
  epilogue.bias = take(ir::BinaryFn::Add, is_per_channel);
  epilogue.residual = take(ir::BinaryFn::Add, [&](ir::Value x) { return x.shape() == value.shape(); });
  epilogue.has_relu = static_cast<bool>(take(ir::BinaryFn::Max, [](ir::Value x) {
    return x.constant() && x.constant()->size() == 1 && x.constant()->item<float>() == 0;
  }));
  return epilogue.bias && value == group.stored[0] ? std::optional(epilogue) : std::nullopt;
}

// cuDNN does not say whether it multiplies weights by the gaps between a transposed convolution's inputs.
bool may_be_finite(ir::Value filter) {
  if (!filter.constant()) return true;
  const Tensor weights = convert(*filter.constant(), DType::F32);
  return std::ranges::all_of(weights.values<float>(), [](float w) { return std::isfinite(w); });
}

void add_transposition(Writer& writer, const Argument& matrix, DType dtype, int64_t rows, int64_t columns,
                       ir::Value scale, Recipe& recipe) {
  std::string pointers = writer.pointer(matrix, dtype);
  if (scale) pointers += ", " + writer.pointer(Argument::of(scale), dtype);
  recipe.launches.push_back(
      writer.finish("map", fmt::format("map_transpose<{}, {}>(*this, {});", rows, columns, pointers),
                    grid_for(rows * columns)));
}

bool write_dnn(const Job& job, const Geometry& g, const DnnEpilogue& fused, int choice, Recipe& recipe) {
  const ir::Node& node = *job.group.head;
  const DType dtype = node.types[0].dtype;
  const std::optional<LibraryCall> call = plan_dnn(job.gpu,
                                                   {node.kind(), g, dtype, allows_tensor_cores(job, dtype),
                                                    !!fused.bias, !!fused.residual, fused.has_relu},
                                                   choice);
  if (!call) return false;

  const int64_t weights_per_filter = g.taps() * g.channels / g.groups;
  const Argument first = Argument::of(node.inputs[0]), second = Argument::of(node.inputs[1]);
  const Argument filter = recipe.add_scratch(weights_per_filter * g.filters * size_of(dtype));
  Writer writer;
  if (node.kind() == ir::Kind::ConvFilterGrad) {
    add_library_call(*call, {first, second, filter}, recipe);
    writer.define_epilogue(job, 1);
    add_transposition(writer, filter, dtype, g.filters, weights_per_filter, {}, recipe);
    return true;
  }
  writer.define_plain_store(filter, dtype, 1);
  add_transposition(writer, second, dtype, weights_per_filter, g.filters, fused.scale, recipe);
  std::vector<Argument> arguments{
      first, filter, fused.bias ? Argument::of(job.group.stored[0]) : library_target(job, recipe)};
  for (ir::Value operand : {fused.bias, fused.residual}) {
    if (operand) arguments.push_back(Argument::of(operand));
  }
  add_library_call(*call, arguments, recipe);
  if (!fused.bias) finish_library_result(job, arguments[2], recipe);
  return true;
}

}  // namespace

void add_dnn_candidates(const Job& job, const Geometry& geometry, std::vector<Candidate>& candidates) {
  constexpr int kChoices = 3;
  const DType dtype = job.group.head->types[0].dtype;
  if (dtype != DType::F32 && dtype != DType::F16) return;
  const ir::Kind kind = job.group.head->kind();
  if (kind == ir::Kind::ConvTranspose && !may_be_finite(job.group.head->inputs[1])) return;
  // As matrix products, these multiply mostly zeros.
  const bool is_likeliest =
      (kind != ir::Kind::Conv && geometry.groups > 1) ||
      (kind == ir::Kind::ConvTranspose && geometry.product(&Geometry::Axis::stride) > 1);
  const auto add = [&](std::string_view name, const DnnEpilogue& fused) {
    for (int choice = 0; choice < kChoices; ++choice) {
      candidates.push_back({fmt::format("{} {}", name, choice),
                            [&job, geometry, fused, choice](Recipe& recipe) {
                              return write_dnn(job, geometry, fused, choice, recipe);
                            },
                            is_likeliest ? 0 : INFINITY});
    }
  };
  if (const std::optional<DnnEpilogue> fused = match_dnn_epilogue(job)) add("cuDNN fused", *fused);
  if (!geometry.is_pointwise() || geometry.groups > 1) add("cuDNN", {});
}

}  // namespace thaw::cuda
