#pragma once

// Thaw or one of its peers, in a process of its own. So all are measured alike, and a crash or a hang costs
// one row of a report.

#include <string>
#include <vector>

#include "tools/engines/case.h"
#include "tools/engines/launch.h"

namespace thaw::tools {

struct Job {
  ModelSource model;
  NamedTensors feeds;
  std::vector<std::string> outputs;  // By default the model's.
  bool fixed_shapes = false;         // A converter may take the feeds' shapes for granted.
  bool is_onnx = false;              // For ONNX Runtime: the model is an export already.
};

class TemporaryExport;

// Every method throws what the engine says, or that it is missing, has crashed or has hung.
class Engine {
 public:
  struct Loaded {
    std::string version;
    double seconds = 0;
    double process_start = 0;  // On the monotonic clock.
  };
  struct Result {
    NamedTensors outputs;
    double seconds = 0;
    double finish = 0;  // On the monotonic clock.
  };

  Engine(std::string name, EngineOptions options);

  const std::string& name() const { return name_; }

  // Replaces the job. The process starts now if there is none.
  Loaded load(const Job& job);

  // The file that ONNX Runtime has loaded. Other engines have none.
  bool has_export() const { return !onnx_file_.empty(); }
  void keep_export(const std::string& destination) const;

  // Thaw and the oracles can compute other outputs than the job's.
  Result run(const std::vector<std::string>& outputs = {});

  // The seconds that each call took, of at least one and for about `seconds` in all.
  std::vector<double> time(double seconds);

  // An oracle only: the tensors on the way to the outputs, but for those inside loops and branches.
  std::vector<std::string> intermediates();

  // TensorFlow only: the job's graph as a binary GraphDef, with calls inlined and variables frozen.
  std::string freeze();

  // Until the next request.
  void pause() const {
    if (launched_.process) launched_.process->pause();
  }

  int64_t peak_memory_bytes() const { return launched_.process->peak_memory_bytes(); }

 private:
  Message call(const Message& request) const { return launched_.call(request); }

  std::string name_;
  EngineOptions options_;
  Launched launched_;
  std::string onnx_file_;
  std::shared_ptr<const TemporaryExport> export_;  // That file, if it is Thaw's own.
};

// The loop of Thaw's own process. Returns when the tool has gone.
void serve_thaw();

}  // namespace thaw::tools
