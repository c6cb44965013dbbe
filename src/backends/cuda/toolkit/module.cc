// The entry point of libthaw_cuda.so.

#include "backends/cuda/module.h"

#include "backends/cuda/device.h"
#include "backends/cuda/gpu.h"
#include "base/error.h"

namespace {

std::string describe(int ordinal) {
  const thaw::cuda::Gpu gpu = thaw::cuda::find_gpu(ordinal);
  return fmt::format("{}, {} GiB, {}", gpu.name, gpu.memory_bytes >> 30, gpu.software);
}

}  // namespace

extern "C" THAW_PUBLIC const thaw::cuda::Module thaw_cuda_module = {THAW_VERSION, thaw::cuda::count_gpus,
                                                                    describe, thaw::cuda::open_gpu};
