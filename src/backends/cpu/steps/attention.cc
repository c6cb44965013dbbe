// A task packs one head's keys and values, and takes a few queries at a time through both products and the
// softmax. The scores never leave the cache, and memory is linear in the length.

#include "backends/cpu/attention_match.h"
#include "backends/cpu/layers/panels.h"
#include "backends/cpu/steps/steps.h"
#include "backends/cpu/steps/strided.h"
#include "base/parallel.h"
#include "base/stop.h"

namespace thaw::cpu {
namespace {

constexpr int64_t kBlockRows = 24;  // A whole number of register tiles of any width.

class AttentionStep final : public Step {
 public:
  AttentionStep(const Context& context, Attention attention)
      : at_(std::move(attention)),
        keys_(at_.key_count, at_.depth),
        values_(at_.value_depth, at_.key_count),
        score_stride_(round_up(at_.key_count, 16) | 16) {
    node = at_.softmax;
    algorithm = "attention";
    flops = 2.0 * at_.batch * at_.query_count * at_.key_count * (at_.depth + at_.value_depth);
    for (const ViewedMatrices* operand : {&at_.queries, &at_.keys, &at_.values})
      inputs.emplace_back(operand->value, Operand::Access::Dense);
    for (const ViewedMatrices& adjustment : at_.adjustments) {
      if (adjustment.value) inputs.emplace_back(adjustment.value, Operand::Access::Dense);
    }
    outputs.emplace_back(at_.output.value, Operand::Access::Dense);

    const auto reserve = [&](int64_t bytes) {
      return std::exchange(scratch_bytes, scratch_bytes + round_up(bytes, kCacheLine));
    };
    reserve(keys_.floats() * kFloat);
    packed_values_ = reserve(values_.floats() * kFloat);
    scores_ = reserve(kBlockRows * score_stride_ * kFloat);
    copied_queries_ = reserve(kBlockRows * at_.depth * kFloat);
    staging_ = reserve(std::ssize(at_.adjustments) * kStagingBytes);
    chain_scratch_ = reserve(at_.adjust ? at_.adjust->scratch_bytes() : 0);

    blocks_ = ceil_div(at_.query_count, kBlockRows);
    // Each task that starts inside a head packs it again.
    const int64_t most = at_.batch % context.threads.size() == 0 ? at_.batch : context.threads.size();
    tasks_ = context.task_count(flops / 16, std::min(most, at_.batch * blocks_));
  }

 private:
  static constexpr int64_t kStagingBytes = PointwiseChain::kBlock * 16;

  MatrixView matrix(const CallState& call, int input, const ViewedMatrices& operand, int64_t head) const {
    const View::Matrices& layout = operand.matrices;
    return {call.floats(inputs[input]) + layout.offset_of(head), layout.row_stride, layout.column_stride};
  }

  static void pack(MatrixView matrix, const PanelLayout& layout, float* packed) {
    for (int64_t panel = 0; panel < layout.count; ++panel) {
      pack_rows(matrix.from(0, layout.first_column(panel)), layout.depth, layout.columns_of(panel),
                layout.width_of(panel), packed + layout.offset_of(panel));
    }
  }

  static void multiply(MatrixView left, int64_t rows, const PanelLayout& layout, const float* packed,
                       const Store& store) {
    for (int64_t panel = 0; panel < layout.count; ++panel) {
      layout.gemm.multiply({.a = left.data,
                            .a_stride = left.row_stride,
                            .depth = layout.depth,
                            .panel = packed + layout.offset_of(panel),
                            .rows = rows,
                            .columns = layout.columns_of(panel),
                            .store = store.from_channel(layout.first_column(panel))});
    }
  }

  void run(CallState& call) const override {
    FirstFailure failure;
    call.threads->parallel_for(tasks_, [&](int64_t task, int worker) {
      failure.guard(task,
                    [&] { attend(call, share(at_.batch * blocks_, tasks_, task), call.scratch(worker)); });
    });
    failure.rethrow();
  }

  void attend(const CallState& call, std::pair<int64_t, int64_t> items, std::byte* scratch) const {
    const auto floats = [&](size_t offset) { return reinterpret_cast<float*>(scratch + offset); };
    for (int64_t item = items.first; item < items.second; ++item) {
      poll_stop();  // No limit on memory bounds the time that a long sequence takes.
      const auto [head, block] = std::div(item, blocks_);
      if (item == items.first || block == 0) {
        pack(matrix(call, 1, at_.keys, head), keys_, floats(0));
        pack(matrix(call, 2, at_.values, head), values_, floats(packed_values_));
      }
      const int64_t top = block * kBlockRows, rows = std::min(kBlockRows, at_.query_count - top);
      MatrixView queries = matrix(call, 0, at_.queries, head).from(top, 0);
      if (queries.column_stride != 1) {
        pack_rows(queries, rows, at_.depth, at_.depth, floats(copied_queries_));
        queries = {floats(copied_queries_), at_.depth, 1};
      }
      float* const scores = floats(scores_);
      multiply(queries, rows, keys_, floats(0),
               {.out = scores, .out_stride = score_stride_, .in_cache = true});
      if (at_.adjust) adjust(call, head, top, rows, scratch);
      kernels_.softmax(scores, rows, score_stride_, at_.key_count, false, scores);
      const View::Matrices& output = at_.output.matrices;
      const Store store{call.floats(outputs[0]) + output.offset_of(head), output.row_stride};
      multiply({scores, score_stride_, 1}, rows, values_, floats(packed_values_), store.from_row(top));
    }
  }

  void adjust(const CallState& call, int64_t head, int64_t top, int64_t rows, std::byte* scratch) const {
    struct Source {
      const std::byte* data;
      Plane plane;
      size_t element_size;
    };
    Source sources[PointwiseChain::kMaxInputs];
    for (size_t i = 0, input = 3; i < at_.adjustments.size(); ++i) {
      const auto& [value, layout, nodes] = at_.adjustments[i];
      const int64_t size = value ? size_of(value.dtype()) : kFloat;
      sources[i] = {scratch + scores_, {score_stride_ * kFloat, kFloat}, kFloat};
      if (!value) continue;
      sources[i] = {call.bytes(inputs[input++]) + (layout.offset_of(head) + top * layout.row_stride) * size,
                    {layout.row_stride * size, layout.column_stride * size},
                    static_cast<size_t>(size)};
    }
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < at_.key_count; column += PointwiseChain::kBlock) {
        const int64_t count = std::min(PointwiseChain::kBlock, at_.key_count - column);
        const std::byte* blocks[PointwiseChain::kMaxInputs];
        for (size_t i = 0; i < at_.adjustments.size(); ++i) {
          const auto& [data, plane, size] = sources[i];
          blocks[i] = data + row * plane.row_stride + column * plane.column_stride;
          if (plane.column_stride == size) continue;
          std::byte* const staged = scratch + staging_ + i * kStagingBytes;
          copy_plane(std::exchange(blocks[i], staged), plane, staged, {0, static_cast<int64_t>(size)}, 1,
                     count, size);
        }
        at_.adjust->run(blocks, scratch + scores_ + (row * score_stride_ + column) * kFloat, count,
                        scratch + chain_scratch_);
      }
    }
  }

  Attention at_;
  PanelLayout keys_, values_;
  RowKernels kernels_ = row_kernels();
  int64_t score_stride_;                                                      // An odd number of cache lines.
  size_t packed_values_, scores_, copied_queries_, staging_, chain_scratch_;  // After the packed keys.
  int64_t blocks_, tasks_;
};

}  // namespace

StepPtr make_attention_step(const Context& context, Attention attention) {
  return std::make_unique<AttentionStep>(context, std::move(attention));
}

}  // namespace thaw::cpu
