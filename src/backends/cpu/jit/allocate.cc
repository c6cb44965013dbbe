// Register allocation by graph colouring: variables that are copied to one another and never conflict are
// merged, and then take registers in order of how often they are used.

#include <bit>
#include <bitset>
#include <cmath>
#include <numeric>
#include <utility>

#include "backends/cpu/jit/program.h"

namespace thaw::cpu::jit {
namespace {

using Set = std::bitset<kMaxVariables>;

class Allocator {
 public:
  explicit Allocator(Program& program)
      : program_(program),
        count_(static_cast<int>(program.variables.size())),
        live_at_(program.label_count),
        conflicts_(count_),
        merged_into_(count_) {
    std::iota(merged_into_.begin(), merged_into_.end(), 0);
  }

  std::vector<int> run(int integer_registers, int float_registers) {
    while (scan_backwards(false)) {
    }
    scan_backwards(true);
    merge_copies();
    drop_idle_jumps();
    return colour(integer_registers, float_registers);
  }

 private:
  bool is_free(int variable) const {
    return variable != kNone && program_.variables[variable].home == Variable::Home::Anywhere;
  }
  DType dtype(int variable) const { return program_.variables[variable].dtype; }
  bool is_copy(const Instruction& instruction) const {
    return instruction.code == Code::Move && dtype(instruction.out) == dtype(instruction.in[0]);
  }

  // One round of liveness analysis. Returns whether it learned anything. The last round also drops the
  // instructions whose results are dead, and records conflicts.
  bool scan_backwards(bool is_last) {
    bool changed = false;
    Set live;
    std::vector<Instruction> kept;
    for (auto instruction = program_.code.rbegin(); instruction != program_.code.rend(); ++instruction) {
      const Code code = instruction->code;
      if (code == Code::Exit || code == Code::Jump) live.reset();
      if (code == Code::Jump || code == Code::Branch) live |= live_at_[instruction->target];
      if (code == Code::Label) changed |= std::exchange(live_at_[instruction->target], live) != live;
      if (const int out = instruction->out; is_free(out)) {
        if (!live[out]) continue;
        live.reset(out);
        const int source = is_copy(*instruction) ? instruction->in[0] : kNone;
        for (int other = 0; is_last && other < count_; ++other) {
          if (live[other] && other != source) conflicts_[out][other] = conflicts_[other][out] = true;
        }
      }
      for (int input : instruction->in) {
        if (is_free(input)) live.set(input);
      }
      if (is_last) kept.push_back(*instruction);
    }
    if (is_last) program_.code.assign(kept.rbegin(), kept.rend());
    return changed;
  }

  int find(int variable) const {
    while (variable != kNone && merged_into_[variable] != variable) variable = merged_into_[variable];
    return variable;
  }

  void merge(int a, int b) {
    if (a == b || !is_free(a) || !is_free(b) || conflicts_[a][b]) return;
    merged_into_[b] = a;
    conflicts_[a] |= conflicts_[b];
    for (int other = 0; other < count_; ++other) {
      if (conflicts_[b][other]) conflicts_[other].set(a);
    }
  }

  void merge_copies() {
    const int deepest = std::ranges::max(program_.code, {}, &Instruction::depth).depth;
    for (int depth = deepest; depth >= 0; --depth) {
      for (const Instruction& instruction : program_.code) {
        if (instruction.depth == depth && is_copy(instruction))
          merge(find(instruction.out), find(instruction.in[0]));
      }
    }
    for (Instruction& instruction : program_.code) {
      instruction.out = find(instruction.out);
      for (int& input : instruction.in) input = find(input);
    }
    std::erase_if(program_.code,
                  [&](const Instruction& copy) { return is_copy(copy) && copy.out == copy.in[0]; });
  }

  // A branch that only passed values on is empty now, and the one before it need not jump over it.
  void drop_idle_jumps() {
    std::vector<Instruction> kept;
    for (const Instruction& instruction : program_.code) {
      if (instruction.code == Code::Label) {
        const auto last = std::find_if(kept.rbegin(), kept.rend(), [](const Instruction& earlier) {
          return earlier.code != Code::Label;
        });
        if (last != kept.rend() && last->code == Code::Jump && last->target == instruction.target)
          kept.erase(last.base() - 1);
      }
      kept.push_back(instruction);
    }
    program_.code = std::move(kept);
  }

  std::vector<int> colour(int integer_registers, int float_registers) const {
    // A loop is guessed to run eight times.
    std::vector<double> weights(count_);
    std::vector<int> partners(count_, kNone);  // x86 overwrites its first operand, so sharing saves a move.
    for (const Instruction& instruction : program_.code) {
      const auto [a, b, c, d] = instruction.in;
      for (int variable : {instruction.out, a, b, c, d}) {
        if (is_free(variable)) weights[variable] += std::pow(8.0, instruction.depth);
      }
      if (is_free(instruction.out) && is_free(a) && is_float(dtype(a)) == is_float(dtype(instruction.out))) {
        partners[instruction.out] = a;
      }
    }
    std::vector<int> order(count_), registers(count_, kNone);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int a, int b) { return weights[a] > weights[b]; });
    for (int variable : order) {
      if (weights[variable] == 0) break;
      const bool is_floating = is_float(dtype(variable));
      uint32_t available = (1u << (is_floating ? float_registers : integer_registers)) - 1;
      for (int other = 0; other < count_; ++other) {
        if (conflicts_[variable][other] && registers[other] != kNone &&
            is_float(dtype(other)) == is_floating) {
          available &= ~(1u << registers[other]);
        }
      }
      const int preferred = partners[variable] == kNone ? kNone : registers[partners[variable]];
      if (available != 0) {
        registers[variable] =
            preferred != kNone && (available >> preferred & 1) ? preferred : std::countr_zero(available);
      }
    }
    return registers;
  }

  Program& program_;
  int count_;
  std::vector<Set> live_at_;  // By label.
  std::vector<Set> conflicts_;
  std::vector<int> merged_into_;
};

}  // namespace

std::vector<int> allocate(Program& program, int integer_registers, int float_registers) {
  return Allocator(program).run(integer_registers, float_registers);
}

}  // namespace thaw::cpu::jit
