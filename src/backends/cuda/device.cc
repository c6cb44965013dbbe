#include "backends/cuda/device.h"

#include <cstring>
#include <deque>

#include "backends/cuda/fault.h"
#include "backends/cuda/lower.h"
#include "backends/cuda/schedule.h"
#include "base/error.h"

namespace thaw::cuda {
namespace {

// Large copies are shared out in pieces of this size.
constexpr size_t kPiece = 1 << 20;

void copy_on_host(Context& context, std::byte* to, const std::byte* from, size_t bytes) {
  if (bytes < 2 * kPiece) return static_cast<void>(std::copy_n(from, bytes, to));
  context.copiers.parallel_for(ceil_div(bytes, kPiece), [&](int64_t piece, int) {
    std::memcpy(to + piece * kPiece, from + piece * kPiece, std::min(kPiece, bytes - piece * kPiece));
  });
}

// The inputs of one run, on their way to the GPU.
class Inputs {
 public:
  explicit Inputs(const Schedule& schedule)
      : offsets_(schedule.input_offsets),
        bytes_(schedule.block_bytes[kInputs]),
        staged_(allocate_pinned(bytes_)),
        sent_(allocate_on_gpu(bytes_)) {
    std::memset(staged_.get(), 0, bytes_);
  }

  std::byte* on_gpu() const { return sent_.get(); }

  // The bus carries each stretch while the next is staged.
  void send(Context& context, std::span<const Tensor> tensors, const Stream& stream) const {
    constexpr size_t kStretch = 8 * kPiece;
    size_t sent = 0;
    const auto send_until = [&](size_t end) {
      stream.copy(sent_.get() + sent, staged_.get() + sent, end - sent);
      sent = end;
    };
    for (size_t i = 0; i < tensors.size(); ++i) {
      for (size_t done = 0; done < tensors[i].byte_size(); done += kStretch) {
        const size_t start = offsets_[i] + done, bytes = std::min(kStretch, tensors[i].byte_size() - done);
        copy_on_host(context, staged_.get() + start, tensors[i].bytes() + done, bytes);
        if (start + bytes >= sent + kStretch) send_until(start + bytes);
      }
    }
    if (sent < bytes_) send_until(bytes_);
  }

 private:
  const std::vector<size_t>& offsets_;
  size_t bytes_;
  Memory staged_, sent_;
};

void expect_types(std::span<const Tensor> tensors, std::span<const ir::Value> params) {
  if (!std::ranges::equal(tensors, params, {}, ir::type_of, &ir::Value::type))
    fail("the arguments do not have the types that the GPU's plan was made for");
}

class Plan final : public runtime::Plan {
 public:
  Plan(Context& context, const ir::Graph& graph)
      : context_(context), schedule_(make_schedule(context, graph, 0)) {}

  std::vector<Tensor> run(std::span<const Tensor> arguments, Profile* profile) const override {
    expect_types(arguments, schedule_.graph->params);
    const GpuScope scope(context_.gpu.ordinal);
    std::unique_ptr<CallState> call = take_call_state();
    call->inputs.send(context_, arguments, call->stream);
    call->execution.start(profile);
    call->stream.copy(call->received.get(), call->outputs.get(), schedule_.block_bytes[kOutputs]);
    call->stream.finish();
    // A state that has failed is dropped, with its record of that.
    throw_if_failed(*reinterpret_cast<const Fault*>(call->received.get()), *schedule_.graph);

    std::vector<Tensor> results;
    for (ir::Value value : schedule_.graph->results) {
      const std::byte* received = call->received.get() + schedule_.output_offsets[results.size()];
      Tensor& result = results.emplace_back(value.dtype(), value.shape());
      copy_on_host(context_, result.bytes(), received, result.byte_size());
    }
    const std::lock_guard lock(mutex_);
    idle_calls_.push_back(std::move(call));
    return results;
  }

  size_t device_bytes() const override {
    return schedule_.block_bytes[kInputs] + schedule_.block_bytes[kOutputs] + schedule_.block_bytes[kArena];
  }

 private:
  // What each of the simultaneous calls has to itself.
  struct CallState {
    explicit CallState(const Schedule& schedule)
        : inputs(schedule),
          outputs(allocate_on_gpu(schedule.block_bytes[kOutputs])),
          arena(allocate_on_gpu(schedule.block_bytes[kArena])),
          received(allocate_pinned(schedule.block_bytes[kOutputs])),
          execution(schedule, stream, {inputs.on_gpu(), outputs.get(), arena.get()}) {
      stream.fill(outputs.get(), 0, schedule.block_bytes[kOutputs]);
    }

    Stream stream;
    Inputs inputs;
    Memory outputs, arena, received;
    Execution execution;
  };

  std::unique_ptr<CallState> take_call_state() const {
    if (const std::lock_guard lock(mutex_); !idle_calls_.empty()) {
      std::unique_ptr<CallState> call = std::move(idle_calls_.back());
      idle_calls_.pop_back();
      return call;
    }
    return std::make_unique<CallState>(schedule_);
  }

  Context& context_;
  const Schedule schedule_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<CallState>> idle_calls_;
};

// The host runs a few steps ahead, and the inputs of one travel while the one before it is computed.
class StatefulPlan final : public runtime::StatefulPlan {
 public:
  StatefulPlan(Context& context, const ir::Graph& graph, std::span<const Tensor> state)
      : context_(context),
        schedule_(make_schedule(context, graph, state.size())),
        state_(allocate_on_gpu(schedule_.block_bytes[kOutputs])),
        arena_(allocate_on_gpu(schedule_.block_bytes[kArena])) {
    stream_.fill(state_.get(), 0, schedule_.block_bytes[kOutputs]);
    for (size_t part = 0; part < state.size(); ++part) write(part, state[part]);
    for (int i = 0; i < kStepsAhead; ++i) slots_.emplace_back(*this);
  }

  void step(std::span<const Tensor> inputs, Profile* profile) override {
    expect_types(inputs, std::span(schedule_.graph->params).subspan(schedule_.output_offsets.size()));
    const GpuScope scope(context_.gpu.ordinal);
    const Slot& slot = slots_[steps_++ % kStepsAhead];
    await(slot);
    slot.inputs.send(context_, inputs, uploads_);
    uploads_.mark(slot.sent);
    stream_.follow(slot.sent);
    slot.execution.start(profile);
    if (schedule_.can_fail) stream_.copy(slot.fault.get(), state_.get(), sizeof(Fault));
    stream_.mark(slot.done);
  }

  Tensor read(size_t part) override {
    const GpuScope scope(context_.gpu.ordinal);
    for (size_t i = 0; i < slots_.size(); ++i) await(slots_[(steps_ + i) % kStepsAhead]);
    const ir::Value param = schedule_.graph->results.at(part);
    Tensor value(param.dtype(), param.shape());
    stream_.copy(value.bytes(), state_.get() + schedule_.output_offsets[part], value.byte_size());
    stream_.finish();
    return value;
  }

  void write(size_t part, const Tensor& value) override {
    expect_types({&value, 1}, {&schedule_.graph->results.at(part), 1});
    const GpuScope scope(context_.gpu.ordinal);
    stream_.copy(state_.get() + schedule_.output_offsets[part], value.bytes(), value.byte_size());
    stream_.finish();
  }

 private:
  static constexpr int kStepsAhead = 3;

  struct Slot {
    explicit Slot(const StatefulPlan& owner)
        : inputs(owner.schedule_),
          execution(owner.schedule_, owner.stream_,
                    {inputs.on_gpu(), owner.state_.get(), owner.arena_.get()}) {
      std::memset(fault.get(), 0, sizeof(Fault));
    }

    Inputs inputs;
    Execution execution;
    Memory fault = allocate_pinned(sizeof(Fault));
    Event sent, done;
  };

  void await(const Slot& slot) const {
    slot.done.wait();
    throw_if_failed(*reinterpret_cast<const Fault*>(slot.fault.get()), *schedule_.graph);
  }

  Context& context_;
  const Schedule schedule_;
  Memory state_, arena_;
  std::deque<Slot> slots_;
  Stream stream_, uploads_;  // Destroyed first, which waits for the steps under way.
  size_t steps_ = 0;
};

class Device final : public runtime::Accelerator {
 public:
  Device(const Gpu& gpu, Precision precision) : context_(gpu, precision) {}

  std::string objection(const ir::Node& node) const override { return cuda::objection(node); }

  std::unique_ptr<runtime::Plan> compile(ir::GraphPtr graph) override {
    const GpuScope scope(context_.gpu.ordinal);
    return std::make_unique<Plan>(context_, *graph);
  }

  std::unique_ptr<runtime::StatefulPlan> compile_stateful(ir::GraphPtr graph,
                                                          std::vector<Tensor> state) override {
    const GpuScope scope(context_.gpu.ordinal);
    return std::make_unique<StatefulPlan>(context_, *graph, state);
  }

 private:
  Context context_;
};

}  // namespace

std::shared_ptr<runtime::Accelerator> open_gpu(int ordinal, Precision precision) {
  const Gpu gpu = find_gpu(ordinal);
  const GpuScope scope(gpu.ordinal);
  return std::make_shared<Device>(gpu, precision);
}

}  // namespace thaw::cuda
