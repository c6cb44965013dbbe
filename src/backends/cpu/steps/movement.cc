// Steps that only move elements.

#include <cstring>

#include "backends/cpu/steps/steps.h"
#include "backends/cpu/steps/strided.h"

namespace thaw::cpu {
namespace {

using Access = Operand::Access;

// A fixed list of copies from the inputs to the output.
class CopyStep final : public Step {
 public:
  explicit CopyStep(const ir::Node& source) {
    adopt(*this, source, "copy");
    if (source.kind() == ir::Kind::Concat) {
      for (Operand& input : inputs) input.access = Access::Rows;
      if (source.op.get<ir::Concat>().axis == source.types[0].rank() - 1) role = Role::ChannelConcat;
    }
    inputs[0].access = outputs[0].access = Access::Rows;
  }

  void bind(const Context& context) override {
    const size_t rank = node->types[0].shape.size();
    target_ = byte_strides(outputs[0], rank);
    const Shape source = byte_strides(inputs[0], rank);
    if (const auto* transpose = node->op.get_if<ir::Transpose>()) {
      Shape permuted;
      for (int axis : transpose->permutation) permuted.push_back(source[axis]);
      add(context, 0, node->types[0].shape, permuted, 0);
    } else if (const auto* concat = node->op.get_if<ir::Concat>()) {
      bind_concat(context, concat->axis);
    } else if (const auto* pad = node->op.get_if<ir::Pad>()) {
      pad->mode == ir::Pad::Mode::Constant
          ? bind_pad(context, source)
          : bind_mirror(context, source, pad->mode == ir::Pad::Mode::Reflect ? 1 : 0);
    } else {
      add(context, 0, node->types[0].shape, source, 0);
    }
    if (copies_.empty()) algorithm = "made in place";
  }

 private:
  static constexpr size_t kOutput = -1;

  struct Copy {
    size_t input;
    int64_t from;
    int64_t to;
    StridedCopy copy;
  };

  void add(const Context& context, size_t input, const Shape& sizes, const Shape& strides, int64_t to,
           int64_t from = 0) {
    if (element_count(sizes) == 0) return;
    copies_.push_back(
        {input, from, to, StridedCopy(context, sizes, strides, target_, size_of(node->types[0].dtype))});
  }

  void bind_concat(const Context& context, int axis) {
    int64_t offset = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Operand& part = inputs[i];
      const bool in_place = !part.held && !outputs[0].held && part.offset == outputs[0].offset + offset;
      if (!in_place) add(context, i, part.type->shape, byte_strides(part, target_.size()), offset);
      offset += part.type->shape[axis] * target_[axis];
    }
  }

  // After the interior, each axis's borders mirror what the output holds by then.
  void bind_mirror(const Context& context, const Shape& source, int64_t skipped) {
    const auto* paddings = node->inputs[1].constant()->data<int64_t>();
    Shape sizes = inputs[0].type->shape;
    int64_t corner = 0;
    for (size_t axis = 0; axis < sizes.size(); ++axis) corner += paddings[2 * axis] * target_[axis];
    add(context, 0, sizes, source, corner);
    for (size_t axis = sizes.size(); axis-- > 0;) {
      const int64_t step = target_[axis], before = paddings[2 * axis], end = corner + sizes[axis] * step;
      Shape backwards = target_;
      backwards[axis] = -step;
      sizes[axis] = before;
      add(context, kOutput, sizes, backwards, corner - before * step, corner + (before - 1 + skipped) * step);
      sizes[axis] = paddings[2 * axis + 1];
      add(context, kOutput, sizes, backwards, end, end - (1 + skipped) * step);
      sizes[axis] = node->types[0].shape[axis];
      corner -= before * step;
    }
  }

  // The borders of each axis span all of the later axes, and the interior of the earlier ones.
  void bind_pad(const Context& context, const Shape& source) {
    const int64_t* paddings = node->inputs[1].constant()->data<int64_t>();
    const Shape fill(source.size(), 0);
    Shape sizes = node->types[0].shape;
    int64_t offset = 0;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const int64_t interior = inputs[0].type->shape[axis];
      sizes[axis] = paddings[2 * axis];
      add(context, 2, sizes, fill, offset);
      offset += sizes[axis] * target_[axis];
      sizes[axis] = paddings[2 * axis + 1];
      add(context, 2, sizes, fill, offset + interior * target_[axis]);
      sizes[axis] = interior;
    }
    add(context, 0, sizes, source, offset);
  }

  void run(CallState& call) const override {
    for (const auto& [input, from, to, copy] : copies_) {
      copy.run(*call.threads, call.bytes(input == kOutput ? outputs[0] : inputs[input]) + from,
               call.bytes(outputs[0]) + to);
    }
  }

  Shape target_;
  std::vector<Copy> copies_;
};

// Slice and UpdateSlice, whose starts may change from run to run.
class SliceStep final : public Step {
 public:
  explicit SliceStep(const ir::Node& source)
      : updates_(source.kind() == ir::Kind::UpdateSlice),
        steps_(updates_ ? source.op.get<ir::UpdateSlice>().steps : source.op.get<ir::Slice>().steps),
        sizes_(updates_ ? source.inputs[1].shape() : source.types[0].shape) {
    adopt(*this, source, updates_ ? "update" : "copy");
    if (updates_) overwritable = {{0}};
  }

  void bind(const Context& context) override {
    strides_ = byte_strides(inputs[0], sizes_.size());
    Shape stepped = strides_;
    for (size_t axis = 0; axis < sizes_.size(); ++axis) stepped[axis] *= sizes_[axis] > 1 ? steps_[axis] : 0;
    const Shape dense = byte_strides(updates_ ? inputs[1] : outputs[0], sizes_.size());
    copy_.emplace(context, sizes_, updates_ ? dense : stepped, updates_ ? stepped : dense,
                  size_of(node->types[0].dtype));
  }

 private:
  void run(CallState& call) const override {
    const auto* starts = reinterpret_cast<const int64_t*>(call.bytes(inputs[updates_ ? 2 : 1]));
    const Shape& limits = inputs[0].type->shape;
    int64_t offset = 0;
    for (size_t axis = 0; axis < sizes_.size(); ++axis) {
      const __int128_t last = starts[axis] + __int128_t{sizes_[axis] - 1} * steps_[axis];
      if (starts[axis] < 0 || starts[axis] >= limits[axis] || last < 0 || last >= limits[axis])
        fail_as_reference(*this, call);
      offset += starts[axis] * strides_[axis];
    }

    std::byte* const x = call.bytes(inputs[0]);
    std::byte* const out = call.bytes(outputs[0]);
    if (!updates_) return copy_->run(*call.threads, x + offset, out);
    if (out != x) std::memcpy(out, x, byte_size(*inputs[0].type));
    copy_->run(*call.threads, call.bytes(inputs[1]), out + offset);
  }

  bool updates_;
  Shape steps_;
  Shape sizes_;
  Shape strides_;
  std::optional<StridedCopy> copy_;
};

}  // namespace

StepPtr make_copy_step(Context& /*context*/, const ir::Node& node) {
  const bool has_sizes = is_one_of(node.kind(), ir::Kind::Broadcast, ir::Kind::Pad);
  return !has_sizes || node.inputs[1].constant() ? std::make_unique<CopyStep>(node) : nullptr;
}

StepPtr make_slice_step(Context& /*context*/, const ir::Node& node) {
  return std::make_unique<SliceStep>(node);
}

}  // namespace thaw::cpu
