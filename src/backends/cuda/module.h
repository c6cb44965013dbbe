#pragma once

// What the CUDA module offers. It is loaded on demand, so that Thaw starts where there is no driver, and it
// comes from the same build as its user, so C++ types may cross.

#include "runtime/device.h"
#include "thaw/options.h"

namespace thaw::cuda {

// The functions throw Error::Kind::Device if there is no driver, or no such GPU.
struct Module {
  const char* version;  // Thaw's own.
  int (*count_gpus)();
  std::string (*describe)(int gpu);  // "NVIDIA H100 80GB HBM3, 79 GiB, cuDNN 9.13".
  std::shared_ptr<runtime::Accelerator> (*open)(int gpu, Precision precision);
};

inline constexpr const char* kModuleFile = "libthaw_cuda.so";
inline constexpr const char* kModuleSymbol = "thaw_cuda_module";  // An extern "C" const Module.

}  // namespace thaw::cuda
