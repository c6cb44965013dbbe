#pragma once

#include <cstddef>
#include <span>

struct ThawMpi;

namespace thaw::train {

// The processes that train together. All of them must make the same calls in the same order.
class Ranks {
 public:
  // This process alone.
  Ranks() = default;

  // Those that an MPI launcher started, if one started this process. Once in a process's life.
  static Ranks join();

  int rank() const;
  int size() const;
  bool leads() const { return rank() == 0; }

  // How many threads a rank should use, so that those on one machine do not fight over its cores.
  int fair_threads() const;

  // Every rank gets the sums of all ranks' values.
  void sum(std::span<float> values) const;

  // Every rank gets the leader's bytes.
  void broadcast(std::span<std::byte> bytes) const;

  void leave() const;

  // Ends every rank, since the others would wait for this one for ever.
  [[noreturn]] void abort(int status) const;

 private:
  const ThawMpi* mpi_ = nullptr;
};

}  // namespace thaw::train
