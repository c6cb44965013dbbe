// Feeds a tape with blocks of whole rows.

#include <map>

#include "backends/cpu/row_match.h"
#include "backends/cpu/steps/steps.h"

namespace thaw::cpu {
namespace {

using enum RowGroup::Role;

// A norm keeps half a dozen blocks in use, and they should all stay in the level-1 cache.
constexpr int64_t kBlockElements = 1536;

class RowStep final : public Step {
 public:
  RowStep(const Context& context, const RowGroup& group)
      : rows_(group.rows),
        block_(std::clamp<int64_t>(kBlockElements / group.columns, 1, rows_)),
        tape_(block_) {
    node = group.nodes.back();
    algorithm = "by rows, " + std::to_string(group.nodes.size()) + " ops";
    outputs.emplace_back(node->result(), Operand::Access::Dense);
    output_row_bytes_ = byte_size(node->types[0]) / rows_;

    std::map<int, Tape::Slot> slots, spread;  // By the values' ids.
    for (const ir::Node* member : group.nodes) {
      const int64_t width = group.width_of(member->result());
      std::vector<Tape::Slot> operands;
      for (const ir::Value x :
           std::span(member->inputs).first(is_pointwise(member->kind()) ? member->inputs.size() : 1)) {
        const RowGroup::Role role = *group.role_of(*member, x);
        if (role == Scalar || role == OnePerColumn) {
          operands.push_back(role == Scalar ? tape_.constant(*x.constant(), width) : add_input(x, true));
          continue;
        }
        if (!slots.contains(x.id())) slots[x.id()] = add_input(x, false);
        if (role == OnePerRow && !spread.contains(x.id()))
          spread[x.id()] = tape_.spread(slots[x.id()], width);
        operands.push_back(role == OnePerRow ? spread[x.id()] : slots[x.id()]);
      }
      const auto* reduce = member->op.get_if<ir::Reduce>();
      slots[member->result().id()] = reduce ? tape_.fold(reduce->fn, operands[0], group.columns)
                                     : is_pointwise(member->kind()) ? tape_.map(*member, operands, width)
                                                                    : operands[0];
    }
    tape_.place_in_scratch();
    tape_scratch_ = std::exchange(scratch_bytes, scratch_bytes + tape_.scratch_bytes());
    tasks_ = context.task_count(tape_.cycles_per_row() * static_cast<double>(rows_), rows_);
  }

 private:
  struct Source {
    int64_t row_bytes;
    std::optional<size_t> repeated;  // Where a row that serves all of them is copied to fill a block.
  };

  Tape::Slot add_input(ir::Value value, bool is_one_row) {
    const int64_t row_bytes = byte_size(value.type()) / (is_one_row ? 1 : rows_);
    Source& source = sources_.emplace_back(Source{row_bytes});
    if (is_one_row) {
      source.repeated =
          std::exchange(scratch_bytes, scratch_bytes + round_up(block_ * row_bytes, kCacheLine));
    } else if (value.dtype() == node->types[0].dtype && row_bytes == output_row_bytes_) {
      overwritable.push_back({static_cast<int>(inputs.size())});
    }
    inputs.emplace_back(value, Operand::Access::Dense);
    return tape_.input(inputs.size() - 1);
  }

  void run(CallState& call) const override {
    call.threads->parallel_for(tasks_, [&](int64_t task, int worker) {
      std::byte* const scratch = call.scratch(worker);
      const auto [first, end] = share(rows_, tasks_, task);
      for (size_t i = 0; i < inputs.size(); ++i) {
        const auto& [bytes, repeated] = sources_[i];
        for (int64_t row = 0; repeated && row < std::min(block_, end - first); ++row)
          std::copy_n(call.bytes(inputs[i]), bytes, scratch + *repeated + row * bytes);
      }
      for (int64_t row = first; row < end; row += block_) {
        const std::byte* blocks[PointwiseChain::kMaxInputs];
        for (size_t i = 0; i < inputs.size(); ++i) {
          const auto& [bytes, repeated] = sources_[i];
          blocks[i] = repeated ? scratch + *repeated : call.bytes(inputs[i]) + row * bytes;
        }
        tape_.run(blocks, call.bytes(outputs[0]) + row * output_row_bytes_, std::min(block_, end - row),
                  scratch + tape_scratch_);
      }
    });
  }

  int64_t rows_, block_;
  Tape tape_;
  std::vector<Source> sources_;
  int64_t output_row_bytes_, tasks_;
  size_t tape_scratch_;
};

}  // namespace

StepPtr make_row_step(const Context& context, const RowGroup& group) {
  return std::make_unique<RowStep>(context, group);
}

}  // namespace thaw::cpu
