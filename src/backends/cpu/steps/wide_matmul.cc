// Products in float64, int32 and int64.

#include "backends/cpu/steps/steps.h"
#include "backends/cpu/steps/strided.h"
#include "backends/cpu/view.h"
#include "base/parallel.h"
#include "base/stop.h"

namespace thaw::cpu {
namespace {

class WideMatMulStep final : public Step {
 public:
  WideMatMulStep(const Context& context, const ir::Node& source)
      : kernel_(wide_gemm_kernel(source.types[0].dtype)),
        size_(size_of(source.types[0].dtype)),
        rows_(source.result().dim(-2)),
        columns_(source.result().dim(-1)),
        depth_(source.inputs[0].dim(source.op.get<ir::MatMul>().transpose_a ? -2 : -1)),
        a_(matrices_of(source, 0)),
        b_(matrices_of(source, 1)) {
    adopt(*this, source, "wide gemm");
    flops = 2.0 * element_count(source.types[0].shape) * depth_;
    scratch_bytes = depth_ * kernel_.width * size_;
    panels_ = ceil_div(columns_, kernel_.width);
    // A block of rows stays in the cache for all the panels.
    const int64_t batch = element_count(source.types[0].shape) / rows_ / columns_;
    const int64_t block_rows = std::max<int64_t>(context.cache_bytes / 2 / (depth_ * size_), 60);
    row_blocks_ = std::min(
        rows_, std::max(ceil_div(rows_, block_rows), ceil_div(context.threads.size(), batch * panels_)));
    items_ = batch * row_blocks_ * panels_;
    tasks_ = context.task_count(flops / 8, items_);
  }

 private:
  void run(CallState& call) const override {
    FirstFailure failure;
    call.threads->parallel_for(tasks_, [&](int64_t task, int worker) {
      failure.guard(task, [&] { multiply(call, share(items_, tasks_, task), call.scratch(worker)); });
    });
    failure.rethrow();
  }

  void multiply(const CallState& call, std::pair<int64_t, int64_t> items, std::byte* panel) const {
    for (auto [item, end] = items; item < end; ++item) {
      poll_stop();
      const int64_t matrix = item / panels_ / row_blocks_, column = item % panels_ * kernel_.width;
      const int64_t columns = std::min(kernel_.width, columns_ - column);
      const auto [top, bottom] = share(rows_, row_blocks_, item / panels_ % row_blocks_);
      if (columns < kernel_.width) std::fill_n(panel, scratch_bytes, std::byte{0});
      copy_plane(call.bytes(inputs[1]) + (b_.offset_of(matrix) + column * b_.column_stride) * size_,
                 {b_.row_stride * size_, b_.column_stride * size_}, panel, {kernel_.width * size_, size_},
                 depth_, columns, size_);
      kernel_.multiply({.a = call.bytes(inputs[0]) + (a_.offset_of(matrix) + top * a_.row_stride) * size_,
                        .a_row_stride = a_.row_stride,
                        .a_column_stride = a_.column_stride,
                        .panel = panel,
                        .rows = bottom - top,
                        .depth = depth_,
                        .columns = columns,
                        .out = call.bytes(outputs[0]) + ((matrix * rows_ + top) * columns_ + column) * size_,
                        .out_stride = columns_});
    }
  }

  WideGemmKernel kernel_;
  int64_t size_, rows_, columns_, depth_;
  View::Matrices a_, b_;
  int64_t panels_, row_blocks_, items_, tasks_;
};

}  // namespace

StepPtr make_wide_matmul_step(Context& context, const ir::Node& node) {
  return std::make_unique<WideMatMulStep>(context, node);
}

}  // namespace thaw::cpu
