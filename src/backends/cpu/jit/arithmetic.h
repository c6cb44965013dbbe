#pragma once

// Scalar arithmetic in the loop compiler's instructions.

#include <map>

#include "backends/cpu/jit/program.h"
#include "base/function_ref.h"

namespace thaw::cpu::jit {

// Thrown while lowering a loop that cannot be compiled.
struct Declined {};

// A condition, as a comparison that has not been made yet.
struct Test {
  ir::CompareFn comparison;
  int a;
  int b;
};

// Appends instructions to a program, and spells the core's pointwise ops in them. An int is a variable.
class Arithmetic {
 public:
  Program program;
  int depth = 0;

  DType dtype(int variable) const { return program.variables[variable].dtype; }
  int variable(DType dtype, Variable::Home home = Variable::Home::Anywhere);
  int constant(DType dtype, uint64_t bits);
  int constant(const Tensor& tensor);
  int label() { return program.label_count++; }

  void add(Instruction instruction);
  void move(int to, int from) { add({Code::Move, to, {from, kNone, kNone, kNone}}); }
  void place(int label) { add({.code = Code::Label, .target = label}); }
  void jump(int label) { add({.code = Code::Jump, .target = label}); }
  void branch(const Test& test, bool when, int label);

  // Leaves the loop with the node's error, unless the test holds.
  void require(const Test& test, const ir::Node& node, const std::vector<int>& inputs);

  Test is_true(int flag) { return {ir::CompareFn::NotEqual, flag, constant(dtype(flag), 0)}; }
  // Whether x is a multiple of the divisor, or is not, where that is cheaper than the remainder.
  std::optional<Test> is_multiple(int x, int divisor, bool wanted);

  int compare(const Test& test);
  int select(const Test& test, int if_true, int if_false);
  int convert(int x, DType to);
  int bitcast(int x, DType to);
  int unary(const ir::Node& node, int x);
  int binary(const ir::Node& node, int a, int b);
  int cast(const ir::Node& node, int x);

 private:
  int compute(Code code, int a, int b = kNone);
  int with_number(Code code, int a, uint64_t bits) { return compute(code, a, constant(dtype(a), bits)); }
  int number(DType dtype, double value);
  int call(Helper helper, const ir::Node& node, int a, int b = kNone);
  std::optional<int64_t> positive_constant(int variable) const;
  int on_sign_bit(Code code, int x, bool complement);
  int floor_quotient(int x, int64_t divisor);
  int divide_by_constant(int x, int64_t divisor, bool floors, bool wants_remainder);
  int divide(const ir::Node& node, int a, int b, bool floors, bool wants_remainder);

  std::map<std::pair<DType, uint64_t>, int> constants_;
};

}  // namespace thaw::cpu::jit
