// 3x3 convolutions and their gradients as transforms around a batch of matrix products.

#include <cmath>

#include "backends/cuda/gemm.h"
#include "backends/cuda/products.h"
#include "backends/cuda/writer.h"
#include "base/error.h"

namespace thaw::cuda {
namespace {

class Winograd {
 public:
  Winograd(const Job& job, const Geometry& forward, int64_t tile) : job_(job), g_(forward), tile_(tile) {
    if (kind() != ir::Kind::ConvTranspose) return;
    std::swap(g_.channels, g_.filters);
    for (Geometry::Axis* axis : {&g_.axes[1], &g_.axes[2]}) {
      std::swap(axis->input, axis->output);
      axis->pad = 2 - axis->pad;
    }
  }

  bool fits() const {
    const int64_t largest = points() * std::max(tiles(), g_.channels) * std::max(g_.channels, g_.filters);
    return largest <= kMaxElements && largest * sizeof(float) <= job_.gpu.memory_bytes / 16;
  }

  Gemm product(const Argument& a = {}, const Argument& b = {}) const {
    Gemm gemm{DType::F32, points(), tiles(), g_.filters, g_.channels};
    if (is_filter_gradient()) std::swap(gemm.rows, gemm.depth);
    gemm.a = gemm.matrix(a, gemm.rows, !is_filter_gradient(), gemm.rows * gemm.depth);
    gemm.b = gemm.matrix(b, gemm.columns, false, gemm.columns * gemm.depth);
    return gemm;
  }

  double guess_seconds(const GemmMethod& method) const {
    const auto pass = [&](int64_t floats) { return guess_pass_seconds(job_.gpu, 4 * floats); };
    const int64_t inputs = tiles() * g_.channels, outputs = tiles() * g_.filters,
                  weights = g_.channels * g_.filters;
    const int64_t moved = points() + tile_ * tile_;
    return std::max(method.seconds, pass(points() * (inputs + outputs + weights))) + pass(moved * inputs) +
           pass(moved * outputs) + (job_.is_training ? pass(moved * weights) : 0);
  }

  bool write(const GemmMethod& method, Recipe& recipe) const {
    const ir::Values& in = job_.group.head->inputs;
    const Argument a = transform("inputs", in[0], tiles() * g_.channels, recipe);
    const Argument b = is_filter_gradient() ? transform("outputs", in[1], tiles() * g_.filters, recipe)
                                            : transform("filter", in[1], g_.channels * g_.filters, recipe);
    Gemm gemm = product(a, b);
    gemm.target = recipe.add_scratch(gemm.result_size() * sizeof(float));
    if (!method.write(gemm, recipe)) return false;

    Writer writer;
    std::string pointers = writer.pointer(*gemm.target, DType::F32);
    for (int i = 0; i < 2 && !is_filter_gradient(); ++i)
      pointers += ", " + writer.pointer(Argument::of(in[i]), DType::F32);
    writer.define_epilogue(job_, 1);
    const std::string call = fmt::format("{}::finish_{}(*this, {});", type_name(),
                                         is_filter_gradient() ? "filter" : "outputs", pointers);
    recipe.launches.push_back(writer.finish("winograd", call, grid_for(gemm.rows * gemm.columns)));
    return true;
  }

 private:
  ir::Kind kind() const { return job_.group.head->kind(); }
  bool is_filter_gradient() const { return kind() == ir::Kind::ConvFilterGrad; }
  int64_t points() const { return (tile_ + 2) * (tile_ + 2); }
  int64_t tiles() const {
    return g_.batch * ceil_div(g_.axes[1].output, tile_) * ceil_div(g_.axes[2].output, tile_);
  }

  std::string type_name() const {
    return fmt::format("Winograd<{}, {}, {}>", g_.type_name(), tile_, kind() == ir::Kind::ConvTranspose);
  }

  Argument transform(std::string_view what, ir::Value source, int64_t squares, Recipe& recipe) const {
    Argument result = recipe.add_scratch(points() * squares * sizeof(float));
    Writer writer;
    const std::string to = writer.pointer(result.written(), DType::F32);
    const std::string call = fmt::format("{}::transform_{}({}, {});", type_name(), what, to,
                                         writer.pointer(Argument::of(source), DType::F32));
    recipe.launches.push_back(writer.finish("winograd", call, grid_for(squares)));
    return result;
  }

  const Job& job_;
  Geometry g_;
  int64_t tile_;
};

// As on the CPU, a filter that counts or averages keeps its zeros and whole numbers exact.
bool looks_trained(std::span<const float> weights) {
  const auto [low, high] = std::ranges::minmax(weights);
  return low < 0 && high > 0 && std::ranges::any_of(weights, [](float w) { return w != std::floor(w); });
}

bool suits_winograd(const Job& job, const Geometry& g) {
  constexpr int64_t kFewestChannels = 32;
  const ir::Node& node = *job.group.head;
  const auto is_plain = [](const Geometry::Axis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (node.types[0].dtype != DType::F32 || allows_tensor_cores(job, DType::F32) || g.groups > 1 ||
      g.taps() != 9 || g.axes[0].input * g.axes[0].output > 1 || g.axes[0].pad > 0 || !is_plain(g.axes[1]) ||
      !is_plain(g.axes[2]) || std::min(g.channels, g.filters) < kFewestChannels) {
    return false;
  }
  const Tensor* filter = node.kind() == ir::Kind::ConvFilterGrad ? nullptr : node.inputs[1].constant();
  return filter ? looks_trained(filter->values<float>()) : job.is_training;
}

}  // namespace

void add_winograd_candidates(const Job& job, const Geometry& geometry, std::vector<Candidate>& candidates) {
  constexpr size_t kTimedTilings = 3;
  if (!suits_winograd(job, geometry)) return;
  for (const int64_t tile : {4, 2}) {
    const Winograd winograd(job, geometry, tile);
    if (!winograd.fits()) continue;
    for (const GemmMethod& method : gemm_methods(job, winograd.product(), kTimedTilings)) {
      candidates.push_back({fmt::format("winograd F({},3), {}", tile, method.name),
                            [winograd, method](Recipe& recipe) { return winograd.write(method, recipe); },
                            winograd.guess_seconds(method)});
    }
  }
}

}  // namespace thaw::cuda
