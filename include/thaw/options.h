#pragma once

// The settings of a load and of a run.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "thaw/profile.h"

namespace thaw {

// When to give up, with Error::Kind::Stopped. By default never.
struct StopCondition {
  double timeout_seconds = 0;
  std::function<bool()> cancelled;  // Asked on the calling thread, every few milliseconds of a long call.
};

// The arithmetic of convolutions and matrix products. The second and third are a GPU's, and the rest the
// CPU's.
enum class Precision { Float32, TensorFloat32, Float16, BFloat16, Int8 };

struct DeviceOptions {
  std::string name = "cpu";  // Or "cuda", "cuda:1", "fpga"; "reference" is the plain interpreter.
  int threads = 0;           // Of the CPU. By default as many as the process may use.
  Precision precision = Precision::Float32;
  std::vector<std::string> boards;  // Each FPGA's "HOST:PORT". No other address is ever contacted.

  // A node that the device cannot run goes to the CPU and is reported, by default on standard error.
  bool strict = false;  // Makes that an error.
  std::function<void(const std::string&)> report;
};

struct LoadOptions {
  std::string signature;                         // By default "serving_default", or else the evident one.
  std::optional<std::vector<std::string>> tags;  // By default the only tag set, or else {"serve"}.
  std::string checkpoint;                        // Weights for a graph that has none.
  DeviceOptions device;
  std::vector<std::string> op_libraries;   // Plug-ins with custom ops. They are code: load only trusted ones.
  std::vector<std::string> allowed_paths;  // Where the model may read, besides its own assets.
  StopCondition stop;                      // Loading runs the model's initialisers.
  bool fold_constants = true;              // Off, kernels also compute what depends on no input.
};

struct RunOptions {
  StopCondition stop;
  Profile* profile = nullptr;  // Receives the time of each step.
  std::string signature;       // By default the one that the model was loaded with.
};

}  // namespace thaw
