// Reductions, searches, scans and softmax.

#include <cstring>

#include "backends/cpu/map_kernels.h"
#include "backends/cpu/simd/scalars.h"
#include "backends/cpu/steps/steps.h"

namespace thaw::cpu {
namespace {

// A tensor as [outer, length, inner], with its columns cut into strips, which the tasks share.
struct Strips {
  struct Strip {
    int64_t outer, column, columns;
  };

  Strips(const Context& context, const ir::Type& type, int first_axis, int last_axis)
      : size(size_of(type.dtype)),
        outer(element_count(std::span(type.shape).first(first_axis))),
        inner(element_count(std::span(type.shape).subspan(last_axis + 1))),
        length(element_count(type.shape) / outer / inner),
        width(std::min(kMaxFoldedColumns,
                       round_up(ceil_div(inner, ceil_div(context.threads.size(), outer)), 16))),
        count(outer * ceil_div(inner, width)),
        cycles(static_cast<double>(element_count(type.shape)) * (0.125 + size / 32.0)) {}

  Strip operator[](int64_t item) const {
    const auto [block, strip] = std::div(item, ceil_div(inner, width));
    return {block, strip * width, std::min(width, inner - strip * width)};
  }

  int64_t offset_of(const Strip& strip) const { return (strip.outer * length * inner + strip.column) * size; }

  int64_t size, outer, inner, length, width, count;
  double cycles;
};

// Of neighbouring axes.
class ReduceStep final : public Step {
 public:
  ReduceStep(const Context& context, const ir::Node& source, const Strips& strips, FoldKernels kernels)
      : strips_(strips), kernels_(kernels), folds_(source.kind() == ir::Kind::Reduce) {
    adopt(*this, source, folds_ ? "reduce" : "search");
    result_size_ = size_of(source.types[0].dtype);
    // With fewer strips than threads, each thread folds a part of every strip.
    if (folds_ && strips_.count < context.threads.size())
      parts_ = context.task_count(strips_.cycles, std::min<int64_t>(context.threads.size(), strips_.length));
    if (parts_ > 1) shared_bytes = parts_ * byte_size(source.types[0]);
    tasks_ = parts_ > 1 ? 1 : context.task_count(strips_.cycles, strips_.count);
  }

 private:
  void run(CallState& call) const override {
    std::byte* const out = call.bytes(outputs[0]);
    auto* const partial = parts_ > 1 ? reinterpret_cast<std::byte*>(call.shared) : out;
    const int64_t count = strips_.outer * strips_.inner, size = strips_.size;
    call.threads->parallel_for(parts_ * tasks_, [&](int64_t task, int) {
      const auto [top, bottom] = share(strips_.length, parts_, task / tasks_);
      const auto [first, end] = share(strips_.count, tasks_, task % tasks_);
      const std::byte* const x = call.bytes(inputs[0]) + top * strips_.inner * size;
      std::byte* const results = partial + task / tasks_ * count * size;
      if (strips_.inner == 1) {
        return kernels_.rows(x + first * strips_.length * size, end - first, strips_.length, bottom - top,
                             results + first * result_size_);
      }
      for (int64_t item = first; item < end; ++item) {
        const Strips::Strip strip = strips_[item];
        fold_strip(x + strips_.offset_of(strip), bottom - top, strip.columns,
                   results + (strip.outer * strips_.inner + strip.column) * result_size_);
      }
    });
    for (int64_t first = 0; parts_ > 1 && first < count; first += kMaxFoldedColumns) {
      kernels_.columns(partial + first * size, parts_, count, std::min(kMaxFoldedColumns, count - first),
                       out + first * size);
    }
    if (folds_ && node->op.get<ir::Reduce>().fn == ir::ReduceFn::Mean) divide(out, count);
  }

  // Few columns would fill little of a vector, so several rows are taken for one.
  void fold_strip(const std::byte* x, int64_t rows, int64_t columns, std::byte* out) const {
    constexpr int64_t kJoined = 16, kFewColumns = 32;
    if (!folds_ || strips_.inner > kFewColumns || columns != strips_.inner || rows < 4 * kJoined)
      return kernels_.columns(x, rows, strips_.inner, columns, out);
    alignas(kCacheLine) std::byte few[2 * kJoined * kFewColumns * sizeof(double)];
    const int64_t row_bytes = columns * strips_.size, rest = rows % kJoined;
    kernels_.columns(x, rows / kJoined, kJoined * columns, kJoined * columns, few);
    std::memcpy(few + kJoined * row_bytes, x + (rows - rest) * row_bytes, rest * row_bytes);
    kernels_.columns(few, kJoined + rest, columns, columns, out);
  }

  void divide(std::byte* sums, int64_t count) const {
    with_common_type(node->types[0].dtype, [&]<class T>(T) {
      for (T& sum : std::span(reinterpret_cast<T*>(sums), count)) sum /= static_cast<T>(strips_.length);
      return true;
    });
  }

  Strips strips_;
  FoldKernels kernels_;
  bool folds_;
  int64_t result_size_, parts_ = 1, tasks_;
};

// Floats are totalled in doubles, which takes no longer.
template <ir::BinaryFn kFn, class T>
void scan_row(const std::byte* row, int64_t count, int64_t step, std::byte* totals) {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  const auto* x = reinterpret_cast<const T*>(row);
  auto* out = reinterpret_cast<T*>(totals);
  Total total = *out = *x;
  for (int64_t i = 1; i < count; ++i)
    out[i * step] = static_cast<T>(total = combine<kFn, Total>(total, x[i * step]));
}

// Running sums and products.
class ScanStep final : public Step {
 public:
  ScanStep(const Context& context, const ir::Node& source)
      : how_(source.op.get<ir::Cumulative>()),
        strips_(context, source.types[0], how_.axis, how_.axis),
        tasks_(context.task_count(strips_.cycles * (strips_.inner == 1 ? 8 : 2), strips_.count)) {
    adopt(*this, source, "scan");
    const bool sums = how_.fn == ir::ReduceFn::Sum;
    const DType dtype = source.types[0].dtype;
    combine_ = binary_kernel(sums ? ir::BinaryFn::Add : ir::BinaryFn::Mul, dtype);
    scan_row_ = with_common_type(dtype, [&]<class T>(T) {
      const T identity = sums ? 0 : 1;
      std::memcpy(identity_, &identity, sizeof identity);
      return sums ? scan_row<ir::BinaryFn::Add, T> : scan_row<ir::BinaryFn::Mul, T>;
    });
  }

 private:
  void run(CallState& call) const override {
    call.threads->parallel_for(tasks_, [&](int64_t task, int) {
      for (auto [item, end] = share(strips_.count, tasks_, task); item < end; ++item) {
        const int64_t last_row = (strips_.length - 1) * strips_.inner * strips_.size;
        const int64_t start = strips_.offset_of(strips_[item]) + (how_.reverse ? last_row : 0);
        scan(call.bytes(inputs[0]) + start, strips_[item].columns, call.bytes(outputs[0]) + start);
      }
    });
  }

  void scan(const std::byte* x, int64_t columns, std::byte* out) const {
    const int64_t size = strips_.size, step = how_.reverse ? -strips_.inner : strips_.inner;
    const int64_t rows = strips_.length - how_.exclusive;
    for (int64_t i = 0; how_.exclusive && i < columns; ++i) std::memcpy(out + i * size, identity_, size);
    if (rows == 0) return;
    if (how_.exclusive) out += step * size;
    if (columns < 4) {
      for (int64_t i = 0; i < columns; ++i) scan_row_(x + i * size, rows, step, out + i * size);
      return;
    }
    std::memcpy(out, x, columns * size);
    for (int64_t row = 1; row < rows; ++row, out += step * size)
      combine_(out, x + row * step * size, nullptr, out + step * size, columns);
  }

  ir::Cumulative how_;
  Strips strips_;
  int64_t tasks_;
  MapKernel combine_;
  void (*scan_row_)(const std::byte*, int64_t, int64_t, std::byte*);
  std::byte identity_[sizeof(double)];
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
      const auto [first, end] = share(rows_, tasks_, task);
      kernels_.softmax(call.floats(inputs[0]) + first * length_, end - first, length_, length_, logarithm_,
                       call.floats(outputs[0]) + first * length_);
    });
  }

  RowKernels kernels_ = row_kernels();
  bool logarithm_;
  int64_t length_, rows_, tasks_;
};

}  // namespace

StepPtr make_reduce_step(Context& context, const ir::Node& node) {
  const auto& [fn, axes, keep_dims] = node.op.get<ir::Reduce>();
  const ir::Type& type = node.inputs[0].type();
  const FoldKernels kernels = fold_kernels(fn, type.dtype);
  const bool would_wrap = fn == ir::ReduceFn::Mean && type.dtype == DType::I32;
  if (!kernels.rows || would_wrap || axes.empty()) return nullptr;
  const Strips strips(context, type, axes.front(), axes.back());
  const bool neighbours = strips.outer * strips.inner == element_count(node.types[0].shape);
  return neighbours ? std::make_unique<ReduceStep>(context, node, strips, kernels) : nullptr;
}

StepPtr make_arg_reduce_step(Context& context, const ir::Node& node) {
  const auto [largest, axis] = node.op.get<ir::ArgReduce>();
  const FoldKernels kernels = search_kernels(largest, node.inputs[0].dtype());
  const Strips strips(context, node.inputs[0].type(), axis, axis);
  return kernels.rows ? std::make_unique<ReduceStep>(context, node, strips, kernels) : nullptr;
}

StepPtr make_scan_step(Context& context, const ir::Node& node) {
  const bool suits = is_one_of(node.op.get<ir::Cumulative>().fn, ir::ReduceFn::Sum, ir::ReduceFn::Prod) &&
                     is_common_type(node.types[0].dtype);
  return suits ? std::make_unique<ScanStep>(context, node) : nullptr;
}

StepPtr make_softmax_step(Context& context, const ir::Node& node) {
  return std::make_unique<SoftmaxStep>(context, node);
}

}  // namespace thaw::cpu
