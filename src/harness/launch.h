#pragma once

// Where each peer's Python is, and how an engine's process is started.

#include <memory>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "harness/process.h"

namespace thaw::harness {

inline constexpr const char* kThaw = "thaw";
inline constexpr const char* kTensorFlow = "tensorflow";
inline constexpr const char* kOnnxRuntime = "onnxruntime";

// The hidden command of the `thaw` program that makes it an engine's process.
inline constexpr const char* kServeCommand = "serve-harness";

enum class Work : uint8_t { Inference, Training };

std::vector<std::string> peer_names(Work work);

// Throws unless there is such a peer for this work.
void check_peer(const std::string& name, Work work);

// $XDG_CACHE_HOME/thaw, or ~/.cache/thaw.
std::string default_cache();

// Makes the Python environments in `cache` that engines fall back on, with the packages that `peers` need.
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

struct Launched {
  // Throws what the engine says, or that it has crashed or hung.
  Message call(const Message& request) const;

  std::unique_ptr<Process> process;
  std::string version;
  double start = 0;                        // On the monotonic clock.
  decltype(DeviceOptions::report) report;  // Is told what the device in Thaw's process reports.
};

// Thaw or a peer, once it has imported its library. Throws, saying how to install it, if it is missing.
Launched launch(const std::string& name, const EngineOptions& options,
                const std::vector<std::string>& arguments = {});

// Puts the options into a request, and takes them out again inside serve().
void add_device(const DeviceOptions& device, Message& request);
DeviceOptions device_in(const Message& request);

// The other end, in Thaw's own process. Returns when the harness has gone.
void serve(FunctionRef<Message(const Message&)> answer);

}  // namespace thaw::harness
