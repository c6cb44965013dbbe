#include "backends/cpu/jit/scalar_loop.h"

#include <cstring>

#include "backends/cpu/jit/program.h"
#include "reference/interpreter.h"

namespace thaw::cpu {
namespace {

class CompiledLoop final : public ScalarLoop {
 public:
  CompiledLoop(const ir::Node& loop, jit::Program program, std::unique_ptr<jit::MachineCode> code)
      : regions_(loop.regions), program_(std::move(program)), code_(std::move(code)) {}

  void run(const void* const* inputs, void* const* results) const override {
    uint64_t call[jit::kMaxVariables];
    for (size_t i = 0; i < program_.variables.size(); ++i) call[i] = program_.variables[i].bits;
    for (int variable : program_.inputs) std::memcpy(&call[variable], *inputs++, bytes_of(variable));
    std::exception_ptr stop;
    const int exit = code_->run(call, stop);
    if (exit == jit::kStopped) std::rethrow_exception(stop);
    if (exit != jit::kNone) raise(program_.failures[exit], call);
    for (int variable : program_.results) std::memcpy(*results++, &call[variable], bytes_of(variable));
  }

 private:
  size_t bytes_of(int variable) const { return size_of(program_.variables[variable].dtype); }

  // The interpreter repeats the failing node, so that the error is the same on every path.
  [[noreturn]] void raise(const jit::Failure& failure, const uint64_t* call) const {
    std::vector<Tensor> operands;
    for (size_t i = 0; i < failure.inputs.size(); ++i) {
      const ir::Value input = failure.node->inputs[i];
      Tensor& operand =
          operands.emplace_back(input.constant() ? *input.constant() : Tensor(input.dtype(), input.shape()));
      if (!input.constant()) std::memcpy(operand.bytes(), &call[failure.inputs[i]], operand.byte_size());
    }
    reference::evaluate(*failure.node, std::move(operands));
    throw std::logic_error("a compiled loop failed where the interpreter does not");
  }

  std::vector<ir::GraphPtr> regions_;  // The code points at their nodes.
  jit::Program program_;
  std::unique_ptr<jit::MachineCode> code_;
};

}  // namespace

std::unique_ptr<ScalarLoop> ScalarLoop::compile(const ir::Node& loop) {
  std::optional<jit::Program> program = jit::lower(loop);
  std::unique_ptr<jit::MachineCode> code = program ? jit::assemble(*program) : nullptr;
  if (!code) return nullptr;
  return std::make_unique<CompiledLoop>(loop, std::move(*program), std::move(code));
}

}  // namespace thaw::cpu
