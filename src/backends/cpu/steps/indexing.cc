// Gathers and scatters. Indices are turned into the numbers of slices a block at a time, and the slices are
// fetched ahead of their use.

#include <cstring>

#include "backends/cpu/map_kernels.h"
#include "backends/cpu/simd/scalars.h"
#include "backends/cpu/steps/steps.h"
#include "base/parallel.h"
#include "ir/state.h"
#include "reference/elementwise.h"

namespace thaw::cpu {
namespace {

constexpr int64_t kBlock = 256;
constexpr int64_t kSlicesAhead = 8;
constexpr int64_t kSkipped = -1;

// Reads a node's indices, which are rows of coordinates along some axes of its first operand.
class Indices {
 public:
  Indices(const ir::Node& node, int first_axis, int64_t depth, bool skips_negative = false)
      : node_(node), skips_negative_(skips_negative) {
    const std::span shape(node.inputs[0].shape());
    limits_.assign(shape.begin() + first_axis, shape.begin() + first_axis + depth);
    slices = element_count(limits_);
    slice_bytes = element_count(shape.subspan(first_axis + depth)) * size_of(node.types[0].dtype);
    count = element_count(node.inputs[1].shape()) / depth;
  }

  // Throws if one is out of range.
  void resolve(const std::byte* indices, int64_t first, int64_t rows, int64_t* numbers) const {
    try {
      if (node_.inputs[1].dtype() == DType::I32)
        return resolve(reinterpret_cast<const int32_t*>(indices) + first * std::ssize(limits_), rows,
                       numbers);
      resolve(reinterpret_cast<const int64_t*>(indices) + first * std::ssize(limits_), rows, numbers);
    } catch (const Error& error) {
      fail_at(node_, error);
    }
  }

  int64_t slices, slice_bytes, count;

 private:
  template <class Index>
  void resolve(const Index* coordinates, int64_t rows, int64_t* numbers) const {
    const int64_t depth = std::ssize(limits_);
    uint64_t signs = 0;  // The top bit is set by an index that is negative or too large.
    const auto checked = [&](int64_t index, uint64_t limit) {
      signs |= index | (limit - 1 - index);
      return static_cast<uint64_t>(index);
    };
    const uint64_t first_limit = limits_[0];
    if (depth == 1) {
      for (int64_t row = 0; row < rows; ++row)
        numbers[row] = static_cast<int64_t>(checked(coordinates[row], first_limit));
    } else {
      std::fill_n(numbers, rows, 0);
      for (int64_t axis = 0; axis < depth; ++axis) {
        const uint64_t limit = limits_[axis];
        for (int64_t row = 0; row < rows; ++row)
          numbers[row] =
              static_cast<int64_t>(numbers[row] * limit + checked(coordinates[row * depth + axis], limit));
      }
    }
    for (int64_t row = 0; signs >> 63 && row < rows; ++row) {
      const std::span place(coordinates + row * depth, depth);
      if (skips_negative_ && std::ranges::min(place) < 0) {
        numbers[row] = kSkipped;
        continue;
      }
      for (int64_t axis = 0; axis < depth; ++axis) reference::expect_index(place[axis], limits_[axis]);
    }
  }

  const ir::Node& node_;
  bool skips_negative_;
  Shape limits_;
};

Indices indices_of_gather(const ir::Node& node) {
  const auto* gather = node.op.get_if<ir::Gather>();
  return gather ? Indices(node, gather->axis, 1) : Indices(node, 0, node.inputs[1].dim(-1));
}

void prefetch(const std::byte* slice, int64_t bytes) {
  for (int64_t at = 0; at < std::min<int64_t>(bytes, 8 * kCacheLine); at += kCacheLine)
    __builtin_prefetch(slice + at);
}

template <int64_t kBytes>
void copy_slices(const std::byte* from, std::span<const int64_t> numbers, int64_t bytes, std::byte* to) {
  if (kBytes > 0) bytes = kBytes;
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (kBytes == 0 && i + kSlicesAhead < numbers.size())
      prefetch(from + numbers[i + kSlicesAhead] * bytes, bytes);
    std::memcpy(to + i * bytes, from + numbers[i] * bytes, bytes);
  }
}

// The source is [batch, outer, slices], and the indices are [batch, count].
class GatherStep final : public Step {
 public:
  explicit GatherStep(const ir::Node& source) : indices_(indices_of_gather(source)) {
    adopt(*this, source, "gather");
    const auto* gather = source.op.get_if<ir::Gather>();
    const std::span shape(source.inputs[0].shape());
    const int64_t batch = gather ? element_count(shape.first(gather->batch_dims)) : 1;
    outer_ = gather ? element_count(shape.first(gather->axis)) / batch : 1;
    count_ = indices_.count / batch;
    const int64_t bytes = indices_.slice_bytes;
    copy_ = bytes == 1   ? copy_slices<1>
            : bytes == 4 ? copy_slices<4>
            : bytes == 8 ? copy_slices<8>
                         : copy_slices<0>;
  }

 private:
  void run(CallState& call) const override {
    const int64_t bytes = indices_.slice_bytes;
    for_each_range(outer_ * indices_.count, 3 + bytes / 8.0, [&](int64_t item, int64_t end) {
      int64_t numbers[kBlock];
      for (int64_t count = 0, resolved = -1, resolved_count = 0; item < end; item += count) {
        const auto [row, position] = std::div(item, count_);
        const int64_t first = row / outer_ * count_ + position;
        count = std::min({kBlock, count_ - position, end - item});
        if (std::exchange(resolved, first) != first || count > resolved_count)
          indices_.resolve(call.bytes(inputs[1]), first, resolved_count = count, numbers);
        copy_(call.bytes(inputs[0]) + row * indices_.slices * bytes, std::span(numbers, count), bytes,
              call.bytes(outputs[0]) + item * bytes);
      }
    });
  }

  Indices indices_;
  int64_t outer_, count_;
  decltype(&copy_slices<0>) copy_;
};

// Each thread reads all the indices and applies the updates to its own slices, so their order is kept.
// Updates that a gather would copy are read where they lie, and a variable is updated where it lies.
class ScatterStep final : public Step {
 public:
  ScatterStep(const Context& context, const ir::Node& source, const ir::Node* gather,
              std::shared_ptr<ir::Variable> variable)
      : variable_(std::move(variable)),
        how_(source.op.get<ir::Scatter>()),
        targets_(source, 0, source.inputs[1].dim(-1), how_.skip_negative) {
    node = &source;
    algorithm = gather ? "gather and scatter" : variable_ ? "scatter in place" : "scatter";
    inputs.emplace_back(source.inputs[1], Operand::Access::Dense);
    for (const ir::Value input : gather ? gather->inputs : ir::Values{source.inputs[2]})
      inputs.emplace_back(input, Operand::Access::Dense);
    if (gather) sources_.emplace(indices_of_gather(*gather));
    if (!variable_) {
      overwritable = {{static_cast<int>(inputs.size())}};
      inputs.emplace_back(source.inputs[0], Operand::Access::Dense);
      outputs.emplace_back(source.result(), Operand::Access::Dense);
    }
    const DType dtype = source.types[0].dtype;
    if (how_.combine) combine_ = binary_kernel(*how_.combine, dtype);
    slice_elements_ = targets_.slice_bytes / size_of(dtype);
    if (how_.combine == ir::BinaryFn::Add && slice_elements_ == 1)
      add_scalars_ = with_common_type(dtype, []<class T>(T) { return &add_scalars<T>; });
    const double cycles = static_cast<double>(targets_.count) * targets_.slice_bytes / 4;
    parts_ = targets_.slice_bytes < 32
                 ? 1
                 : context.task_count(cycles, std::min<int64_t>(context.threads.size(), targets_.slices));
  }

 private:
  struct Block {
    int64_t targets[kBlock];
    int64_t sources[kBlock];
    int64_t count;
  };

  template <class T>
  static void add_scalars(const Block& block, const std::byte* updates, std::byte* out) {
    for (int64_t i = 0; i < block.count; ++i) {
      T& total = reinterpret_cast<T*>(out)[block.targets[i]];
      total = combine<ir::BinaryFn::Add>(total, reinterpret_cast<const T*>(updates)[block.sources[i]]);
    }
  }

  void run(CallState& call) const override {
    if (variable_) {
      // A bad index must leave the variable as it was.
      Block block;
      for (int64_t first = 0; first < targets_.count; first += kBlock) select(call, first, {}, block);
      return variable_->update([&](Tensor& value) { scatter(call, value.bytes()); });
    }
    const std::byte* const x = call.bytes(inputs.back());
    std::byte* const out = call.bytes(outputs[0]);
    if (x != out) {
      for_each_range(byte_size(node->types[0]), 0.125,
                     [&](int64_t first, int64_t end) { std::memcpy(out + first, x + first, end - first); });
    }
    scatter(call, out);
  }

  void scatter(const CallState& call, std::byte* out) const {
    FirstFailure failure;
    call.threads->parallel_for(parts_, [&](int64_t part, int) {
      failure.guard(part, [&] {
        Block block;
        for (int64_t first = 0; first < targets_.count; first += kBlock) {
          select(call, first, share(targets_.slices, parts_, part), block);
          apply(block, call.bytes(inputs[1]), out);
        }
      });
    });
    failure.rethrow();
  }

  void select(const CallState& call, int64_t first, std::pair<int64_t, int64_t> own, Block& block) const {
    const int64_t count = std::min(kBlock, targets_.count - first);
    if (sources_) sources_->resolve(call.bytes(inputs[2]), first, count, block.sources);
    targets_.resolve(call.bytes(inputs[0]), first, count, block.targets);
    int64_t kept = 0;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t target = block.targets[kept] = block.targets[i];
      block.sources[kept] = sources_ ? block.sources[i] : first + i;
      kept += (target >= own.first) & (target < own.second);
    }
    block.count = kept;
  }

  void apply(const Block& block, const std::byte* updates, std::byte* out) const {
    if (add_scalars_) return add_scalars_(block, updates, out);
    const int64_t bytes = targets_.slice_bytes;
    for (int64_t i = 0; i < block.count; ++i) {
      if (i + kSlicesAhead < block.count) {
        prefetch(out + block.targets[i + kSlicesAhead] * bytes, bytes);
        prefetch(updates + block.sources[i + kSlicesAhead] * bytes, bytes);
      }
      std::byte* const slice = out + block.targets[i] * bytes;
      const std::byte* const update = updates + block.sources[i] * bytes;
      if (combine_) {
        combine_(slice, update, nullptr, slice, slice_elements_);
      } else {
        std::memcpy(slice, update, bytes);
      }
    }
  }

  std::shared_ptr<ir::Variable> variable_;
  ir::Scatter how_;
  Indices targets_;
  std::optional<Indices> sources_;
  MapKernel combine_ = nullptr;
  decltype(&add_scalars<float>) add_scalars_ = nullptr;
  int64_t slice_elements_, parts_;
};

// A gather of whole rows that the scatter alone reads, perhaps through reshapes. Adds it and those to
// `nodes`.
const ir::Node* gather_of_updates(const ir::Node& scatter, const Uses& uses,
                                  std::vector<const ir::Node*>& nodes) {
  for (ir::Value x = scatter.inputs[2]; uses.count(x) == 1 && uses.is_free(*x.node) && suits_kernels(*x.node);
       x = x.node->inputs[0]) {
    nodes.push_back(x.node);
    if (x.node->kind() == ir::Kind::Reshape && x.node->inputs[1].constant()) continue;
    const auto* gather = x.node->op.get_if<ir::Gather>();
    const int64_t count = element_count(scatter.inputs[1].shape()) / scatter.inputs[1].dim(-1);
    if (gather && gather->axis == 0 && element_count(x.node->inputs[1].shape()) == count &&
        can_wait(*x.node, uses))
      return x.node;
    break;
  }
  nodes.clear();
  return nullptr;
}

// The write that puts the result back into the variable that the scatter read, if nothing else sees either
// value, and no effect comes between.
const ir::Node* write_back(const ir::Node& scatter, const Uses& uses) {
  const ir::Node &read = *scatter.inputs[0].node, *const write = uses.sole_reader(scatter.result());
  if (read.kind() != ir::Kind::ReadVar || uses.count(read.result()) != 1 || !write ||
      write->kind() != ir::Kind::WriteVar)
    return nullptr;
  const auto& variable = read.op.get<ir::ReadVar>().variable;
  const auto between = std::span(scatter.graph->nodes).subspan(read.id + 1, write->id - read.id - 1);
  const bool is_undisturbed = std::ranges::all_of(between, [&](const auto& node) {
    return node->is_pure() || (node->kind() == ir::Kind::Check && node->id < scatter.id);
  });
  return is_undisturbed && variable == write->op.get<ir::WriteVar>().variable && variable->type().is_static()
             ? write
             : nullptr;
}

}  // namespace

bool can_wait(const ir::Node& gather, const Uses& uses) {
  constexpr int64_t kLargestRatio = 8;
  ir::Value source = gather.inputs[0];
  if (element_count(source.shape()) <= kLargestRatio * element_count(gather.types[0].shape)) return true;
  while (uses.count(source) == 1 && source.node->kind() == ir::Kind::Reshape) source = source.node->inputs[0];
  return source.constant() || uses.count(source) == 1;
}

StepPtr make_gather_step(Context& /*context*/, const ir::Node& node) {
  return std::make_unique<GatherStep>(node);
}

StepPtr match_scatter(const Context& context, const ir::Node& node, Uses& uses) {
  if (node.kind() != ir::Kind::Scatter || !suits_kernels(node)) return nullptr;
  const std::optional<ir::BinaryFn> combine = node.op.get<ir::Scatter>().combine;
  if (combine && (can_fail_on_integers(*combine) || !binary_kernel(*combine, node.types[0].dtype)))
    return nullptr;
  std::vector<const ir::Node*> nodes;
  const ir::Node* const gather = gather_of_updates(node, uses, nodes);
  const ir::Node* const write = write_back(node, uses);
  if (write) nodes.insert(nodes.end(), {node.inputs[0].node, write});
  uses.take(node);
  for (const ir::Node* absorbed : nodes) uses.take(*absorbed);
  return std::make_unique<ScatterStep>(context, node, gather,
                                       write ? write->op.get<ir::WriteVar>().variable : nullptr);
}

}  // namespace thaw::cpu
