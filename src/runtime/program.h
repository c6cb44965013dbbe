#pragma once

// A graph with unknown sizes, and its plans for the argument shapes that it has met.

#include <list>
#include <map>
#include <mutex>

#include "ir/trace.h"
#include "runtime/device.h"

namespace thaw::runtime {

// Thread-safe. Each plan is compiled once, and only the calls that need it wait for that.
class Program {
 public:
  // The device must outlive the program.
  Program(ir::GraphPtr graph, Device& device, const ir::Folding& folding)
      : graph_(std::move(graph)), device_(device), folding_(folding) {}
  ~Program();

  const ir::Graph& graph() const { return *graph_; }

  // The arguments must have the dtypes and ranks of the graph's parameters.
  std::vector<Tensor> run(std::span<const Tensor> arguments, Profile* profile = nullptr) const;

 private:
  struct Slot;
  using Slots = std::list<std::shared_ptr<Slot>>;

  // Lets a call look up its arguments without copying their shapes.
  struct ByShapes {
    using is_transparent = void;
    template <class A, class B>
    bool operator()(const A& a, const B& b) const;
  };

  std::shared_ptr<const Plan> plan_for(std::span<const Tensor> arguments) const;
  void compile(Slot& slot) const;
  void charge(Slot& slot, size_t bytes, Slots& evicted) const;

  ir::GraphPtr graph_;
  Device& device_;
  ir::Folding folding_;

  mutable std::mutex mutex_;
  mutable Slots slots_;  // The most recently used first.
  mutable std::map<std::span<const ir::Type>, Slots::iterator, ByShapes> index_;
  mutable size_t bytes_ = 0;
};

}  // namespace thaw::runtime
