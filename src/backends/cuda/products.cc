#include "backends/cuda/products.h"

#include <cmath>
#include <utility>

#include "backends/cuda/gemm.h"
#include "backends/cuda/writer.h"
#include "base/error.h"

namespace thaw::cuda {
namespace {

using ir::Kind;

constexpr size_t kTimedTilings = 6;

Gemm matmul_as_gemm(const ir::Node& node) {
  const auto [transpose_a, transpose_b] = node.op.get<ir::MatMul>();
  const ir::Value a = node.inputs[0], b = node.inputs[1], result = node.result();
  const int64_t rows = result.dim(-2), columns = result.dim(-1), depth = a.dim(transpose_a ? -2 : -1);
  Gemm gemm{a.dtype(), size_in_elements(result) / (rows * columns), rows, columns, depth};
  const bool repeats_a = size_in_elements(a) == rows * depth,
             repeats_b = size_in_elements(b) == columns * depth;
  if (repeats_b && !transpose_a) gemm.rows *= std::exchange(gemm.batches, 1);
  gemm.a = gemm.matrix(Argument::of(a), gemm.rows, !transpose_a, repeats_a ? 0 : gemm.rows * depth);
  gemm.b = gemm.matrix(Argument::of(b), columns, transpose_b, repeats_b ? 0 : columns * depth);
  return gemm;
}

// The groups are the batch.
Gemm convolution_as_gemm(const ir::Node& node, const Geometry& g) {
  const Argument first = Argument::of(node.inputs[0]), second = Argument::of(node.inputs[1]);
  const int64_t channels = g.channels / g.groups, filters = g.filters / g.groups;
  const std::string window = g.type_name();
  const bool is_plain = g.is_pointwise() && g.groups == 1;
  Gemm gemm{node.types[0].dtype, g.groups, g.output_pixels(), filters, g.taps() * channels, true};
  if (node.kind() == Kind::ConvTranspose) {
    gemm = {gemm.dtype, g.groups, g.input_pixels(), channels, g.taps() * filters, true};
    gemm.a = {first, fmt::format("Patches<{}, true>", window), true};
    gemm.b = is_plain ? gemm.matrix(second, channels, true, 0)
                      : GemmOperand{second, fmt::format("BackwardFilter<{}>", window), true};
  } else {
    gemm.a = {first, fmt::format("Patches<{}, false>", window), true};
    if (node.kind() == Kind::ConvFilterGrad) {
      std::swap(gemm.rows, gemm.depth);
      gemm.a = {first, fmt::format("Transposed<{}>", gemm.a.type_name), false};
    }
    gemm.b = gemm.matrix(second, filters, false, g.groups > 1 ? filters : 0, g.filters);
  }
  if (is_plain) gemm.a = gemm.matrix(first, gemm.rows, gemm.a.is_along_depth, 0);
  return gemm;
}

void add_gemm_candidates(const Job& job, const Gemm& gemm, size_t tilings,
                         std::vector<Candidate>& candidates) {
  for (GemmMethod& method : gemm_methods(job, gemm, tilings))
    candidates.push_back(
        {method.name, [gemm, write = std::move(method.write)](Recipe& recipe) { return write(gemm, recipe); },
         method.seconds});
}

void write_direct(const Job& job, const Geometry& g, int64_t strip, Recipe& recipe) {
  const ir::Node& node = *job.group.head;
  const bool is_depthwise = g.groups == g.channels && g.groups == g.filters;
  const int lanes = lanes_for(is_depthwise ? g.filters : g.filters / g.groups);
  Writer writer;
  const std::string images = writer.pointer(Argument::of(node.inputs[0]), node.types[0].dtype);
  const std::string filter = writer.pointer(Argument::of(node.inputs[1]), node.types[0].dtype);
  writer.define_epilogue(job, lanes);
  const int64_t strips = g.output_pixels() / g.axes[2].output * ceil_div(g.axes[2].output, strip);
  recipe.launches.push_back(writer.finish(
      "window",
      fmt::format("convolve_directly<{}, kLanes, {}>(*this, {}, {});", g.type_name(), strip, images, filter),
      grid_for(strips * g.filters / lanes)));
}

void add_direct_candidates(const Job& job, const Geometry& g, std::vector<Candidate>& candidates) {
  constexpr int64_t kFewChannels = 4, kMaxSpan = 160, kMaxWidth = 16, kShallow = 32;
  const Geometry::Axis& x = g.axes[2];
  if (g.channels / g.groups > kFewChannels || x.size > kMaxWidth) return;
  // A matrix product shares its reads better, once it is deep enough to fill a step or two.
  const double seconds = g.taps() * g.channels / g.groups <= kShallow ? 0 : INFINITY;
  for (const int64_t strip : {4, 1, 2, 7}) {
    if (strip > x.output || strip * x.stride + x.size * x.dilation > kMaxSpan) continue;
    candidates.push_back({fmt::format("direct x{}", strip),
                          [&job, g, strip](Recipe& recipe) {
                            write_direct(job, g, strip, recipe);
                            return true;
                          },
                          seconds});
  }
}

}  // namespace

std::vector<Candidate> product_candidates(const Job& job) {
  const ir::Node& node = *job.group.head;
  std::vector<Candidate> candidates;
  if (node.kind() == Kind::MatMul) {
    add_gemm_candidates(job, matmul_as_gemm(node), kTimedTilings, candidates);
    return candidates;
  }
  const Geometry geometry = *geometry_of(node);
  if (node.kind() == Kind::Conv) add_direct_candidates(job, geometry, candidates);
  constexpr int64_t kFewFilters = 8;
  if (!candidates.empty() && geometry.filters / geometry.groups < kFewFilters) return candidates;
  add_gemm_candidates(job, convolution_as_gemm(node, geometry), kTimedTilings, candidates);
  add_winograd_candidates(job, geometry, candidates);
  add_dnn_candidates(job, geometry, candidates);
  std::ranges::stable_sort(candidates, {}, &Candidate::seconds);
  return candidates;
}

double count_flops(const ir::Node& node) {
  if (!is_product(node)) return 0;
  if (node.kind() == Kind::MatMul) {
    const Gemm gemm = matmul_as_gemm(node);
    return 2.0 * gemm.result_size() * gemm.depth;
  }
  const Geometry g = *geometry_of(node);
  return 2.0 * g.output_pixels() * g.taps() * g.channels * g.filters / g.groups;
}

}  // namespace thaw::cuda
