#include "session/program_cache.h"

#include <utility>

#include "backends/cpu/device.h"
#include "base/stop.h"
#include "ir/build.h"
#include "passes/passes.h"
#include "reference/interpreter.h"
#include "runtime/thread_pool.h"

namespace thaw::session {
namespace {

// Each may hold its own copy of the weights that were folded or packed for it.
constexpr size_t kMaxEntries = 24;

// With every feed a constant, lowering computes the model. Its layers then deserve the CPU's kernels.
ir::Folding with_kernels(const ir::Folding& plain, int threads) {
  const auto evaluate = [plain, threads](const ir::Node& node, std::span<const Tensor> inputs) {
    if (!is_heavy(node.kind())) return plain.evaluate(node, inputs);
    const ir::GraphPtr graph = ir::trace({}, {}, [&](const ir::Values&) {
      ir::Values operands;
      for (const Tensor& input : inputs) operands.push_back(ir::constant(input));
      return ir::replay(node, operands);
    });
    return std::optional(cpu::make_device(threads)->compile(graph)->run({}, nullptr));
  };
  return {evaluate, plain.keep_nodes};
}

}  // namespace

bool Compiled::serves(const Call& call) const {
  return entry_point == &call.entry_point && fetches == call.fetches && assumptions.hold_for(call.feeds);
}

std::optional<Specialization> Compiled::level_to_retry(const Error& error) const {
  if (writes_state || assumptions.level() == Specialization::Everything) return {};
  // A wrong guess at a feed's size may show as any fault in the sizes that follow from it.
  if (assumptions.guesses() && error.kind() != Error::Kind::Device) return Specialization::Shapes;
  if (error.kind() == Error::Kind::NeedsStatic) return Specialization::Everything;
  return {};
}

ProgramCache::ProgramCache(const frontend::Frontend& frontend, runtime::Device& device,
                           const LoadOptions& options)
    : frontend_(frontend),
      device_(device),
      folding_(reference::folding(!options.fold_constants)),
      folding_of_everything_(
          options.device.name == "reference" ? folding_ : with_kernels(folding_, options.device.threads)) {}

std::shared_ptr<const Compiled> ProgramCache::get(const Call& call, Specialization least) {
  const auto is_usable = [&](const Compiled& entry) {
    return entry.program && entry.assumptions.level() >= least;
  };
  if (auto found = find(call, is_usable)) return found;
  const auto turn = lock_stoppably(lowering_mutex_);
  if (auto found = find(call, is_usable)) return found;

  const runtime::BusyThread busy;
  Assumptions assumptions(call.entry_point, call.feeds, call.shapes);
  while (assumptions.level() < least) assumptions.raise(call.feeds);
  for (;;) {
    auto compiled =
        find(call, [&](const Compiled& entry) { return entry.assumptions.level() == assumptions.level(); });
    if (!compiled) keep(compiled = compile(call, assumptions));
    if (compiled->program) return compiled;
    do {
      if (assumptions.level() >= compiled->needs->most) throw Error(compiled->needs->otherwise);
    } while (!assumptions.raise(call.feeds));
  }
}

std::shared_ptr<const Compiled> ProgramCache::find(const Call& call,
                                                   FunctionRef<bool(const Compiled&)> test) {
  const std::lock_guard lock(mutex_);
  auto best = entries_.end();
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    const bool is_better =
        best == entries_.end() || (*entry)->assumptions.level() > (*best)->assumptions.level();
    if (is_better && test(**entry) && (*entry)->serves(call)) best = entry;
  }
  if (best == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, best);
  return *best;
}

frontend::Lowering ProgramCache::lower(frontend::EntryPoint& entry_point, const frontend::Request& request) {
  const auto turn = lock_stoppably(lowering_mutex_);
  return lower_in_turn(entry_point, request);
}

frontend::Lowering ProgramCache::lower_in_turn(frontend::EntryPoint& entry_point,
                                               const frontend::Request& request) {
  // Even a lowering that fails may have found a writer of some variable.
  struct Afterwards {
    ~Afterwards() { cache.drop_outdated(); }
    ProgramCache& cache;
  } const afterwards{*this};
  return entry_point.lower(request);
}

std::shared_ptr<const Compiled> ProgramCache::compile(const Call& call, const Assumptions& assumptions) {
  const bool is_everything = assumptions.level() == Specialization::Everything;
  const frontend::Lowering lowering = lower_in_turn(
      call.entry_point, {assumptions.distinct_feeds(), call.fetches,
                         is_everything ? folding_of_everything_ : folding_, assumptions.guesses()});

  auto compiled = std::make_shared<Compiled>(Compiled{&call.entry_point, call.fetches, assumptions});
  if (const auto* needs = std::get_if<frontend::Needs>(&lowering)) {
    compiled->needs = *needs;
  } else if (const auto& [graph, has_value, writes_state] = std::get<frontend::Lowered>(lowering);
             writes_state && assumptions.guesses()) {
    compiled->needs = {Specialization::Shapes,
                       {Error::Kind::NeedsStatic, "a call that changes the model cannot start again"}};
  } else {
    compiled->program =
        std::make_unique<runtime::Program>(passes::simplify(*graph, folding_), device_, folding_);
    compiled->has_value = has_value;
    compiled->writes_state = writes_state;
  }
  return compiled;
}

void ProgramCache::keep(std::shared_ptr<const Compiled> compiled) {
  Entries evicted;  // Destroyed once the lock is free.
  const std::lock_guard lock(mutex_);
  // A program for one exact input is unlikely to serve again, and must not crowd out the others.
  const auto exact = std::ranges::find(entries_, Specialization::Everything,
                                       [](const auto& entry) { return entry->assumptions.level(); });
  if (exact != entries_.end()) evicted.splice(evicted.end(), entries_, exact);
  entries_.push_front(std::move(compiled));
  if (entries_.size() > kMaxEntries) evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
}

void ProgramCache::drop_outdated() {
  if (std::exchange(generation_, frontend_.generation()) == frontend_.generation()) return;
  Entries outdated;
  const std::lock_guard lock(mutex_);
  entries_.swap(outdated);
}

}  // namespace thaw::session
