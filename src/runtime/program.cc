#include "runtime/program.h"

#include "passes/passes.h"

namespace thaw::runtime {
namespace {

// Enough for the batch sizes of a server. Plans share their weights and arenas, so each is small.
constexpr size_t kMaxPlans = 16;

}  // namespace

std::vector<Tensor> Program::run(std::span<const Tensor> arguments, Profile* profile) const {
  return plan_for(arguments)->run(arguments, profile);
}

std::shared_ptr<const Plan> Program::plan_for(std::span<const Tensor> arguments) const {
  const std::lock_guard lock(mutex_);
  const auto cached = std::ranges::find_if(plans_, [&](const Entry& entry) {
    return std::ranges::equal(entry.types, arguments, {}, &ir::Type::shape, &Tensor::shape);
  });
  if (cached != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, cached);
    return plans_.front().plan;
  }

  Entry entry;
  for (const Tensor& argument : arguments) entry.types.push_back(ir::type_of(argument));
  entry.plan = device_.compile(passes::specialize(*graph_, entry.types, folding_));
  plans_.push_front(std::move(entry));
  if (plans_.size() > kMaxPlans) plans_.pop_back();
  return plans_.front().plan;
}

}  // namespace thaw::runtime
