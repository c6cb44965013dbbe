#pragma once

#include <list>
#include <mutex>

#include "ir/trace.h"
#include "runtime/device.h"

namespace thaw::runtime {

// A graph with unknown sizes, and the plans for the argument shapes that it has met most recently.
class Program {
 public:
  // The device must outlive the program.
  Program(ir::GraphPtr graph, Device& device, ir::Folding folding)
      : graph_(std::move(graph)), device_(device), folding_(folding) {}

  const ir::Graph& graph() const { return *graph_; }

  // The arguments must have the dtypes and ranks of the graph's parameters. Thread-safe.
  std::vector<Tensor> run(std::span<const Tensor> arguments, Profile* profile = nullptr) const;

 private:
  struct Entry {
    std::vector<ir::Type> types;
    std::shared_ptr<const Plan> plan;
  };

  std::shared_ptr<const Plan> plan_for(std::span<const Tensor> arguments) const;

  ir::GraphPtr graph_;
  Device& device_;
  ir::Folding folding_;
  mutable std::mutex mutex_;
  mutable std::list<Entry> plans_;  // The most recently used first.
};

}  // namespace thaw::runtime
