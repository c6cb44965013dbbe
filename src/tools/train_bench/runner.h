#pragma once

// Thaw or a peer, training a net in a process of its own. All start from Thaw's initial weights and are given
// the examples in Thaw's order, so that only their dropout masks and their rounding differ.

#include <span>
#include <string>

#include "tools/engines/launch.h"
#include "train/dataset/dataset.h"
#include "train/net.h"
#include "train/options.h"
#include "train/results.h"

namespace thaw::train_bench {

struct Task {
  train::Net net;
  train::Dataset data;
  train::TrainOptions options;
};

// What every runner is told first. It is made once, since it holds the initial weights.
tools::Message load_request(const Task& task);

enum class Part : uint8_t { Validation, Test };

// Every method throws what the engine says, or that it is missing, has crashed or has hung. Between calls the
// process is stopped, so that its spinning threads take no core from another's.
class Runner {
 public:
  Runner(const std::string& name, const tools::EngineOptions& options, const tools::Message& load,
         const DeviceOptions& device);

  const std::string& version() const { return launched_.version; }

  // Takes `steps` steps, all of one epoch, whose batches are `order`. Returns the seconds that they took.
  double train(int64_t steps, std::span<const int32_t> order);

  // On the first `count` examples, without dropout.
  train::Score evaluate(Part part, int64_t count);

  int64_t peak_memory_bytes() const { return launched_.process->peak_memory_bytes(); }

 private:
  tools::Message call(const tools::Message& request);

  tools::Launched launched_;
};

// The loop of Thaw's own process. engines/peers/training.py answers the same requests for the peers.
void serve_training();

}  // namespace thaw::train_bench
