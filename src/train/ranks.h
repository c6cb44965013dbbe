#pragma once

// The processes of a training run under MPI.

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <type_traits>

struct ThawMpi;

namespace thaw::train {

// The threads that a rank can keep busy, given how many ranks may run on each processor that it may, and its
// part of the container's quota.
int fair_share(std::span<const int> ranks_by_processor, std::optional<double> quota);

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

  // Every rank gets the leader's items.
  template <class T>
    requires std::is_trivially_copyable_v<T>
  void broadcast(std::span<T> items) const {
    broadcast_bytes(std::as_writable_bytes(items));
  }

  // The same for a vector or a string, which takes the leader's length.
  template <class Sequence>
  void adopt_leaders(Sequence& items) const {
    size_t size = items.size();
    broadcast(std::span(&size, 1));
    items.resize(size);
    broadcast(std::span(items));
  }

  // Throws on the ranks whose `value` is not the leader's.
  void expect_same(const std::string& what, const std::string& value) const;

  void leave() const;

  // Ends every rank, since the others would wait for this one for ever.
  [[noreturn]] void abort(int status) const;

 private:
  void broadcast_bytes(std::span<std::byte> bytes) const;

  const ThawMpi* mpi_ = nullptr;
  int fair_threads_ = 1;
};

}  // namespace thaw::train
