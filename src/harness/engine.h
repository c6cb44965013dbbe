#pragma once

// Thaw or one of its peers, in a process of its own. So all are measured alike, and a crash or a hang costs
// one row of a report.

#include <memory>
#include <string>
#include <vector>

#include "harness/case.h"
#include "harness/process.h"

namespace thaw::harness {

inline constexpr const char* kThaw = "thaw";
inline constexpr const char* kTensorFlow = "tensorflow";
inline constexpr const char* kOnnxRuntime = "onnxruntime";

// The hidden command of the `thaw` program that calls serve_thaw().
inline constexpr const char* kServeCommand = "serve-harness";

std::vector<std::string> peer_names();

// $XDG_CACHE_HOME/thaw, or ~/.cache/thaw.
std::string default_cache();

// Makes the Python environment in `cache` that engines fall back on, with the packages that `peers` need.
void install_peers(const std::vector<std::string>& peers, const std::string& python,
                   const std::string& cache);

struct EngineOptions {
  std::string thaw = "/proc/self/exe";
  std::string python;  // By default python3, or else the cached environment's.
  std::string cache = default_cache();
  int opset = 15;  // Of tf2onnx's export, which ONNX Runtime runs.
  int cores = 0;
  double timeout_seconds = 600;
  bool verbose = false;
};

struct Job {
  ModelSource model;
  NamedTensors feeds;
  std::vector<std::string> outputs;  // By default the model's.
  bool fixed_shapes = false;         // A converter may take the feeds' shapes for granted.
};

// Every method throws what the engine says, or that it is missing, has crashed or has hung.
class Engine {
 public:
  struct Loaded {
    std::string version;
    double seconds = 0;
    double process_start = 0;  // On the monotonic clock.
    std::string onnx_file;     // The export, for ONNX Runtime.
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

  // Thaw and TensorFlow can compute other outputs than the job's.
  Result run(const std::vector<std::string>& outputs = {});

  // The seconds that each call took, of at least one and for about `seconds` in all.
  std::vector<double> time(double seconds);

  // TensorFlow only: the tensors on the way to the outputs, but for those inside loops and branches.
  std::vector<std::string> intermediates();

  // TensorFlow only: the job's graph as a binary GraphDef, with its functions inlined and its variables
  // frozen.
  std::string freeze();

  // Until the next request.
  void pause() const {
    if (process_) process_->pause();
  }

  int64_t peak_memory_bytes() const { return process_->peak_memory_bytes(); }

 private:
  void start(const std::string& role);
  Message call(const Message& request);

  std::string name_;
  EngineOptions options_;
  std::unique_ptr<Process> process_;
  decltype(DeviceOptions::report) report_;  // The job's.
  std::string version_;
  double process_start_ = 0;
};

// The loop of Thaw's own process. Returns when the harness has gone.
void serve_thaw();

}  // namespace thaw::harness
