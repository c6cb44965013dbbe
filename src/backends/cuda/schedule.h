#pragma once

// A graph as launches over three blocks of memory: the inputs, the outputs, and an arena for the rest.

#include "backends/cuda/context.h"
#include "thaw/profile.h"

namespace thaw::cuda {

enum Block : uint8_t { kInputs, kOutputs, kArena, kAbsolute };

struct Address {
  Block block = kAbsolute;
  uint64_t offset = 0;  // Or an address, or a number.
};

struct Command {
  Launch launch;
  std::vector<Address> addresses;
  int step;
};

struct Schedule {
  ir::GraphPtr graph;
  std::vector<Command> commands;
  std::vector<std::vector<int>> predecessors;  // For each command, the earlier ones that it must wait for.
  Profile steps;
  std::vector<Memory> constants;
  bool can_fail = false;

  size_t block_bytes[3] = {};
  std::vector<size_t> input_offsets;
  std::vector<size_t> output_offsets;  // After the Fault.
};

// The first `state_count` parameters are read from the outputs, where the results replace them.
Schedule make_schedule(Context& context, const ir::Graph& graph, size_t state_count);

// A schedule at particular addresses.
class Execution {
 public:
  Execution(const Schedule& schedule, const Stream& stream, std::array<std::byte*, 3> blocks);

  // With a profile, runs the commands one after another, and waits for them.
  void start(Profile* profile) const;

 private:
  void enqueue(int command, bool overlaps) const;

  const Schedule& schedule_;
  const Stream& stream_;
  std::array<std::byte*, 3> blocks_;
  Replay replay_;
};

}  // namespace thaw::cuda
