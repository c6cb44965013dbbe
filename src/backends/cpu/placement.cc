#include "backends/cpu/placement.h"

#include "runtime/arena.h"

namespace thaw::cpu {
namespace {

using Access = Operand::Access;

int64_t row_length(const ir::Type& type) { return type.shape.empty() ? 1 : type.shape.back(); }

class Placer {
 public:
  Placer(Block& block, std::vector<Operand>& results, std::vector<Buffer>& buffers)
      : block_(block), results_(results), buffers_(buffers), facts_(buffers.size()) {
    for (size_t i = 0; i < facts_.size(); ++i) facts_[i].root = static_cast<int>(i);
  }

  size_t run() {
    number(block_);
    for (Operand& result : results_) note(result);

    read_backwards(results_, kOutsideLoops);
    find_last_uses(block_, kOutsideLoops);
    for (auto visit = visits_.rbegin(); visit != visits_.rend(); ++visit) join_parts(*visit->step);
    for (const Visit& visit : visits_) reuse_input(*visit.step);

    const runtime::ArenaLayout arena = lay_out_arena();
    for (const Visit& visit : visits_) resolve(*visit.step, arena);
    for (Operand& result : results_) resolve(result, arena);
    return arena.bytes;
  }

 private:
  static constexpr int kOutsideLoops = -1;

  // A step's position is its index among these.
  struct Visit {
    Step* step;
    int loop;  // The position of the innermost loop around it.
    int end;   // The last position inside it.
  };

  struct Facts {
    int born = -1;  // Where it gets a value. Inside its loop, if it is carried.
    bool written = false;
    bool rows_only = true;  // Whether every step that touches it takes a row stride.
    bool in_concat = false;
    bool live = false;
    int root = 0;  // The buffer that it lies in.
    int64_t offset = 0;
    int lifetime = -1;
  };

  int end() const { return static_cast<int>(visits_.size()); }

  void number(Block& block, int loop = kOutsideLoops) {
    for (const auto& step : block) {
      const int position = end();
      visits_.push_back({step.get(), loop, position});
      if (step->role == Step::Role::Loop) loop_positions_[step.get()] = position;
      for (Operand& input : step->inputs) note(input);
      for (Operand& output : step->outputs) {
        note(output);
        Facts& facts = facts_[output.buffer];
        if (!std::exchange(facts.written, true) || step->role == Step::Role::Loop) facts.born = position;
      }
      for (Block& region : step->regions) number(region, step->role == Step::Role::Loop ? position : loop);
      visits_[position].end = end() - 1;
    }
  }

  void note(Operand& operand) {
    Buffer& buffer = buffers_[operand.buffer];
    operand.whole = !fits_arena(*operand.type) || (operand.type->dtype == buffer.type->dtype &&
                                                   byte_size(*operand.type) == byte_size(*buffer.type));
    buffer.held |= operand.access == Access::Tensor && operand.whole;
    facts_[operand.buffer].rows_only &= operand.access == Access::Rows && operand.whole &&
                                        row_length(*operand.type) == row_length(*buffer.type);
  }

  // Liveness, backwards. What a loop reads from outside stays alive for its next iteration.
  void read_backwards(std::vector<Operand>& inputs, int loop) {
    for (auto input = inputs.rbegin(); input != inputs.rend(); ++input) {
      input->last_use =
          make_live(input->buffer) && facts_[input->buffer].born >= loop && !buffers_[input->buffer].constant;
    }
  }

  bool make_live(int buffer) {
    if (std::exchange(facts_[buffer].live, true)) return false;
    revived_.push_back(buffer);
    return true;
  }

  void find_last_uses(Block& block, int loop) {
    for (auto it = block.rbegin(); it != block.rend(); ++it) {
      Step& step = **it;
      if (step.role == Step::Role::Loop) {
        const int position = loop_positions_[&step];
        find_last_uses(step.regions[1], position);
        for (const Operand& carried : step.outputs) make_live(carried.buffer);
        make_live(step.inputs[0].buffer);
        find_last_uses(step.regions[0], position);
      } else if (step.role == Step::Role::Branch) {
        // Each branch may be the last to use a value, so neither sees what the other reads.
        const size_t mark = revived_.size();
        find_last_uses(step.regions[1], loop);
        std::vector<int> read_in_else;
        for (size_t i = mark; i < revived_.size(); ++i) {
          if (std::exchange(facts_[revived_[i]].live, false)) read_in_else.push_back(revived_[i]);
        }
        revived_.resize(mark);
        find_last_uses(step.regions[0], loop);
        for (int buffer : read_in_else) make_live(buffer);
        make_live(step.inputs[0].buffer);
      } else {
        for (const Operand& output : step.outputs) facts_[output.buffer].live = false;
        read_backwards(step.inputs, loop);
      }
    }
  }

  // Outer concatenations come first, so that the output already has its final place.
  void join_parts(const Step& step) {
    if (step.role != Step::Role::ChannelConcat || buffers_[step.outputs[0].buffer].held) return;
    Facts& whole = facts_[step.outputs[0].buffer];
    int64_t offset = whole.offset;
    for (const Operand& input : step.inputs) {
      Facts& part = facts_[input.buffer];
      if (part.rows_only && part.root == input.buffer && !buffers_[input.buffer].held) {
        part.root = whole.root;
        part.offset = offset;
        part.in_concat = whole.in_concat = true;
      }
      offset += row_length(*input.type) * size_of(input.type->dtype);
    }
  }

  void reuse_input(const Step& step) {
    const auto is_free = [&](const Operand& operand) {
      return operand.whole && !buffers_[operand.buffer].held && !facts_[operand.buffer].in_concat;
    };
    for (const Reuse& reuse : step.overwritable) {
      const Operand &input = step.inputs[reuse.input], &output = step.outputs[reuse.output];
      if (input.last_use && is_free(input) && is_free(output) &&
          facts_[output.buffer].root == output.buffer &&
          std::ranges::count(step.inputs, input.buffer, &Operand::buffer) == 1) {
        facts_[output.buffer].root = facts_[input.buffer].root;
      }
    }
  }

  runtime::ArenaLayout lay_out_arena() {
    std::vector<runtime::Lifetime> lifetimes;
    const auto touch = [&](const Operand& operand, int position, int loop) {
      if (buffers_[operand.buffer].held) return;
      const int root = facts_[operand.buffer].root;
      if (facts_[root].lifetime < 0) {
        facts_[root].lifetime = static_cast<int>(lifetimes.size());
        lifetimes.push_back({static_cast<size_t>(byte_size(*buffers_[root].type)), position, position});
      }
      runtime::Lifetime& lifetime = lifetimes[facts_[root].lifetime];
      lifetime.last = std::max(lifetime.last, position);
      for (; loop >= lifetime.first; loop = visits_[loop].loop)
        lifetime.last = std::max(lifetime.last, visits_[loop].end);
    };
    for (int position = 0; position < end(); ++position) {
      const auto& [step, loop, last] = visits_[position];
      const int around = step->role == Step::Role::Loop ? position : loop;
      for (const Operand& input : step->inputs) touch(input, position, around);
      for (const Operand& output : step->outputs) touch(output, position, around);
    }
    for (const Operand& result : results_) touch(result, end(), kOutsideLoops);
    return runtime::plan_arena(lifetimes);
  }

  void resolve(Operand& operand, const runtime::ArenaLayout& arena) const {
    const Facts& facts = facts_[operand.buffer];
    const bool is_part = facts.in_concat && facts.root != operand.buffer;
    operand.stride = row_length(is_part ? *buffers_[facts.root].type : *operand.type);
    operand.held = buffers_[operand.buffer].held;
    if (operand.held) return;
    operand.offset += facts.offset + static_cast<int64_t>(arena.offsets[facts_[facts.root].lifetime]);
    operand.buffer = CallState::kArena;
  }

  void resolve(Step& step, const runtime::ArenaLayout& arena) const {
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      Operand& output = step.outputs[i];
      resolve(output, arena);
      if (output.held && (output.access == Access::Dense || output.access == Access::Rows)) {
        step.allocates.push_back(static_cast<int>(i));
      }
    }
    for (Operand& input : step.inputs) {
      resolve(input, arena);
      if (input.held && input.last_use &&
          std::ranges::count(step.outputs, input.buffer, &Operand::buffer) == 0) {
        step.releases.push_back(input.buffer);
      }
    }
  }

  Block& block_;
  std::vector<Operand>& results_;
  std::vector<Buffer>& buffers_;
  std::vector<Facts> facts_;
  std::vector<Visit> visits_;
  std::map<const Step*, int> loop_positions_;
  std::vector<int> revived_;
};

}  // namespace

size_t place(Block& block, std::vector<Operand>& results, std::vector<Buffer>& buffers) {
  return Placer(block, results, buffers).run();
}

}  // namespace thaw::cpu
