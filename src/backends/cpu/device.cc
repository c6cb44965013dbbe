#include "backends/cpu/device.h"

#include <chrono>

#include "backends/cpu/compiler.h"
#include "base/memory.h"

namespace thaw::cpu {
namespace {

class Plan final : public runtime::Plan {
 public:
  Plan(Context& context, ir::GraphPtr graph)
      : context_(context), graph_(std::move(graph)), schedule_(compile(context, *graph_)) {
    for (size_t i = 0; i < schedule_.buffers.size(); ++i) {
      if (schedule_.buffers[i].held && !schedule_.buffers[i].constant) temporaries_.push_back(i);
    }
  }

  std::vector<Tensor> run(std::span<const Tensor> arguments, Profile* profile) const override {
    const FlushSubnormals flush;
    const size_t bytes = schedule_.arena_bytes + context_.team.size() * schedule_.scratch_bytes;
    const runtime::ArenaPool::Lease arena(context_.arenas, std::max(bytes, kAlignedBytes));
    std::unique_ptr<Frame> frame = take_frame();
    frame->addresses[Frame::kArena] = arena.data();
    frame->first_scratch = arena.data() + schedule_.arena_bytes;
    for (size_t i = 0; i < arguments.size(); ++i) frame->hold(schedule_.params[i], arguments[i]);

    profile ? execute_and_time(*frame, *profile) : execute(schedule_.steps, *frame);

    std::vector<Tensor> results;
    results.reserve(schedule_.results.size());
    for (const Operand& result : schedule_.results) results.push_back(frame->take(result));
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
    auto frame = std::make_unique<Frame>();
    frame->team = &context_.team;
    frame->scratch_bytes = schedule_.scratch_bytes;
    frame->addresses.resize(schedule_.buffers.size());
    frame->tensors.resize(schedule_.buffers.size());
    for (int i = 0; i < std::ssize(schedule_.buffers); ++i) {
      if (schedule_.buffers[i].constant) frame->hold(i, *schedule_.buffers[i].constant);
    }
    return frame;
  }

  void execute_and_time(Frame& frame, Profile& profile) const {
    const size_t first = profile.size();
    for (const auto& step : schedule_.steps) {
      const ir::Origin origin = step->node->origin ? *step->node->origin : ir::Origin{};
      profile.push_back({origin.name, origin.op, step->algorithm,
                         step->outputs.empty() ? "" : to_string(*step->outputs[0].type), step->flops});
    }
    const auto start = std::chrono::steady_clock::now();
    double now = 0;
    for (size_t i = 0; i < schedule_.steps.size(); ++i) {
      schedule_.steps[i]->execute(frame);
      StepProfile& entry = profile[first + i];
      entry.start_seconds = now;
      now = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      entry.seconds = now - entry.start_seconds;
    }
  }

  Context& context_;
  ir::GraphPtr graph_;
  Schedule schedule_;
  std::vector<size_t> temporaries_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Frame>> idle_frames_;
};

class Device final : public runtime::Device {
 public:
  explicit Device(int threads) : context_(*this, threads) {}

  std::unique_ptr<runtime::Plan> compile(ir::GraphPtr graph) override {
    return std::make_unique<Plan>(context_, std::move(graph));
  }

 private:
  Context context_;
};

}  // namespace

std::shared_ptr<runtime::Device> make_device(int threads) { return std::make_shared<Device>(threads); }

}  // namespace thaw::cpu
