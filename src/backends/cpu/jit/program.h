#pragma once

// The scalar compiler's stages: lower() flattens a loop into instructions on any number of variables,
// allocate() puts the busiest variables in registers, and assemble() writes machine code.
//
// Every variable has an eight-byte slot in a frame, at its own index. The frame is also how constants, inputs
// and results are passed. Integers narrower than 32 bits are kept extended to 32.

#include <array>
#include <exception>
#include <memory>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace thaw::cpu::jit {

inline constexpr int kNone = -1;
inline constexpr int kStopped = -2;  // An exit code.

// Bounds the allocator's tables, which are quadratic in it, and the frame, which is on the stack.
inline constexpr int kMaxVariables = 4096;

struct Variable {
  DType dtype;
  enum class Home : uint8_t { Anywhere, CallState, Constant } home = Home::Anywhere;
  uint64_t bits = 0;  // Of a constant.
};

// clang-format off
enum class Code : uint8_t {
  Move,     // Also between an integer and a float of one width, as bits.
  Convert,  // As thaw::convert, but not to bool, nor between uint64 and a float.
  Add, Sub, Mul, And, Or, Xor,
  ShiftLeft, ShiftRight, MulHigh /* unsigned, 64 bits */,
  Div, Remainder,  // Truncating. The operands must not trap.
  Sqrt, Floor, Ceil, Round,
  Compare, Select /* in[0] and in[1] are compared, to choose in[2] or in[3] */,
  Label, Jump, Branch /* jumps if the comparison gives `when` */,
  Call,  // helper(node, address of in[0]'s slot), which may read the next slot too, and answers in the first.
  Poll,  // Now and then asks whether to go on, and returns kStopped if not.
  Exit,  // Returns `target`.
};
// clang-format on

using Helper = void (*)(const ir::Node* node, uint64_t* slots);

struct Instruction {
  Code code;
  int out = kNone;
  std::array<int, 4> in = {kNone, kNone, kNone, kNone};
  ir::CompareFn comparison = ir::CompareFn::Equal;
  bool when = true;
  int target = kNone;  // A label, or an exit code.
  int depth = 0;       // Of loops.
  Helper helper = nullptr;
  const ir::Node* node = nullptr;
};

// A node that is about to fail, and the variables that hold its inputs: kNone for a constant.
struct Failure {
  const ir::Node* node;
  std::vector<int> inputs;
};

struct Program {
  std::vector<Variable> variables;
  std::vector<Instruction> code;
  int label_count = 0;
  std::vector<int> inputs;
  std::vector<int> results;
  std::vector<Failure> failures;  // By exit code. Success is kNone.
};

// Nothing if the loop has a value or an op that is not scalar arithmetic, or is too large.
std::optional<Program> lower(const ir::Node& loop);

// Drops dead instructions and needless moves. Returns each variable's register, counted within its class of
// integers or floats, or kNone.
std::vector<int> allocate(Program& program, int integer_registers, int float_registers);

class MachineCode {
 public:
  virtual ~MachineCode() = default;

  // Returns the exit code. Nothing can be thrown through generated code, so what a poll throws is left in
  // `stop`.
  virtual int run(uint64_t* call, std::exception_ptr& stop) const = 0;
};

// Null if this processor or system cannot run generated code.
std::unique_ptr<MachineCode> assemble(Program& program);

}  // namespace thaw::cpu::jit
