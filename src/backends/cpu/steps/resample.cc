// Resizing images by the nearest pixel, or between the nearest four.

#include "reference/resample.h"
#include "backends/cpu/steps/steps.h"

namespace thaw::cpu {
namespace {

class ResampleStep final : public Step {
 public:
  ResampleStep(const Context& context, const ir::Node& source)
      : linear_(source.op.get<ir::Resample>().method == ir::Resample::Method::Linear),
        input_(source.inputs[0].shape()),
        rows_(reference::resample_taps(source.op.get<ir::Resample>(), input_[1], source.result().dim(1))),
        columns_(reference::resample_taps(source.op.get<ir::Resample>(), input_[2], source.result().dim(2))),
        lines_(input_[0] * std::ssize(rows_)),
        tasks_(context.task_count(element_count(source.types[0].shape) / 2.0, lines_)) {
    adopt(*this, source, linear_ ? "bilinear" : "nearest");
    inputs[0].access = outputs[0].access = Operand::Access::Rows;
    scratch_bytes = 3 * columns_.size() * input_[3] * kFloat;
  }

 private:
  // Rows are resampled across first, as in TensorFlow. Neighbouring output rows share them.
  void run(CallState& call) const override {
    call.threads->parallel_for(tasks_, [&](int64_t task, int worker) {
      const int64_t channels = input_[3];
      const int64_t floats = std::ssize(columns_) * channels;
      auto* const scratch = reinterpret_cast<float*>(call.scratch(worker));
      int64_t cached[] = {-1, -1};
      const auto across = [&](int64_t row) {
        float* const line = scratch + row % 2 * floats;
        if (std::exchange(cached[row % 2], row) != row) resample_row(call, row, line);
        return line;
      };
      for (auto [line, end] = share(lines_, tasks_, task); line < end; ++line) {
        const reference::ResampleTap& tap = rows_[line % rows_.size()];
        const int64_t top = line / std::ssize(rows_) * input_[1];
        const float* result = across(top + tap.low);
        float* const out = call.floats(outputs[0]) + line * std::ssize(columns_) * outputs[0].stride;
        const bool is_dense = outputs[0].stride == channels;
        if (linear_) {
          float* const mixed = is_dense ? out : scratch + 2 * floats;
          kernels_.interpolate(std::exchange(result, mixed), across(top + tap.high), tap.weight, floats,
                               mixed);
        }
        if (result == out) continue;
        const int64_t pixels = is_dense ? 1 : std::ssize(columns_);
        kernels_.copy(result, channels, pixels, floats / pixels, out, outputs[0].stride);
      }
    });
  }

  void resample_row(const CallState& call, int64_t row, float* out) const {
    const int64_t stride = inputs[0].stride;
    const float* pixels = call.floats(inputs[0]) + row * input_[2] * stride;
    if (linear_) return kernels_.interpolate_pixels(pixels, stride, columns_, input_[3], out);
    for (const reference::ResampleTap& tap : columns_) {
      kernels_.copy(pixels + tap.low * stride, 0, 1, input_[3], out, 0);
      out += input_[3];
    }
  }

  RowKernels kernels_ = row_kernels();
  bool linear_;
  Shape input_;
  std::vector<reference::ResampleTap> rows_, columns_;
  int64_t lines_, tasks_;
};

}  // namespace

StepPtr make_resample_step(Context& context, const ir::Node& node) {
  return std::make_unique<ResampleStep>(context, node);
}

}  // namespace thaw::cpu
