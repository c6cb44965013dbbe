// 3x3 convolutions and their inputs' gradients as transforms around a batch of matrix products. Beside them
// run the kernels that apply runtime/winograd_rule.h.

#include "backends/cuda/gemm.h"
#include "backends/cuda/products.h"
#include "backends/cuda/reductions.h"
#include "backends/cuda/writer.h"
#include "base/error.h"
#include "runtime/filters.h"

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
    gemm.a = gemm.matrix(a, gemm.rows, true, gemm.rows * gemm.depth);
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
    const Argument images = Argument::of(job_.group.head->inputs[0]),
                   filter = Argument::of(job_.group.head->inputs[1]);
    const auto transform = [&](std::string_view call, const Argument& source, int64_t squares) {
      return add_kernel(call, {source}, points() * squares, grid_for(squares), recipe);
    };
    const Argument inputs = transform("transform_inputs", images, tiles() * g_.channels);
    Gemm gemm = product(inputs, transform("transform_filter", filter, g_.channels * g_.filters));
    gemm.target = recipe.add_scratch(gemm.result_size() * sizeof(float));
    const Argument verdicts = judge_tiles(images, filter, recipe);
    if (!method.write(gemm, recipe)) return false;

    Writer writer;
    const std::string pointers = pointers_to({*gemm.target, verdicts, images, filter}, writer);
    writer.define_epilogue(job_, 1);
    recipe.launches.push_back(writer.finish("winograd",
                                            fmt::format("{}::finish(*this{});", type_name(), pointers),
                                            grid_for(gemm.rows * gemm.columns)));
    return true;
  }

 private:
  ir::Kind kind() const { return job_.group.head->kind(); }
  int64_t points() const { return (tile_ + 2) * (tile_ + 2); }
  int64_t tiles() const {
    return g_.batch * ceil_div(g_.axes[1].output, tile_) * ceil_div(g_.axes[2].output, tile_);
  }

  std::string type_name() const {
    return fmt::format("Winograd<{}, {}, {}>", g_.type_name(), tile_, kind() == ir::Kind::ConvTranspose);
  }

  static std::string pointers_to(const std::vector<Argument>& sources, Writer& writer) {
    std::string pointers;
    for (const Argument& source : sources) pointers += ", " + writer.pointer(source, DType::F32);
    return pointers;
  }

  // Returns the floats that it writes.
  Argument add_kernel(std::string_view function, const std::vector<Argument>& sources, int64_t floats,
                      const Grid& grid, Recipe& recipe) const {
    Argument result = recipe.add_scratch(floats * sizeof(float));
    Writer writer;
    const std::string to = writer.pointer(result.written(), DType::F32), from = pointers_to(sources, writer);
    recipe.launches.push_back(
        writer.finish("winograd", fmt::format("{}::{}({}{});", type_name(), function, to, from), grid));
    return result;
  }

  Argument judge_tiles(const Argument& images, const Argument& filter, Recipe& recipe) const {
    const auto weigh = [&](std::string_view what, const std::vector<Argument>& sources, const Lines& lines,
                           int64_t floats) {
      return add_kernel(fmt::format("weigh_{}<{}>", what, lines.type_name()), sources, lines.count * floats,
                        lines.grid(), recipe);
    };
    const Argument gains = weigh("channels", {filter}, {job_.gpu, g_.channels, 9 * g_.filters, true}, 1);
    const Argument pixels =
        weigh("pixels", {images, gains},
              {job_.gpu, g_.input_pixels(), g_.channels / lanes_for(g_.channels), true}, 2);
    return add_kernel("judge_tiles", {pixels}, 2 * tiles(), grid_for(tiles()), recipe);
  }

  const Job& job_;
  Geometry g_;
  int64_t tile_;
};

bool suits_winograd(const Job& job, const Geometry& g) {
  constexpr int64_t kFewestChannels = 32;
  const ir::Node& node = *job.group.head;
  const auto is_plain = [](const Geometry::Axis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (node.kind() == ir::Kind::ConvFilterGrad || node.types[0].dtype != DType::F32 ||
      allows_tensor_cores(job, DType::F32) || g.groups > 1 || g.taps() != 9 ||
      g.axes[0].input * g.axes[0].output > 1 || g.axes[0].pad > 0 || !is_plain(g.axes[1]) ||
      !is_plain(g.axes[2]) || std::min(g.channels, g.filters) < kFewestChannels) {
    return false;
  }
  const Tensor* filter = node.inputs[1].constant();
  return filter ? runtime::suits_winograd({filter->values<float>(), node.inputs[0].dim(-1),
                                           node.result().dim(-1), node.kind() == ir::Kind::ConvTranspose})
                : job.is_training;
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
