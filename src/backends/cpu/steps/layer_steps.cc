// Steps that spread one layer over the threads.

#include "backends/cpu/layers/algorithms.h"
#include "backends/cpu/simd/training.h"
#include "backends/cpu/steps/steps.h"

namespace thaw::cpu {
namespace {

using Access = Operand::Access;

void run_tiles(const Layer& layer, const Images& images, const CallState& call,
               std::span<const Lookahead> next_weights = {}) {
  const ThreadBudget& threads = *call.threads;
  const int64_t tasks = layer.tiling().tasks();
  threads.parallel_for(tasks, [&](int64_t task, int worker) {
    Tile tile = layer.tiling().tile(task);
    if (!next_weights.empty() && task + 1 == ThreadBudget::first_task(tasks, worker + 1, threads.size()))
      tile.next_weights = next_weights[worker];
    layer.compute(images, tile, call.scratch(worker));
  });
}

class LayerStep final : public Step {
 public:
  explicit LayerStep(BoundLayer bound) : layer_(std::move(bound.layer)) {
    node = bound.node;
    algorithm = layer_->description(static_cast<bool>(bound.residual));
    flops = layer_->flops();
    scratch_bytes = layer_->scratch_bytes();
    inputs.emplace_back(bound.input, Access::Rows);
    outputs.emplace_back(bound.output, Access::Rows);
    if (bound.residual) {
      inputs.emplace_back(bound.residual, Access::Rows);
      if (bound.residual.type() == bound.output.type()) overwritable = {{1}};
    }
  }

  Lookahead first_weights(int worker, int workers) const override {
    const Tiling& tiling = layer_->tiling();
    return layer_->first_weights(
        tiling.tile(std::min(ThreadBudget::first_task(tiling.tasks(), worker, workers), tiling.tasks() - 1)));
  }

 private:
  void run(CallState& call) const override {
    const Images images{pixels_of(call, inputs[0]), inputs.size() > 1 ? pixels_of(call, inputs[1]) : Pixels{},
                        pixels_of(call, outputs[0])};
    run_tiles(*layer_, images, call, next_weights);
  }

  std::shared_ptr<const Layer> layer_;
};

class ComputedLayerStep final : public Step {
 public:
  ComputedLayerStep(const ir::Node& convolution, const EpilogueMatch& match, ComputedLayers layers)
      : layers_(std::move(layers)),
        floats_(element_count(convolution.inputs[1].shape())),
        flipped_floats_(layers_.flips ? round_up(floats_, 16) : 0) {
    node = &convolution;
    algorithm = layers_.fastest->description(static_cast<bool>(match.residual)) + ", packed for each call";
    flops = layers_.fastest->flops();
    inputs = {{convolution.inputs[0], Access::Rows}, {convolution.inputs[1], Access::Dense}};
    operands_ = EpilogueOperands(*this, match, Access::Rows);
    for (const Layer* layer : {layers_.fastest.get(), layers_.plainest.get(), layers_.unpadded.get()}) {
      if (!layer) continue;
      scratch_bytes = std::max(scratch_bytes, layer->scratch_bytes());
      shared_bytes = std::max<size_t>(shared_bytes, flipped_floats_ * kFloat + layer->weight_bytes());
    }
  }

 private:
  void run(CallState& call) const override {
    std::span<const float> filter(call.floats(inputs[1]), floats_);
    const bool is_unpadded = layers_.unpadded && !may_skip_padding(filter);
    if (layers_.flips && !is_unpadded) {
      flip(filter.data(), call.shared);
      filter = {call.shared, filter.size()};
    }
    float* const packed = call.shared + flipped_floats_;
    const Layer& layer = is_unpadded                      ? *layers_.unpadded
                         : layers_.fastest->suits(filter) ? *layers_.fastest
                                                          : *layers_.plainest;
    layer.pack(*call.threads, filter.data(), packed);
    Images images = operands_.images(*this, call);
    images.input = pixels_of(call, inputs[0]);
    images.computed.filter = filter.data();
    images.computed.packed = packed;
    run_tiles(layer, images, call);
  }

  // Reverses the taps, and swaps the input and output channels of each.
  void flip(const float* filter, float* out) const {
    const Geometry& g = layers_.fastest->geometry();
    const int64_t floats = floats_ / volume(g.kernel), rows = floats / g.input_channels;
    for (int64_t at = 0; at < floats_; at += floats)
      transpose(filter + at, g.input_channels, rows, g.input_channels, out + floats_ - floats - at, rows);
  }

  ComputedLayers layers_;
  int64_t floats_;
  int64_t flipped_floats_;
  EpilogueOperands operands_;
};

}  // namespace

StepPtr make_layer_step(BoundLayer bound) { return std::make_unique<LayerStep>(std::move(bound)); }

StepPtr make_computed_layer_step(const ir::Node& node, const EpilogueMatch& match, ComputedLayers layers) {
  return std::make_unique<ComputedLayerStep>(node, match, std::move(layers));
}

EpilogueOperands::EpilogueOperands(Step& step, const EpilogueMatch& match, Access access) {
  const auto add = [&](ir::Value value, Access how) {
    if (value) step.inputs.emplace_back(value, how);
    return value ? step.inputs.size() - 1 : 0;
  };
  bias_ = add(match.bias, Access::Dense);
  residual_ = add(match.residual, access);
  gate_ = add(match.gate, access);
  step.outputs.emplace_back(match.output, access);
}

Images EpilogueOperands::images(const Step& step, const CallState& call) const {
  const auto pixels = [&](size_t input) {
    return input > 0 ? pixels_of(call, step.inputs[input]) : Pixels{};
  };
  return {.residual = pixels(residual_),
          .output = pixels_of(call, step.outputs[0]),
          .gate = pixels(gate_),
          .computed = {.bias = pixels(bias_).at(0)}};
}

}  // namespace thaw::cpu
