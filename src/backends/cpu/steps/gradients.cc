// The gradients of a convolution's filter, and of a pool.

#include "backends/cpu/layers/filter_gradient.h"
#include "backends/cpu/simd/maps.h"
#include "backends/cpu/simd/training.h"
#include "backends/cpu/steps/steps.h"

namespace thaw::cpu {
namespace {

// Where there are too few blocks for the threads, each sums a share of the batch into a filter of its own.
class FilterGradientStep final : public Step {
 public:
  FilterGradientStep(const Context& context, const ir::Node& source, const Geometry& g)
      : floats_(element_count(source.types[0].shape)),
        direct_(plan(context, make_direct_filter_gradient(context, g))) {
    if (auto winograd = make_winograd_filter_gradient(context, g);
        winograd && winograd->cycles < direct_.how->cycles)
      winograd_ = plan(context, std::move(winograd));
    adopt(*this, source, (winograd_.how ? winograd_ : direct_).how->algorithm);
    flops = 2.0 * g.output_pixels() * floats_;
  }

 private:
  struct Method {
    std::unique_ptr<FilterGradient> how;
    int64_t shares = 1;
  };

  Method plan(const Context& context, std::unique_ptr<FilterGradient> how) {
    const int64_t threads = context.task_count(how->cycles, context.threads.size());
    int64_t shares = 1;
    while (!is_balanced(how->blocks * shares, threads) && shares < how->units) ++shares;
    scratch_bytes = std::max<size_t>(scratch_bytes, how->scratch_floats * kFloat);
    shared_bytes = std::max<size_t>(shared_bytes, (shares - 1) * floats_ * kFloat);
    return {std::move(how), shares};
  }

  void run(CallState& call) const override {
    if (winograd_.how) {
      sum(call, winograd_);
      if (all_finite(call.floats(outputs[0]), floats_)) return;
    }
    sum(call, direct_);
  }

  void sum(const CallState& call, const Method& method) const {
    const FilterGradient& how = *method.how;
    float* const filter = call.floats(outputs[0]);
    call.threads->parallel_for(how.blocks * method.shares, [&](int64_t task, int worker) {
      const auto [part, block] = std::div(task, how.blocks);
      const auto [first, end] = share(how.units, method.shares, part);
      how.compute({pixels_of(call, inputs[0]), pixels_of(call, inputs[1]), block, first, end,
                   part == 0 ? filter : call.shared + (part - 1) * floats_,
                   call.workspace().scratch(worker)});
    });
    for (int64_t part = 1; part < method.shares; ++part)
      add_(filter, call.shared + (part - 1) * floats_, nullptr, filter, floats_);
  }

  MapKernel add_ = float_kernel(ir::BinaryFn::Add);
  int64_t floats_;
  Method direct_;
  Method winograd_;
};

class PoolGradientStep final : public Step {
 public:
  PoolGradientStep(const Context& context, const ir::Node& source, const Geometry& g)
      : fn_(source.op.get<ir::PoolGrad>().forward.fn),
        geometry_(g),
        tasks_(context.task_count(
            static_cast<double>(g.output_pixels()) * volume(g.kernel) * g.input_channels, g.batch)) {
    adopt(*this, source, "pool gradient");
    scratch_bytes = 2 * g.input_channels * kFloat;
  }

 private:
  void run(CallState& call) const override {
    const Geometry& g = geometry_;
    const int64_t floats = volume(g.input) * g.input_channels;
    call.threads->parallel_for(tasks_, [&](int64_t task, int worker) {
      for (auto [image, end] = share(g.batch, tasks_, task); image < end; ++image) {
        float* const out = call.floats(outputs[0]) + image * floats;
        const float* gradient = call.floats(inputs[1]) + image * volume(g.output) * g.input_channels;
        std::fill_n(out, floats, 0.0F);
        for (int64_t pixel = 0; pixel < volume(g.output); ++pixel, gradient += g.input_channels)
          spread(call.floats(inputs[0]) + image * floats, gradient, pixel, out,
                 call.workspace().scratch(worker));
      }
    });
  }

  // Calls visit(cell, offset) for the cells of a window that lie inside the image, and returns their number.
  template <class Visitor>
  int32_t for_each_cell(int64_t pixel, Visitor visit) const {
    const Geometry& g = geometry_;
    const int64_t top = g.top_row(pixel / g.output[2]);
    const int64_t left = pixel % g.output[2] * g.strides[2] - g.pad_before[2];
    int32_t count = 0;
    for (int64_t ky = 0, y = top; ky < g.kernel[1] && y < g.input[1]; ++ky, y += g.dilations[1]) {
      for (int64_t kx = 0, x = left; y >= 0 && kx < g.kernel[2] && x < g.input[2];
           ++kx, x += g.dilations[2]) {
        if (x >= 0) visit(count++, (y * g.input[2] + x) * g.input_channels);
      }
    }
    return count;
  }

  void spread(const float* image, const float* gradient, int64_t pixel, float* out, float* scratch) const {
    const int64_t channels = geometry_.input_channels;
    if (fn_ != ir::ReduceFn::Max) {
      const float cells =
          fn_ == ir::ReduceFn::Mean ? static_cast<float>(for_each_cell(pixel, [](int32_t, int64_t) {})) : 1;
      for_each_cell(pixel, [&](int32_t, int64_t at) {
        for (int64_t c = 0; c < channels; ++c) out[at + c] += gradient[c] / cells;
      });
      return;
    }
    float* const largest = scratch;
    auto* const winners = reinterpret_cast<int32_t*>(scratch + channels);
    for_each_cell(pixel, [&](int32_t cell, int64_t at) {
      for (int64_t c = 0; c < channels; ++c) {
        const float value = image[at + c], best = largest[c];
        const int32_t winner = winners[c];
        const bool wins = (cell == 0) | (value > best);
        largest[c] = wins ? value : best;
        winners[c] = wins ? cell : winner;
      }
    });
    for_each_cell(pixel, [&](int32_t cell, int64_t at) {
      for (int64_t c = 0; c < channels; ++c) {
        const float value = gradient[c];
        out[at + c] += winners[c] == cell ? value : 0;
      }
    });
  }

  ir::ReduceFn fn_;
  Geometry geometry_;
  int64_t tasks_;
};

}  // namespace

StepPtr make_filter_gradient_step(const Context& context, const ir::Node& node, const Geometry& geometry) {
  return std::make_unique<FilterGradientStep>(context, node, geometry);
}

StepPtr make_pool_gradient_step(const Context& context, const ir::Node& node, const Geometry& geometry) {
  return std::make_unique<PoolGradientStep>(context, node, geometry);
}

}  // namespace thaw::cpu
