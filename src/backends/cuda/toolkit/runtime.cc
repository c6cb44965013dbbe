// gpu.h on CUDA's runtime, which finds the driver only when it is first called.

#include <cublasLt.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <nvrtc.h>

#include <mutex>

#include "backends/cuda/gpu.h"
#include "backends/cuda/headers.h"
#include "base/error.h"

namespace thaw::cuda {
namespace {

constexpr int kOldestArchitecture = 75;  // That this toolkit compiles for.

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next library to look would take it for its own.
  const bool lacks_driver = status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary;
  throw Error(Error::Kind::Device,
              lacks_driver
                  ? fmt::format("there is no NVIDIA driver for CUDA {}\ninstall one, or use --device cpu",
                                CUDART_VERSION / 1000)
              : status == cudaErrorMemoryAllocation
                  ? "the GPU has no memory left\ntry a smaller batch, or stop other programs that use it"
                  : fmt::format("the GPU failed: {}", cudaGetErrorString(status)));
}

// Freeing memory waits for the whole GPU, which must not happen while a stream is being recorded.
std::recursive_mutex& recording_mutex() {
  static auto& mutex = *new std::recursive_mutex;
  return mutex;
}

// Any thread may drop the last reference, whichever GPU it is on.
template <class Handle, class Release>
std::shared_ptr<Handle> owned(Handle* handle, Release release) {
  int ordinal = 0;
  cudaGetDevice(&ordinal);
  return {
      handle, [=](Handle* own) {
        const std::lock_guard lock(recording_mutex());
        try {
          const GpuScope scope(ordinal);
          release(own);
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a GPU that has failed holds nothing more.
        }
      }};
}

// One of the driver's own, which the module does not link.
template <class Function>
Function* driver_function(const char* name) {
  void* address = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &address, CUDART_VERSION, cudaEnableDefault));
  return reinterpret_cast<Function*>(address);
}

int attribute(cudaDeviceAttr which, int ordinal) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, ordinal));
  return value;
}

cudaStream_t handle_of(const Stream& stream) { return static_cast<cudaStream_t>(stream.handle()); }

}  // namespace

struct Kernel {
  std::shared_ptr<CUlib_st> library;
  cudaKernel_t function;
  bool can_overlap;
};

int count_gpus() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaErrorNoDevice) check(status);
  return count;
}

Gpu find_gpu(int ordinal) {
  if (const int count = count_gpus(); ordinal < 0 || ordinal >= count) {
    throw Error(Error::Kind::Device,
                count == 0
                    ? "there is no NVIDIA GPU\nuse --device cpu"
                    : fmt::format("there is no GPU {}: they are numbered from 0 to {}", ordinal, count - 1));
  }
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, ordinal));
  const int architecture = 10 * properties.major + properties.minor;
  if (architecture < kOldestArchitecture) {
    throw Error(Error::Kind::Device,
                fmt::format("{} is too old: it has compute capability {}.{}, and 7.5 is needed",
                            properties.name, properties.major, properties.minor));
  }
  int major = 0, minor = 0;
  nvrtcVersion(&major, &minor);
  const auto dotted = [](size_t version) {
    return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  };
  return {ordinal,
          properties.name,
          fmt::format("CUDA {}.{}, cuDNN {}, cuBLAS {}", major, minor, dotted(cudnnGetVersion()),
                      dotted(cublasLtGetVersion())),
          architecture,
          properties.multiProcessorCount,
          properties.totalGlobalMem,
          static_cast<size_t>(attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, ordinal))};
}

// The context is put back, and not the ordinal: for a thread that had none, that would start GPU 0.
GpuScope::GpuScope(int ordinal) {
  static auto* const get_context = driver_function<CUresult(void**)>("cuCtxGetCurrent");
  get_context(&callers_context_);
  check(cudaSetDevice(ordinal));
}

GpuScope::~GpuScope() {
  static auto* const set_context = driver_function<CUresult(void*)>("cuCtxSetCurrent");
  set_context(callers_context_);
}

Memory allocate_on_gpu(size_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, std::max<size_t>(bytes, 1));
  if (size_t free = 0, total = 0;
      status == cudaErrorMemoryAllocation && cudaMemGetInfo(&free, &total) == cudaSuccess) {
    cudaGetLastError();
    throw Error(Error::Kind::Device,
                fmt::format("the GPU has no memory left for {} MiB more: {} of its {} MiB are free\n"
                            "try a smaller batch, or stop other programs that use it",
                            (bytes >> 20) + 1, free >> 20, total >> 20));
  }
  check(status);
  return owned(static_cast<std::byte*>(memory), cudaFree);
}

Memory allocate_pinned(size_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMallocHost(&memory, std::max<size_t>(bytes, 1));
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw Error(
        Error::Kind::Device,
        fmt::format("there is no memory left to pass {} bytes to the GPU\ntry a smaller batch", bytes));
  }
  check(status);
  return owned(static_cast<std::byte*>(memory), cudaFreeHost);
}

std::string compile_kernel(const std::string& source, int architecture) {
  std::vector<const char*> names, texts;
  for (const Header& header : kernel_headers()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  nvrtcProgram program = nullptr;
  nvrtcResult status = nvrtcCreateProgram(&program, source.c_str(), "kernel.cu",
                                          static_cast<int>(names.size()), texts.data(), names.data());
  const std::shared_ptr<nvrtcProgram> owner(&program, nvrtcDestroyProgram);
  // Contraction is off, as on the CPU; the kernels ask for FMA by name.
  const std::string target = fmt::format("--gpu-architecture=sm_{}", architecture);
  const char* options[] = {target.c_str(), "--std=c++17", "--fmad=false",
                           "--device-as-default-execution-space", "--disable-warnings"};
  if (status == NVRTC_SUCCESS) status = nvrtcCompileProgram(program, std::size(options), options);

  size_t size = 0;
  (status == NVRTC_SUCCESS ? nvrtcGetCUBINSize : nvrtcGetProgramLogSize)(program, &size);
  std::string output(size, '\0');
  (status == NVRTC_SUCCESS ? nvrtcGetCUBIN : nvrtcGetProgramLog)(program, output.data());
  if (status == NVRTC_SUCCESS) return output;
  throw Error(Error::Kind::Device, fmt::format("a kernel cannot be compiled for the GPU: {}\n{}{}",
                                               nvrtcGetErrorString(status), output.c_str(), source));
}

std::shared_ptr<const Kernel> load_kernel(const Gpu& gpu, const std::string& machine_code) {
  cudaLibrary_t library = nullptr;
  check(cudaLibraryLoadData(&library, machine_code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  Kernel kernel{owned(library, cudaLibraryUnload), nullptr, gpu.architecture >= 90};
  check(cudaLibraryGetKernel(&kernel.function, library, "thaw_kernel"));
  check(cudaKernelSetAttributeForDevice(kernel.function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                        static_cast<int>(gpu.shared_bytes), gpu.ordinal));
  return std::make_shared<Kernel>(std::move(kernel));
}

Event::Event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event));
  handle_ = owned(event, cudaEventDestroy);
}

void Event::wait() const { check(cudaEventSynchronize(static_cast<cudaEvent_t>(handle_.get()))); }

double Event::seconds_since(const Event& start) const {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, static_cast<cudaEvent_t>(start.handle_.get()),
                             static_cast<cudaEvent_t>(handle_.get())));
  return milliseconds / 1000;
}

Stream::Stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  handle_ = owned(stream, [](cudaStream_t own) {
    cudaStreamSynchronize(own);
    cudaStreamDestroy(own);
  });
}

void Stream::copy(void* to, const void* from, size_t bytes) const {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, handle_of(*this)));
}

void Stream::fill(void* to, uint8_t byte, size_t bytes) const {
  check(cudaMemsetAsync(to, byte, bytes, handle_of(*this)));
}

void Stream::launch(const Kernel& kernel, const Grid& grid, std::span<const uint64_t> arguments,
                    bool overlaps) const {
  cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{dim3(grid.blocks),
                                  dim3(grid.threads),
                                  grid.shared_bytes,
                                  handle_of(*this),
                                  &early,
                                  overlaps && kernel.can_overlap};
  void* structure = const_cast<uint64_t*>(arguments.data());
  check(cudaLaunchKernelExC(&config, kernel.function, &structure));
}

void Stream::mark(const Event& event) const {
  check(cudaEventRecord(static_cast<cudaEvent_t>(event.handle_.get()), handle_of(*this)));
}

void Stream::follow(const Event& event) const {
  check(cudaStreamWaitEvent(handle_of(*this), static_cast<cudaEvent_t>(event.handle_.get())));
}

void Stream::finish() const { check(cudaStreamSynchronize(handle_of(*this))); }

Replay::Replay(const Stream& stream, std::span<const std::vector<int>> predecessors,
               FunctionRef<void(int)> enqueue) {
  const std::lock_guard lock(recording_mutex());
  const cudaStream_t recorder = handle_of(stream);
  std::vector<std::vector<cudaGraphNode_t>> ends;  // The last nodes of each item.
  std::vector<int> open;                           // The items that nothing follows yet.
  const auto wait_for = [&](const std::vector<int>& items) {
    std::vector<cudaGraphNode_t> nodes;
    for (int item : items) nodes.insert(nodes.end(), ends[item].begin(), ends[item].end());
    check(cudaStreamUpdateCaptureDependencies(recorder, nodes.data(), nullptr, nodes.size(),
                                              cudaStreamSetCaptureDependencies));
  };
  cudaGraph_t graph = nullptr;
  const std::shared_ptr<cudaGraph_t> owner(
      &graph, [](cudaGraph_t* own) { *own ? cudaGraphDestroy(*own) : cudaSuccess; });
  check(cudaStreamBeginCapture(recorder, cudaStreamCaptureModeRelaxed));
  try {
    for (int item = 0; item < predecessors.size(); ++item) {
      wait_for(predecessors[item]);
      enqueue(item);
      cudaStreamCaptureStatus status{};
      const cudaGraphNode_t* nodes = nullptr;
      const cudaGraphEdgeData* edges = nullptr;
      size_t count = 0;
      check(cudaStreamGetCaptureInfo(recorder, &status, nullptr, nullptr, &nodes, &edges, &count));
      ends.emplace_back(nodes, nodes + count);
      for (int earlier : predecessors[item]) std::erase(open, earlier);
      open.push_back(item);
    }
    wait_for(open);
  } catch (...) {
    cudaStreamEndCapture(recorder, &graph);
    throw;
  }
  check(cudaStreamEndCapture(recorder, &graph));
  cudaGraphExec_t instance = nullptr;
  check(cudaGraphInstantiate(&instance, graph));
  handle_ = owned(instance, cudaGraphExecDestroy);
}

void Replay::start(const Stream& stream) const {
  check(cudaGraphLaunch(static_cast<cudaGraphExec_t>(handle_.get()), handle_of(stream)));
}

}  // namespace thaw::cuda
