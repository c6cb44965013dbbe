#include "runtime/fallback.h"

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

template <class Runnable>
Offload offload_to(std::shared_ptr<Runnable> runnable) {
  return {[runnable](std::span<const Tensor> arguments, Profile* profile) {
    return runnable->run(arguments, profile);
  }};
}

class FallbackDevice final : public Device {
 public:
  FallbackDevice(std::shared_ptr<Accelerator> accelerator, std::shared_ptr<Device> cpu, DeviceOptions options)
      : accelerator_(std::move(accelerator)),
        cpu_(std::move(cpu)),
        options_(std::move(options)),
        label_("on " + options_.name) {}

  std::unique_ptr<Plan> compile(ir::GraphPtr graph) override {
    if (goes_whole(*graph)) return accelerator_->compile(std::move(graph));
    return cpu_->compile(split(*graph));
  }

  std::unique_ptr<StatefulPlan> compile_stateful(ir::GraphPtr graph, std::vector<Tensor> state) override {
    if (goes_whole(*graph)) return accelerator_->compile_stateful(std::move(graph), std::move(state));
    return cpu_->compile_stateful(split(*graph), std::move(state));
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
    Partition parts = partition(graph, *accelerator_, label_, [&](const Piece& piece) {
      return piece.is_static
                 ? offload_to<Plan>(accelerator_->compile(piece.graph))
                 : offload_to(std::make_shared<Program>(piece.graph, *this, reference::folding()));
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
