// Steps that decide what runs, or hand it to something else.

#include <cstring>
#include <unordered_map>

#include "backends/cpu/jit/scalar_loop.h"
#include "backends/cpu/steps/steps.h"
#include "ir/build.h"
#include "reference/interpreter.h"
#include "runtime/program.h"

namespace thaw::cpu {
namespace {

using Access = Operand::Access;

std::vector<Tensor> take_inputs(const Step& step, CallState& call) {
  std::vector<Tensor> tensors;
  tensors.reserve(step.inputs.size());
  for (const Operand& input : step.inputs) tensors.push_back(call.take(input));
  return tensors;
}

void hold_outputs(const Step& step, CallState& call, std::vector<Tensor> tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) call.hold(step.outputs[i].buffer, std::move(tensors[i]));
}

bool is_true(const CallState& call, const Operand& condition) {
  return *call.bytes(condition) != std::byte{0};
}

class ReferenceStep final : public Step {
  void run(CallState& call) const override {
    hold_outputs(*this, call, reference::evaluate(*node, take_inputs(*this, call)));
  }
};

class OffloadStep final : public Step {
 public:
  explicit OffloadStep(const runtime::Offload& offload) : offload_(offload) {}

 private:
  void run(CallState& call) const override {
    Profile steps;
    hold_outputs(*this, call, offload_.run(take_inputs(*this, call), call.times ? &steps : nullptr));
    if (call.times) accumulate((*call.times)[this].offloaded, std::move(steps));
  }

  // In a loop, each step shows once with the time of all its runs. Other shapes may take other steps.
  static void accumulate(Profile& total, Profile run) {
    auto next = total.begin();
    for (StepProfile& step : run) {
      auto same = std::find_if(next, total.end(), [&](const StepProfile& old) {
        return old.name == step.name && old.op == step.op;
      });
      if (same == total.end()) same = total.emplace(next);
      step.flops += same->flops;
      step.seconds += same->seconds;
      *same = std::move(step);
      next = same + 1;
    }
  }

  const runtime::Offload& offload_;
};

// The product of the sizes that are known.
double known_size(const ir::Type& type) {
  double size = 1;
  for (const int64_t dim : type.shape) size *= static_cast<double>(std::max<int64_t>(dim, 1));
  return size;
}

class DeferredStep final : public Step {
 public:
  DeferredStep(const ir::GraphPtr& graph, Context& context)
      : graph_(graph), program_(graph, context.device, reference::folding()) {
    for (const auto& inner : graph->nodes) {
      // What a gather reads from, or a scatter writes to, says nothing of the work.
      const auto worked_on =
          std::span(inner->inputs).subspan(inner->family() == ir::Family::Indexing ? 1 : 0);
      is_always_large_ |= is_heavy(inner->kind()) || std::ranges::any_of(worked_on, [](ir::Value x) {
                            return x.type().is_static() && known_size(x.type()) >= kLeastElements;
                          });
      for (const ir::Type& type : inner->types)
        widest_ = type.is_static() ? widest_ : std::max(widest_, known_size(type));
    }
  }

 private:
  // With fewer elements than this, interpreting a node takes less time than planning it.
  static constexpr double kLeastElements = 1 << 14;

  void run(CallState& call) const override {
    std::vector<Tensor> arguments = take_inputs(*this, call);
    bool is_large = is_always_large_;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const ir::Type& type = graph_->params[i].type();
      is_large |= !type.is_static() && arguments[i].size() * widest_ >= kLeastElements * known_size(type);
    }
    hold_outputs(*this, call,
                 is_large ? program_.run(arguments) : reference::run(*graph_, std::move(arguments)));
  }

  ir::GraphPtr graph_;
  runtime::Program program_;
  bool is_always_large_ = false;
  double widest_ = 1;
};

class CheckStep final : public Step {
  void run(CallState& call) const override {
    if (std::memchr(call.bytes(inputs[0]), 0, byte_size(*inputs[0].type))) fail_as_reference(*this, call);
  }
};

class ScalarLoopStep final : public Step {
 public:
  ScalarLoopStep(const ir::Node& loop, std::unique_ptr<ScalarLoop> code) : code_(std::move(code)) {
    adopt(*this, loop, "machine code");
    scratch_bytes = (inputs.size() + outputs.size()) * sizeof(void*);
  }

 private:
  void run(CallState& call) const override {
    auto** const addresses = reinterpret_cast<void**>(call.scratch(0));
    void** next = addresses;
    for (const Operand& input : inputs) *next++ = call.bytes(input);
    for (const Operand& output : outputs) *next++ = call.bytes(output);
    code_->run(addresses, addresses + inputs.size());
  }

  std::unique_ptr<ScalarLoop> code_;
};

class MoveStep final : public Step {
 public:
  void bind(const Context& /*context*/) override {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].held) {
        handed_.push_back(i);
      } else if (inputs[i].held || inputs[i].offset != outputs[i].offset) {
        copies_.push_back({i, static_cast<size_t>(byte_size(*outputs[i].type))});
      }
    }
    // A loop that swaps its values reads what it has just overwritten, unless that is set aside first.
    for (auto copy = copies_.begin(); copy != copies_.end(); ++copy) {
      const Operand& from = inputs[copy->index];
      copy->staged = !from.held && std::any_of(copies_.begin(), copy + 1, [&](const Copy& earlier) {
        const int64_t to = outputs[earlier.index].offset;
        return from.offset < to + earlier.bytes && to < from.offset + copy->bytes;
      });
      if (copy->staged) copy->staging = std::exchange(scratch_bytes, scratch_bytes + copy->bytes);
    }
  }

 private:
  struct Copy {
    size_t index;
    size_t bytes;
    bool staged = false;
    size_t staging = 0;
  };

  void run(CallState& call) const override {
    for (size_t i : handed_) call.in_transit.push_back(call.take(inputs[i]));
    for (const Copy& copy : copies_) {
      if (copy.staged)
        std::memcpy(call.scratch(0) + copy.staging, call.bytes(inputs[copy.index]), copy.bytes);
    }
    for (const Copy& copy : copies_) {
      std::copy_n(copy.staged ? call.scratch(0) + copy.staging : call.bytes(inputs[copy.index]), copy.bytes,
                  call.bytes(outputs[copy.index]));
    }
    for (size_t i = 0; i < handed_.size(); ++i)
      call.hold(outputs[handed_[i]].buffer, std::move(call.in_transit[i]));
    call.in_transit.clear();
  }

  std::vector<size_t> handed_;
  std::vector<Copy> copies_;
};

class BranchStep final : public Step {
  void run(CallState& call) const override { cpu::execute(regions[is_true(call, inputs[0]) ? 0 : 1], call); }
};

class LoopStep final : public Step {
  void run(CallState& call) const override {
    for (cpu::execute(regions[0], call); is_true(call, inputs[0]); cpu::execute(regions[0], call)) {
      cpu::execute(regions[1], call);
      if (regions[1].empty()) call.spend(work);
    }
  }
};

template <class Kind>
StepPtr make_plain(const char* algorithm, Step::Role role) {
  auto step = std::make_unique<Kind>();
  step->algorithm = algorithm;
  step->role = role;
  return step;
}

}  // namespace

void adopt(Step& step, const ir::Node& node, std::string algorithm, Access access) {
  step.node = &node;
  step.algorithm = std::move(algorithm);
  for (ir::Value input : node.inputs) step.inputs.emplace_back(input, access);
  for (size_t i = 0; i < node.types.size(); ++i)
    step.outputs.emplace_back(node.result(static_cast<int>(i)), access);
}

void fail_as_reference(const Step& step, CallState& call) {
  reference::evaluate(*step.node, take_inputs(step, call));
  throw std::logic_error("a kernel refused inputs that the reference interpreter takes");
}

StepPtr make_reference_step(const ir::Node& node) {
  const auto* host = node.op.get_if<ir::Host>();
  const auto* offload = host ? host->run.target<runtime::Offload>() : nullptr;
  StepPtr step =
      offload ? StepPtr(std::make_unique<OffloadStep>(*offload)) : std::make_unique<ReferenceStep>();
  adopt(*step, node, offload ? "hand-over" : "reference", Access::Tensor);
  return step;
}

StepPtr make_deferred_step(Context& context, std::span<const ir::Node* const> nodes,
                           const ir::Values& results) {
  std::unordered_map<int, ir::Value> renamed;
  ir::Values inputs;
  std::vector<ir::Type> types;
  for (const ir::Node* node : nodes) {
    for (ir::Value input : node->inputs) {
      if (input.constant() || !renamed.emplace(input.id(), ir::Value{}).second) continue;
      inputs.push_back(input);
      types.push_back(input.type());
    }
    for (int i = 0; i < std::ssize(node->types); ++i) renamed.emplace(node->result(i).id(), ir::Value{});
  }

  const auto rename = [&](const ir::Values& old) {
    ir::Values values;
    for (ir::Value value : old)
      values.push_back(value.constant() ? ir::constant(*value.constant()) : renamed.at(value.id()));
    return values;
  };
  const ir::GraphPtr graph = ir::trace(types, reference::folding(), [&](const ir::Values& params) {
    for (size_t i = 0; i < params.size(); ++i) renamed[inputs[i].id()] = params[i];
    for (const ir::Node* node : nodes) {
      int id = node->first_value_id;
      for (ir::Value result : ir::replay(*node, rename(node->inputs))) renamed[id++] = result;
    }
    return rename(results);
  });

  auto step = std::make_unique<DeferredStep>(graph, context);
  step->node = nodes.front();
  step->algorithm = "planned on demand";
  for (ir::Value input : inputs) step->inputs.emplace_back(input, Access::Tensor);
  for (ir::Value result : results) step->outputs.emplace_back(result, Access::Tensor);
  return step;
}

StepPtr make_scalar_loop_step(Context& /*context*/, const ir::Node& node) {
  auto code = ScalarLoop::compile(node);
  return code ? std::make_unique<ScalarLoopStep>(node, std::move(code)) : nullptr;
}

StepPtr make_check_step(const ir::Node& node) {
  auto step = std::make_unique<CheckStep>();
  adopt(*step, node, "check", Access::Either);
  return step;
}

StepPtr make_move_step() { return make_plain<MoveStep>("move", Step::Role::Compute); }
StepPtr make_branch_step() { return make_plain<BranchStep>("branch", Step::Role::Branch); }
StepPtr make_loop_step() { return make_plain<LoopStep>("loop", Step::Role::Loop); }

}  // namespace thaw::cpu
