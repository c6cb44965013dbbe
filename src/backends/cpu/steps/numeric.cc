// Float32 steps that are not layers: reductions, softmax and resampling.

#include "backends/cpu/steps/steps.h"
#include "backends/cpu/steps/strided.h"
#include "ir/composites.h"
#include "reference/resample.h"

namespace thaw::cpu {
namespace {

// Of neighbouring axes, so that the input is [outer, length, inner].
class ReduceStep final : public Step {
 public:
  ReduceStep(const Context& context, const ir::Node& source, const ir::Reduce& reduce) : fn_(reduce.fn) {
    adopt(*this, source, "reduce");
    const std::span shape(source.inputs[0].shape());
    length_ = element_count(shape.subspan(reduce.axes.front(), reduce.axes.size()));
    inner_ = element_count(shape.subspan(reduce.axes.back() + 1));
    const int64_t outer = element_count(shape.first(reduce.axes.front()));
    strip_ =
        std::min(kMaxReducedColumns, round_up(ceil_div(inner_, ceil_div(context.threads.size(), outer)), 16));
    items_ = outer * ceil_div(inner_, strip_);
    tasks_ = context.task_count(element_count(shape) / 4.0, items_);
  }

 private:
  void run(CallState& call) const override {
    const float* x = call.floats(inputs[0]);
    float* out = call.floats(outputs[0]);
    call.threads->parallel_for(tasks_, [&](int64_t task, int) {
      const auto [first, end] = share(items_, tasks_, task);
      if (inner_ == 1)
        return kernels_.reduce_rows(fn_, x + first * length_, end - first, length_, out + first);
      for (int64_t item = first; item < end; ++item) {
        const auto [outer, strip] = std::div(item, ceil_div(inner_, strip_));
        const int64_t column = strip * strip_;
        kernels_.reduce_columns(fn_, x + outer * length_ * inner_ + column, length_, inner_,
                                std::min(strip_, inner_ - column), out + outer * inner_ + column);
      }
    });
  }

  RowKernels kernels_ = row_kernels();
  ir::ReduceFn fn_;
  int64_t length_, inner_, strip_, items_, tasks_;
};

// Along the last axis. As in TensorFlow, NaN never wins, and nor does an infinity at the losing end.
class ArgReduceStep final : public Step {
 public:
  explicit ArgReduceStep(const ir::Node& source) { adopt(*this, source, "search"); }

 private:
  void run(CallState& call) const override {
    const float sign = node->op.get<ir::ArgReduce>().largest ? 1 : -1;
    const int64_t length = inputs[0].type->shape.back();
    const float* x = call.floats(inputs[0]);
    for (int64_t& winner : std::span(reinterpret_cast<int64_t*>(call.bytes(outputs[0])),
                                     element_count(outputs[0].type->shape))) {
      float best = std::numeric_limits<float>::lowest();
      winner = 0;
      for (int64_t i = 0; i < length; ++i, ++x) {
        if (!(sign * *x > best)) continue;
        best = sign * *x;
        winner = i;
      }
    }
  }
};

class SoftmaxStep final : public Step {
 public:
  SoftmaxStep(const Context& context, const ir::Node& source)
      : logarithm_(ir::is_composite(source, ir::CompositeFn::LogSoftmax)),
        length_(source.result().dim(-1)),
        rows_(element_count(source.types[0].shape) / length_),
        tasks_(context.task_count(rows_ * (length_ + 50.0), rows_)) {
    adopt(*this, source, "softmax");
  }

 private:
  void run(CallState& call) const override {
    call.threads->parallel_for(tasks_, [&](int64_t task, int) {
      for (auto [row, end] = share(rows_, tasks_, task); row < end; ++row) {
        kernels_.softmax(call.floats(inputs[0]) + row * length_, length_, logarithm_,
                         call.floats(outputs[0]) + row * length_);
      }
    });
  }

  RowKernels kernels_ = row_kernels();
  bool logarithm_;
  int64_t length_, rows_, tasks_;
};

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
        if (linear_) {
          kernels_.interpolate(result, across(top + tap.high), tap.weight, floats, scratch + 2 * floats);
          result = scratch + 2 * floats;
        }
        const int64_t stride = outputs[0].stride * kFloat;
        const int64_t pixels = stride == channels * kFloat ? 1 : std::ssize(columns_);
        copy_plane(reinterpret_cast<const std::byte*>(result), {channels * kFloat, kFloat},
                   call.bytes(outputs[0]) + line * std::ssize(columns_) * stride, {stride, kFloat}, pixels,
                   floats / pixels, kFloat);
      }
    });
  }

  void resample_row(const CallState& call, int64_t row, float* out) const {
    const int64_t stride = inputs[0].stride;
    const float* pixels = call.floats(inputs[0]) + row * input_[2] * stride;
    for (const reference::ResampleTap& tap : columns_) {
      if (linear_) {
        kernels_.interpolate(pixels + tap.low * stride, pixels + tap.high * stride, tap.weight, input_[3],
                             out);
      } else {
        std::copy_n(pixels + tap.low * stride, input_[3], out);
      }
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

StepPtr make_reduce_step(Context& context, const ir::Node& node) {
  const auto& reduce = node.op.get<ir::Reduce>();
  if (reduce.fn == ir::ReduceFn::Prod || reduce.axes.empty()) return nullptr;
  const bool neighbours = reduce.axes.back() - reduce.axes.front() + 1 == std::ssize(reduce.axes);
  return neighbours ? std::make_unique<ReduceStep>(context, node, reduce) : nullptr;
}

StepPtr make_arg_reduce_step(Context& /*context*/, const ir::Node& node) {
  const bool is_last_axis = node.op.get<ir::ArgReduce>().axis + 1 == node.inputs[0].rank();
  return is_last_axis ? std::make_unique<ArgReduceStep>(node) : nullptr;
}

StepPtr make_resample_step(Context& context, const ir::Node& node) {
  return std::make_unique<ResampleStep>(context, node);
}

StepPtr make_softmax_step(Context& context, const ir::Node& node) {
  return std::make_unique<SoftmaxStep>(context, node);
}

}  // namespace thaw::cpu
