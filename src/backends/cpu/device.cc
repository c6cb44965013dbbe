#include "backends/cpu/device.h"

#include <utility>

#include "backends/cpu/compiler.h"
#include "base/cached_block.h"
#include "base/error.h"
#include "base/limits.h"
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
      : context_(context), graph_(std::move(graph)), schedule_(compile(context, *graph_, state_count)) {
    if (memory_bytes() > static_cast<size_t>(max_tensor_bytes())) {
      fail("the run needs {} bytes at once, which is more than this machine's memory\ntry a smaller batch",
           memory_bytes());
    }
  }

  const Schedule& schedule() const { return schedule_; }

  size_t memory_bytes() const {
    return schedule_.arena_bytes + schedule_.shared_bytes + context_.threads.size() * schedule_.scratch_bytes;
  }

  std::unique_ptr<Frame> make_frame() const {
    auto frame = std::make_unique<Frame>();
    frame->threads = &context_.threads;
    frame->scratch_bytes = schedule_.scratch_bytes;
    frame->addresses.resize(schedule_.buffers.size());
    frame->tensors.resize(schedule_.buffers.size());
    for (int i = 0; i < std::ssize(schedule_.buffers); ++i) {
      if (schedule_.buffers[i].constant) frame->hold(i, *schedule_.buffers[i].constant);
    }
    return frame;
  }

  void lay_out(Frame& frame, std::byte* memory) const {
    frame.addresses[Frame::kArena] = memory;
    frame.shared = reinterpret_cast<float*>(memory + schedule_.arena_bytes);
    frame.first_scratch = memory + schedule_.arena_bytes + schedule_.shared_bytes;
  }

  void run(Frame& frame, std::span<const Tensor> arguments, Profile* profile) const {
    const runtime::BusyThread busy;
    const FlushSubnormals flush;
    for (size_t i = 0; i < arguments.size(); ++i) frame.hold(schedule_.params[i], arguments[i]);
    StepTimes times;
    frame.times = profile ? &times : nullptr;
    execute(schedule_.steps, frame);
    frame.times = nullptr;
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
    std::unique_ptr<Frame> frame = take_frame();
    executable_.lay_out(*frame, arena.data());
    executable_.run(*frame, arguments, profile);

    std::vector<Tensor> results;
    results.reserve(executable_.schedule().results.size());
    for (const Operand& result : executable_.schedule().results) results.push_back(frame->take(result));
    for (size_t buffer : temporaries_) frame->tensors[buffer] = {};
    const std::lock_guard lock(mutex_);
    idle_frames_.push_back(std::move(frame));
    return results;
  }

 private:
  std::unique_ptr<Frame> take_frame() const {
    if (const std::lock_guard lock(mutex_); !idle_frames_.empty()) {
      std::unique_ptr<Frame> frame = std::move(idle_frames_.back());
      idle_frames_.pop_back();
      return frame;
    }
    return executable_.make_frame();
  }

  Executable executable_;
  std::vector<size_t> temporaries_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Frame>> idle_frames_;
};

// It keeps one arena for good, and the state lies in that.
class Iteration final : public runtime::Iteration {
 public:
  Iteration(Context& context, ir::GraphPtr graph, std::vector<Tensor> state)
      : executable_(context, std::move(graph), state.size()),
        arena_(executable_.memory_bytes(), CachedBlock::Use::Arena),
        frame_(executable_.make_frame()) {
    executable_.lay_out(*frame_, arena_.data());
    for (size_t part = 0; part < state.size(); ++part) write(part, std::exchange(state[part], {}));
  }

  void step(std::span<const Tensor> inputs, Profile* profile) override {
    executable_.run(*frame_, inputs, profile);
    // A part that is held as a tensor may be one of the caller's inputs.
    for (const Operand& part : executable_.schedule().state) {
      if (part.held && !frame_->tensors[part.buffer].is_exclusive())
        frame_->hold(part.buffer, frame_->take(part).clone());
    }
  }

  Tensor read(size_t part) override {
    const Operand& place = executable_.schedule().state.at(part);
    return place.held ? frame_->take(place).clone() : frame_->take(place);
  }

  void write(size_t part, const Tensor& value) override {
    const Operand& place = executable_.schedule().state.at(part);
    if (ir::type_of(value) != *place.type)
      throw std::logic_error("a part of the state cannot change its type");
    if (place.held) return frame_->hold(place.buffer, value.clone());
    std::copy_n(value.bytes(), value.byte_size(), frame_->bytes(place));
  }

 private:
  Executable executable_;
  CachedBlock arena_;
  std::unique_ptr<Frame> frame_;
};

class Device final : public runtime::Device {
 public:
  explicit Device(int threads) : context_(*this, threads) {}

  std::unique_ptr<runtime::Plan> compile(ir::GraphPtr graph) override {
    return std::make_unique<Plan>(context_, std::move(graph));
  }

  std::unique_ptr<runtime::Iteration> iterate(ir::GraphPtr graph, std::vector<Tensor> state) override {
    return std::make_unique<Iteration>(context_, std::move(graph), std::move(state));
  }

 private:
  Context context_;
};

}  // namespace

std::shared_ptr<runtime::Device> make_device(int threads) { return std::make_shared<Device>(threads); }

}  // namespace thaw::cpu
