#include "backends/cpu/device.h"

#include <utility>

#include "backends/cpu/compiler.h"
#include "backends/cpu/legalize.h"
#include "base/cached_block.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/parallel.h"
#include "base/processor.h"

namespace thaw::cpu {
namespace {

using StepTimes = std::map<const Step*, StepTime>;

// The steps of a loop or a branch follow it, each once, with the time of all its runs. Returns the time at
// which the block ends.
double append_profile(const Block& block, StepTimes& times, double now, Profile& profile) {
  for (const auto& step : block) {
    StepTime time = times[step.get()];
    // What is left of the step's time goes to what these do not show, such as transfers.
    for (StepProfile& inner : time.offloaded) {
      inner.start_seconds = std::exchange(now, now + inner.seconds);
      time.seconds = std::max(time.seconds - inner.seconds, 0.0);
      profile.push_back(std::move(inner));
    }
    const ir::Origin origin = step->node->origin ? *step->node->origin : ir::Origin{};
    const size_t own = profile.size();
    profile.push_back({origin.name, origin.op, step->algorithm,
                       step->outputs.empty() ? "" : to_string(*step->outputs[0].type),
                       step->flops * time.runs, now});
    double inner_end = now;
    for (const Block& region : step->regions) inner_end = append_profile(region, times, inner_end, profile);
    profile[own].seconds = time.seconds - (inner_end - now);
    now += time.seconds;
  }
  return now;
}

// A schedule, and the running of it in memory that the caller provides.
class Executable {
 public:
  Executable(Context& context, ir::GraphPtr graph, size_t state_count)
      : context_(context),
        graph_(legalize(context, std::move(graph))),
        schedule_(compile(context, *graph_, state_count)) {
    if (memory_bytes() > static_cast<size_t>(max_tensor_bytes())) {
      fail("the run needs {} bytes at once, which is more than this machine's memory\ntry a smaller batch",
           memory_bytes());
    }
  }

  const Schedule& schedule() const { return schedule_; }

  size_t memory_bytes() const {
    return schedule_.arena_bytes + schedule_.shared_bytes + context_.threads.size() * schedule_.scratch_bytes;
  }

  std::unique_ptr<CallState> make_call_state() const {
    auto call = std::make_unique<CallState>();
    call->threads = &context_.threads;
    call->scratch_bytes = schedule_.scratch_bytes;
    call->addresses.resize(schedule_.buffers.size());
    call->tensors.resize(schedule_.buffers.size());
    for (int i = 0; i < std::ssize(schedule_.buffers); ++i) {
      if (schedule_.buffers[i].constant) call->hold(i, *schedule_.buffers[i].constant);
    }
    return call;
  }

  void lay_out(CallState& call, std::byte* memory) const {
    call.addresses[CallState::kArena] = memory;
    call.shared = reinterpret_cast<float*>(memory + schedule_.arena_bytes);
    call.first_scratch = memory + schedule_.arena_bytes + schedule_.shared_bytes;
  }

  void run(CallState& call, std::span<const Tensor> arguments, Profile* profile) const {
    const runtime::BusyThread busy;
    const FlushSubnormals flush;
    const auto share_out = [&](int64_t count, double cycles, ThreadLoan::Task task) {
      const int64_t tasks = context_.task_count(cycles, count);
      context_.threads.parallel_for(
          tasks, [&](int64_t number, int) { std::apply(task, share(count, tasks, number)); });
    };
    const ThreadLoan::Loop loop = share_out;
    const ThreadLoan loan(loop);
    for (size_t i = 0; i < arguments.size(); ++i) call.hold(schedule_.params[i], arguments[i]);
    StepTimes times;
    call.times = profile ? &times : nullptr;
    execute(schedule_.steps, call);
    call.times = nullptr;
    if (profile) append_profile(schedule_.steps, times, 0, *profile);
  }

 private:
  Context& context_;
  ir::GraphPtr graph_;
  Schedule schedule_;
};

class Plan final : public runtime::Plan {
 public:
  Plan(Context& context, ir::GraphPtr graph) : executable_(context, std::move(graph), 0) {
    const std::vector<Buffer>& buffers = executable_.schedule().buffers;
    for (size_t i = 0; i < buffers.size(); ++i) {
      if (buffers[i].held && !buffers[i].constant) temporaries_.push_back(i);
    }
  }

  std::vector<Tensor> run(std::span<const Tensor> arguments, Profile* profile) const override {
    const CachedBlock arena(executable_.memory_bytes(), CachedBlock::Use::Arena);
    std::unique_ptr<CallState> call = take_call_state();
    executable_.lay_out(*call, arena.data());
    executable_.run(*call, arguments, profile);

    std::vector<Tensor> results;
    results.reserve(executable_.schedule().results.size());
    for (const Operand& result : executable_.schedule().results) results.push_back(call->take(result));
    for (size_t buffer : temporaries_) call->tensors[buffer] = {};
    const std::lock_guard lock(mutex_);
    idle_calls_.push_back(std::move(call));
    return results;
  }

 private:
  std::unique_ptr<CallState> take_call_state() const {
    if (const std::lock_guard lock(mutex_); !idle_calls_.empty()) {
      std::unique_ptr<CallState> call = std::move(idle_calls_.back());
      idle_calls_.pop_back();
      return call;
    }
    return executable_.make_call_state();
  }

  Executable executable_;
  std::vector<size_t> temporaries_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<CallState>> idle_calls_;
};

// It keeps one arena for good, and the state lies in that.
class StatefulPlan final : public runtime::StatefulPlan {
 public:
  StatefulPlan(Context& context, ir::GraphPtr graph, std::vector<Tensor> state)
      : executable_(context, std::move(graph), state.size()),
        arena_(executable_.memory_bytes(), CachedBlock::Use::Arena),
        call_(executable_.make_call_state()) {
    executable_.lay_out(*call_, arena_.data());
    for (size_t part = 0; part < state.size(); ++part) write(part, std::exchange(state[part], {}));
  }

  void step(std::span<const Tensor> inputs, Profile* profile) override {
    executable_.run(*call_, inputs, profile);
    // A part that is held as a tensor may be one of the caller's inputs.
    for (const Operand& part : executable_.schedule().state) {
      if (part.held && !call_->tensors[part.buffer].is_exclusive())
        call_->hold(part.buffer, call_->take(part).clone());
    }
  }

  Tensor read(size_t part) override {
    const Operand& place = executable_.schedule().state.at(part);
    return place.held ? call_->take(place).clone() : call_->take(place);
  }

  void write(size_t part, const Tensor& value) override {
    const Operand& place = executable_.schedule().state.at(part);
    if (ir::type_of(value) != *place.type)
      throw std::logic_error("a part of the state cannot change its type");
    if (place.held) return call_->hold(place.buffer, value.clone());
    std::copy_n(value.bytes(), value.byte_size(), call_->bytes(place));
  }

 private:
  Executable executable_;
  CachedBlock arena_;
  std::unique_ptr<CallState> call_;
};

class Device final : public runtime::Device {
 public:
  Device(int threads, Precision precision) : context_(*this, threads, precision) {}

  std::unique_ptr<runtime::Plan> compile(ir::GraphPtr graph) override {
    return std::make_unique<Plan>(context_, std::move(graph));
  }

  std::unique_ptr<runtime::StatefulPlan> compile_stateful(ir::GraphPtr graph,
                                                          std::vector<Tensor> state) override {
    return std::make_unique<StatefulPlan>(context_, std::move(graph), std::move(state));
  }

 private:
  Context context_;
};

}  // namespace

std::shared_ptr<runtime::Device> make_device(int threads, Precision precision) {
  return std::make_shared<Device>(threads, precision);
}

}  // namespace thaw::cpu
