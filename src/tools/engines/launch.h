#pragma once

// How an engine's process is started, and both ends of a call to it.

#include <memory>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "tools/engines/peer_environments.h"
#include "tools/engines/process.h"

namespace thaw::tools {

inline constexpr const char* kThaw = "thaw";

// The hidden command of the `thaw` program that makes it an engine's process.
inline constexpr const char* kServeCommand = "serve-engine";

struct EngineOptions {
  std::string thaw = "/proc/self/exe";
  std::string python;  // By default the next, or else the cached environment's.
  std::string usual_python = "python3";
  std::string cache = default_cache();
  int opset = 0;  // Of the exports that ONNX Runtime runs; as in onnx::Options.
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

// The other end, in Thaw's own process. Returns when the tool has gone.
void serve(FunctionRef<Message(const Message&)> answer);

}  // namespace thaw::tools
