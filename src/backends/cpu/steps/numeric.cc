// Float32 steps that are not layers: products of two computed matrices, reductions, softmax and resampling.

#include "backends/cpu/layers/panels.h"
#include "backends/cpu/steps/steps.h"
#include "backends/cpu/steps/strided.h"
#include "ir/composites.h"
#include "reference/resample.h"

namespace thaw::cpu {
namespace {

// Each task packs the panels that it needs.
class MatMulStep final : public Step {
 public:
  MatMulStep(const Context& context, const ir::Node& source)
      : how_(source.op.get<ir::MatMul>()),
        rows_(source.result().dim(-2)),
        layout_(source.result().dim(-1), source.inputs[0].dim(how_.transpose_a ? -2 : -1)),
        batch_(source.types[0].shape.begin(), source.types[0].shape.end() - 2) {
    adopt(*this, source, "gemm, packed for each call");
    const int64_t panels = element_count(batch_) * layout_.count;
    flops = 2.0 * element_count(source.types[0].shape) * layout_.depth;
    tasks_ = context.task_count(flops / layout_.gemm.lanes / 4, panels * ceil_div(rows_, 24));
    row_blocks_ = std::max(ceil_div(rows_, kMostRows),
                           ceil_div(std::min<int64_t>(tasks_, context.team.size()), panels));
    items_ = panels * row_blocks_;
    scratch_bytes = kChunk * (layout_.width + (how_.transpose_a ? kMostRows : 0)) * kFloat;
  }

  void bind(const Context& /*context*/) override {
    for (int i : {0, 1}) strides_[i] = byte_strides(inputs[i], batch_.size() + 2);
  }

 private:
  static constexpr int64_t kChunk = 256;
  static constexpr int64_t kMostRows = 384;

  void run(Frame& frame) const override {
    frame.team->run(tasks_, [&](int64_t task, int worker) {
      for (auto [item, end] = share(items_, tasks_, task); item < end; ++item) {
        multiply(frame, item, reinterpret_cast<float*>(frame.scratch(worker)));
      }
    });
  }

  MatrixView matrix(const Frame& frame, int input, int64_t index, bool transposed) const {
    const std::byte* data =
        frame.bytes(inputs[input]) + offset_at(index, batch_, strides_[input], batch_.size());
    const int64_t length = inputs[input].stride;
    return {reinterpret_cast<const float*>(data), transposed ? 1 : length, transposed ? length : 1};
  }

  void multiply(const Frame& frame, int64_t item, float* scratch) const {
    const int64_t panel = item % layout_.count;
    const auto [index, block] = std::div(item / layout_.count, row_blocks_);
    const auto [first_row, end_row] = share(rows_, row_blocks_, block);
    const MatrixView a = matrix(frame, 0, index, how_.transpose_a);
    const MatrixView b = matrix(frame, 1, index, how_.transpose_b);
    float* const out = frame.floats(outputs[0]) + (index * rows_ + first_row) * layout_.columns +
                       layout_.first_column(panel);

    Product product{.panel = scratch,
                    .rows = end_row - first_row,
                    .columns = layout_.columns_of(panel),
                    .store = {out, layout_.columns}};
    for (int64_t k = 0; k < layout_.depth; k += kChunk) {
      product.depth = std::min(kChunk, layout_.depth - k);
      pack_rows(b.from(k, layout_.first_column(panel)), product.depth, product.columns, nullptr,
                layout_.width_of(panel), scratch);
      product.a = a.from(first_row, k).data;
      product.a_stride = a.row_stride;
      if (how_.transpose_a) {
        float* const packed = scratch + kChunk * layout_.width;
        pack_rows(a.from(first_row, k), product.rows, product.depth, nullptr, product.depth, packed);
        product.a = packed;
        product.a_stride = product.depth;
      }
      layout_.gemm.multiply(product);
      product.store = product.store.adding_to_output();
    }
  }

  ir::MatMul how_;
  int64_t rows_;
  PanelLayout layout_;
  Shape batch_;
  Shape strides_[2];
  int64_t row_blocks_, items_, tasks_;
};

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
        std::min(kMaxReducedColumns, round_up(ceil_div(inner_, ceil_div(context.team.size(), outer)), 16));
    items_ = outer * ceil_div(inner_, strip_);
    tasks_ = context.task_count(element_count(shape) / 4.0, items_);
  }

 private:
  void run(Frame& frame) const override {
    const float* x = frame.floats(inputs[0]);
    float* out = frame.floats(outputs[0]);
    frame.team->run(tasks_, [&](int64_t task, int) {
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

class SoftmaxStep final : public Step {
 public:
  SoftmaxStep(const Context& context, const ir::Node& source)
      : logarithm_(ir::is_composite(source, ir::kLogSoftmax)),
        length_(source.result().dim(-1)),
        rows_(element_count(source.types[0].shape) / length_),
        tasks_(context.task_count(rows_ * (length_ + 50.0), rows_)) {
    adopt(*this, source, "softmax");
  }

 private:
  void run(Frame& frame) const override {
    frame.team->run(tasks_, [&](int64_t task, int) {
      for (auto [row, end] = share(rows_, tasks_, task); row < end; ++row) {
        kernels_.softmax(frame.floats(inputs[0]) + row * length_, length_, logarithm_,
                         frame.floats(outputs[0]) + row * length_);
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
  void run(Frame& frame) const override {
    frame.team->run(tasks_, [&](int64_t task, int worker) {
      const int64_t channels = input_[3];
      const int64_t floats = std::ssize(columns_) * channels;
      auto* const scratch = reinterpret_cast<float*>(frame.scratch(worker));
      int64_t cached[] = {-1, -1};
      const auto across = [&](int64_t row) {
        float* const line = scratch + row % 2 * floats;
        if (std::exchange(cached[row % 2], row) != row) resample_row(frame, row, line);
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
                   frame.bytes(outputs[0]) + line * std::ssize(columns_) * stride, {stride, kFloat}, pixels,
                   floats / pixels, kFloat);
      }
    });
  }

  void resample_row(const Frame& frame, int64_t row, float* out) const {
    const int64_t stride = inputs[0].stride;
    const float* pixels = frame.floats(inputs[0]) + row * input_[2] * stride;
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

StepPtr make_numeric_step(const Context& context, const ir::Node& node) {
  if (node.types.size() != 1 || node.types[0].dtype != DType::F32) return nullptr;
  if (node.kind() == ir::Kind::MatMul) return std::make_unique<MatMulStep>(context, node);
  if (node.kind() == ir::Kind::Resample) return std::make_unique<ResampleStep>(context, node);
  if (ir::is_composite(node, ir::kSoftmax) || ir::is_composite(node, ir::kLogSoftmax)) {
    return std::make_unique<SoftmaxStep>(context, node);
  }
  const auto* reduce = node.op.get_if<ir::Reduce>();
  if (!reduce || reduce->fn == ir::ReduceFn::Prod || reduce->axes.empty()) return nullptr;
  const bool neighbours = reduce->axes.back() - reduce->axes.front() + 1 == std::ssize(reduce->axes);
  return neighbours ? std::make_unique<ReduceStep>(context, node, *reduce) : nullptr;
}

}  // namespace thaw::cpu
