#include "runtime/fallback.h"

#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "reference/interpreter.h"
#include "runtime/partition.h"
#include "runtime/program.h"

namespace thaw::runtime {
namespace {

std::string op_of(const ir::Node& node) {
  return node.origin ? node.origin->op : std::string(name_of(node.kind()));
}

// A line for each reason: `Relu, BiasAdd (at "conv1/Relu" and 11 more): it runs only convolutions`.
std::string summarize(std::span<const Refusal> refusals) {
  constexpr size_t kMostReasons = 5, kMostOps = 4;
  struct Line {
    const Refusal* first;
    std::vector<std::string> ops;
    int count = 0;
  };
  std::vector<Line> lines;
  int others = 0;
  for (const Refusal& refusal : refusals) {
    auto line = std::ranges::find(lines, refusal.reason, [](const Line& old) { return old.first->reason; });
    if (line == lines.end() && lines.size() == kMostReasons) {
      ++others;
      continue;
    }
    if (line == lines.end()) line = lines.insert(line, {&refusal});
    if (const std::string op = op_of(*refusal.node); std::ranges::count(line->ops, op) == 0)
      line->ops.push_back(op);
    ++line->count;
  }
  std::string text;
  for (const Line& line : lines) {
    for (size_t i = 0; i < std::min(line.ops.size(), kMostOps); ++i) text += (i ? ", " : "\n") + line.ops[i];
    if (line.ops.size() > kMostOps) text += ", ...";
    if (const auto& origin = line.first->node->origin) {
      text += fmt::format(" (at {}{})", quote(origin->name),
                          line.count > 1 ? fmt::format(" and {} more", line.count - 1) : "");
    }
    text += ": " + line.first->reason;
  }
  return others > 0 ? text + fmt::format("\nand {} more, for other reasons", others) : text;
}

// Where the pieces of the graph that this thread is running leave their profiles, by their number. A Host op
// has no other way to hand one over.
thread_local std::map<int, Profile>* t_piece_profiles = nullptr;

// Runs a partitioned graph, and in its profile replaces each piece by the piece's own steps.
void run_with_pieces(const std::string& label, Profile* profile, FunctionRef<void(Profile*)> run) {
  std::map<int, Profile> pieces;
  struct Restore {
    std::map<int, Profile>* previous;
    ~Restore() { t_piece_profiles = previous; }
  } const restore{std::exchange(t_piece_profiles, profile ? &pieces : nullptr)};
  if (!profile) return run(nullptr);

  Profile steps;
  run(&steps);
  int number = 0;
  for (StepProfile& step : steps) {
    if (step.op != label) {
      profile->push_back(std::move(step));
      continue;
    }
    // The rest of the piece's time goes to what its steps do not show, such as transfers.
    double rest = step.seconds;
    for (StepProfile& inner : pieces[number++]) {
      inner.start_seconds = step.start_seconds;
      step.start_seconds += inner.seconds;
      rest -= inner.seconds;
      profile->push_back(std::move(inner));
    }
    profile->push_back(
        {step.name, label, "hand-over", step.result, 0, step.start_seconds, std::max(rest, 0.0)});
  }
}

// A piece in a loop shows each step once, with the time of all its runs. Other shapes may take other steps.
void accumulate(Profile& total, Profile run) {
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

template <class Runnable>
PieceRunner runner_of(std::shared_ptr<Runnable> runnable, int number) {
  return [runnable, number](std::span<const Tensor> arguments) {
    Profile steps;
    std::vector<Tensor> results = runnable->run(arguments, t_piece_profiles ? &steps : nullptr);
    if (t_piece_profiles) accumulate((*t_piece_profiles)[number], std::move(steps));
    return results;
  };
}

class SplitPlan final : public Plan {
 public:
  SplitPlan(std::unique_ptr<Plan> rest, const std::string& label) : rest_(std::move(rest)), label_(label) {}

  std::vector<Tensor> run(std::span<const Tensor> arguments, Profile* profile) const override {
    std::vector<Tensor> results;
    run_with_pieces(label_, profile, [&](Profile* steps) { results = rest_->run(arguments, steps); });
    return results;
  }

 private:
  std::unique_ptr<Plan> rest_;
  const std::string& label_;
};

class SplitIteration final : public Iteration {
 public:
  SplitIteration(std::unique_ptr<Iteration> rest, const std::string& label)
      : rest_(std::move(rest)), label_(label) {}

  void step(std::span<const Tensor> inputs, Profile* profile) override {
    run_with_pieces(label_, profile, [&](Profile* steps) { rest_->step(inputs, steps); });
  }
  Tensor read(size_t part) override { return rest_->read(part); }
  void write(size_t part, const Tensor& value) override { rest_->write(part, value); }

 private:
  std::unique_ptr<Iteration> rest_;
  const std::string& label_;
};

class FallbackDevice final : public Device {
 public:
  FallbackDevice(std::shared_ptr<Accelerator> accelerator, std::shared_ptr<Device> cpu, DeviceOptions options)
      : accelerator_(std::move(accelerator)),
        cpu_(std::move(cpu)),
        options_(std::move(options)),
        label_("on " + options_.name) {}

  std::unique_ptr<Plan> compile(ir::GraphPtr graph) override {
    if (goes_whole(*graph)) return accelerator_->compile(std::move(graph));
    return std::make_unique<SplitPlan>(cpu_->compile(split(*graph)), label_);
  }

  std::unique_ptr<Iteration> iterate(ir::GraphPtr graph, std::vector<Tensor> state) override {
    if (goes_whole(*graph)) return accelerator_->iterate(std::move(graph), std::move(state));
    return std::make_unique<SplitIteration>(cpu_->iterate(split(*graph), std::move(state)), label_);
  }

 private:
  // Throws instead of saying no, if the device is strict.
  bool goes_whole(const ir::Graph& graph) const {
    std::vector<Refusal> refusals;
    for (const auto& node : graph.nodes) {
      if (std::string reason = objection(*accelerator_, *node); !reason.empty())
        refusals.push_back({node.get(), std::move(reason)});
    }
    if (options_.strict && !refusals.empty()) {
      unsupported("{} cannot run all of the model{}\nwithout --strict-device, the CPU runs these",
                  options_.name, summarize(refusals));
    }
    // Text that is only passed through is no node's operand, so it has met no objection.
    const auto is_numeric = [](ir::Value x) { return x.type().is_static() && is_plain(x.dtype()); };
    return refusals.empty() && std::ranges::all_of(graph.params, is_numeric) &&
           std::ranges::all_of(graph.results, is_numeric);
  }

  ir::GraphPtr split(const ir::Graph& graph) {
    int count = 0;
    Partition parts = partition(graph, *accelerator_, label_, [&](const Piece& piece) {
      return piece.is_static
                 ? runner_of<Plan>(accelerator_->compile(piece.graph), count++)
                 : runner_of(std::make_shared<Program>(piece.graph, *this, reference::folding()), count++);
    });
    report(std::move(parts.refusals));
    return std::move(parts.graph);
  }

  // A node is named once, however many plans hold it.
  void report(std::vector<Refusal> refusals) {
    const std::lock_guard lock(mutex_);
    std::erase_if(refusals, [&](const Refusal& refusal) {
      const ir::Node& node = *refusal.node;
      return !reported_.insert(node.origin ? node.origin->name : op_of(node)).second;
    });
    if (refusals.empty()) return;
    const std::string text = fmt::format("{} leaves {} {} to the CPU{}", options_.name, refusals.size(),
                                         refusals.size() == 1 ? "node" : "nodes", summarize(refusals));
    if (options_.report) options_.report(text);
  }

  std::shared_ptr<Accelerator> accelerator_;
  std::shared_ptr<Device> cpu_;
  DeviceOptions options_;
  std::string label_;
  std::mutex mutex_;
  std::set<std::string> reported_;
};

}  // namespace

std::shared_ptr<Device> with_fallback(std::shared_ptr<Accelerator> accelerator, std::shared_ptr<Device> cpu,
                                      DeviceOptions options) {
  return std::make_shared<FallbackDevice>(std::move(accelerator), std::move(cpu), std::move(options));
}

}  // namespace thaw::runtime
