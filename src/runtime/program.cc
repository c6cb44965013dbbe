#include "runtime/program.h"

#include <atomic>

#include "base/stop.h"
#include "passes/passes.h"
#include "runtime/thread_pool.h"

namespace thaw::runtime {
namespace {

// Plans share their weights and arenas, so this holds some dozens of a large model's and thousands of a small
// one's. The latest few are kept whatever they take: enough for the batch sizes of a server.
constexpr size_t kBudgetBytes = size_t{32} << 20;
constexpr size_t kAlwaysKept = 16;

// For all programs together. Each keeps to it by dropping plans of its own.
constexpr size_t kProcessBudgetBytes = 4 * kBudgetBytes;
std::atomic<size_t> process_bytes = 0;

// With its step, on average.
constexpr size_t kNodeBytes = 1024;

const Shape& shape_of(const ir::Type& type) { return type.shape; }
const Shape& shape_of(const Tensor& tensor) { return tensor.shape(); }

// What a plan of it would hold alone. A constant that was folded for these shapes may also be packed.
size_t own_bytes(const ir::Graph& graph) {
  size_t bytes = graph.nodes.size() * kNodeBytes;
  for (const auto& node : graph.nodes) {
    if (const auto* constant = node->op.get_if<ir::Const>(); constant && constant->value.is_exclusive())
      bytes += 2 * constant->value.byte_size();
    for (const ir::GraphPtr& region : node->regions) bytes += own_bytes(*region);
  }
  return bytes;
}

}  // namespace

struct Program::Slot {
  std::vector<ir::Type> types;
  std::timed_mutex compiling;
  std::unique_ptr<const Plan> plan;  // Set under both locks, so either will do to read it.
  size_t bytes = 0;
  bool is_evicted = false;
};

template <class A, class B>
bool Program::ByShapes::operator()(const A& a, const B& b) const {
  const auto shape = [](const auto& item) -> const Shape& { return shape_of(item); };
  return std::ranges::lexicographical_compare(a, b, {}, shape, shape);
}

Program::~Program() { process_bytes -= bytes_; }

std::vector<Tensor> Program::run(std::span<const Tensor> arguments, Profile* profile) const {
  return plan_for(arguments)->run(arguments, profile);
}

std::shared_ptr<const Plan> Program::plan_for(std::span<const Tensor> arguments) const {
  Slots evicted;
  std::unique_lock lock(mutex_);
  if (const auto known = index_.find(arguments); known != index_.end()) {
    slots_.splice(slots_.begin(), slots_, known->second);
  } else {
    Slot& fresh = *slots_.emplace_front(std::make_shared<Slot>());
    for (const Tensor& argument : arguments) fresh.types.push_back(ir::type_of(argument));
    index_.emplace(fresh.types, slots_.begin());
    // It stays empty if these shapes are refused.
    charge(fresh, kNodeBytes, evicted);
  }
  std::shared_ptr<Slot> slot = slots_.front();
  if (!slot->plan) {
    lock.unlock();
    compile(*slot);
  }
  const Plan* const plan = slot->plan.get();
  return {std::move(slot), plan};
}

void Program::compile(Slot& slot) const {
  const auto compiling = lock_stoppably(slot.compiling);
  if (slot.plan) return;
  const BusyThread busy;
  ir::GraphPtr graph = passes::specialize(*graph_, slot.types, folding_);
  const size_t graph_bytes = own_bytes(*graph);
  std::unique_ptr<const Plan> plan = device_.compile(std::move(graph));

  Slots evicted;
  const std::lock_guard lock(mutex_);
  slot.plan = std::move(plan);
  if (!slot.is_evicted) charge(slot, graph_bytes + slot.plan->device_bytes(), evicted);
}

// The caller destroys the evicted plans once it has let go of the lock.
void Program::charge(Slot& slot, size_t bytes, Slots& evicted) const {
  slot.bytes += bytes;
  bytes_ += bytes;
  process_bytes += bytes;
  while ((bytes_ > kBudgetBytes || process_bytes > kProcessBudgetBytes) && slots_.size() > kAlwaysKept) {
    evicted.splice(evicted.begin(), slots_, std::prev(slots_.end()));
    Slot& oldest = *evicted.front();
    oldest.is_evicted = true;
    index_.erase(oldest.types);
    bytes_ -= oldest.bytes;
    process_bytes -= oldest.bytes;
  }
}

}  // namespace thaw::runtime
