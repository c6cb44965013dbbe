#pragma once

// A plan is a list of steps over numbered buffers. Numbers of known shape lie in the call's arena, at places
// fixed by placement.h. Everything else is a Tensor that the call holds.

#include <map>
#include <string>
#include <vector>

#include "backends/cpu/context.h"
#include "backends/cpu/simd/kernels.h"
#include "ir/graph.h"
#include "thaw/error.h"

namespace thaw::cpu {

inline bool fits_arena(const ir::Type& type) { return type.is_static() && is_plain(type.dtype); }
inline int64_t byte_size(const ir::Type& type) { return element_count(type.shape) * size_of(type.dtype); }

// Whether something holds for the types of all the node's inputs and results.
template <class Predicate>
bool all_types(const ir::Node& node, Predicate holds) {
  return std::ranges::all_of(node.types, holds) && std::ranges::all_of(node.inputs, holds, &ir::Value::type);
}

inline bool suits_kernels(const ir::Node& node) {
  return all_types(node,
                   [](const ir::Type& type) { return fits_arena(type) && element_count(type.shape) > 0; });
}

// How a step reaches one of its inputs or outputs.
struct Operand {
  enum class Access : uint8_t {
    Dense,   // By address.
    Rows,    // By address, and the rows of the last axis may be any distance apart.
    Tensor,  // As a tensor, which the step may keep or must make.
    Either,  // As it happens to be.
  };

  Operand(ir::Value value, Access access) : value(value), access(access) {}

  ir::Value value;
  Access access;

  // The compiler fills in the rest.
  const ir::Type* type = nullptr;  // What the buffer holds, which may be more exact than the value's type.
  int buffer = 0;
  int64_t offset = 0;  // In bytes.
  int64_t stride = 0;  // From row to row, in elements.
  bool held = false;   // Whether the buffer is a tensor, and not part of the arena.
  bool whole = true;   // Whether the operand is all of its buffer, in the same dtype.
  bool last_use = false;
};

class Step;

// How often a step has run in one call, and for how long in all.
struct StepTime {
  int64_t runs = 0;
  double seconds = 0;
  Profile offloaded;  // The steps that an accelerator took for it.
};

// The state of one call.
struct CallState {
  static constexpr int kArena = 0;

  std::byte* bytes(const Operand& operand) const { return addresses[operand.buffer] + operand.offset; }
  float* floats(const Operand& operand) const { return reinterpret_cast<float*>(bytes(operand)); }
  std::byte* scratch(int worker) const { return first_scratch + worker * scratch_bytes; }
  Workspace workspace() const { return {*threads, shared, first_scratch, scratch_bytes}; }

  // The operand as a tensor. A held one is shared, or given up on its last use. One in the arena is copied.
  Tensor take(const Operand& operand);
  void hold(int buffer, Tensor tensor);

  // Polls for a stop once in so much work, which takes between a microsecond and a millisecond.
  static constexpr int64_t kWorkPerPoll = 1 << 16;
  void spend(int64_t work);

  const ThreadBudget* threads = nullptr;
  std::vector<std::byte*> addresses;  // By buffer, as are the tensors.
  std::vector<Tensor> tensors;
  std::vector<Tensor> in_transit;
  std::map<const Step*, StepTime>* times = nullptr;  // For a profile.
  float* shared = nullptr;
  std::byte* first_scratch = nullptr;
  size_t scratch_bytes = 0;
  int64_t work_until_poll = kWorkPerPoll;
};

// An input whose memory an output may take over.
struct Reuse {
  int input;
  int output = 0;
};

using Block = std::vector<std::unique_ptr<Step>>;

class Step {
 public:
  virtual ~Step() = default;

  // Called once the operands have their places.
  virtual void bind(const Context& /*context*/) {}

  // The weights that a worker will read first, if any. An earlier step can fetch them as it ends.
  virtual Lookahead first_weights(int /*worker*/, int /*workers*/) const { return {}; }

  // Allocates the held outputs that run() writes by address, calls it, and drops the dead inputs.
  void execute(CallState& call) const;

  const ir::Node* node = nullptr;  // What a profile names the step after.
  std::string algorithm;
  double flops = 0;
  int64_t work = CallState::kWorkPerPoll;  // Roughly, in elements.
  size_t scratch_bytes = 0;                // For each worker.
  size_t shared_bytes = 0;                 // Scratch for all of them together.
  std::vector<Lookahead> next_weights;     // By worker. Empty if no later step has any.

  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::vector<Reuse> overwritable;
  std::vector<int> allocates;  // Outputs, and...
  std::vector<int> releases;   // ...buffers, for execute().

  // Of a branch: then and else. Of a loop, whose outputs are the values that it carries: condition and body.
  // The one input of either is the condition's value.
  std::vector<Block> regions;
  enum class Role : uint8_t { Compute, ChannelConcat, Branch, Loop } role = Role::Compute;

 protected:
  virtual void run(CallState& call) const = 0;
};

// Throws the error as the interpreter would at that node.
[[noreturn]] void fail_at(const ir::Node& node, const Error& error);

inline void execute(const Block& block, CallState& call) {
  for (const auto& step : block) step->execute(call);
}

}  // namespace thaw::cpu
