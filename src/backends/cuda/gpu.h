#pragma once

// All that the back end asks of CUDA. toolkit/ implements it, and so does the tests' emulator. Functions act
// on the GPU of the thread's innermost GpuScope, and throw Error::Kind::Device.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"

namespace thaw::cuda {

struct Gpu {
  int ordinal = 0;
  std::string name;
  std::string software;  // The versions of the libraries.
  int architecture = 0;  // 90 for compute capability 9.0.
  int multiprocessors = 0;
  size_t memory_bytes = 0;
  size_t shared_bytes = 0;  // The most that a block can have.
};

int count_gpus();
Gpu find_gpu(int ordinal);

// Makes a GPU the thread's own, and then gives the thread back as it was: the caller may use CUDA too.
class GpuScope {
 public:
  explicit GpuScope(int ordinal);
  ~GpuScope();
  GpuScope(const GpuScope&) = delete;
  GpuScope& operator=(const GpuScope&) = delete;

 private:
  void* callers_context_ = nullptr;
};

// Aligned to this, and never null.
inline constexpr size_t kAlignment = 256;
using Memory = std::shared_ptr<std::byte>;
Memory allocate_on_gpu(size_t bytes);
Memory allocate_pinned(size_t bytes);  // On the host, where the GPU can copy from without the CPU.

// Machine code for a source that includes files of kernels/. Needs no driver, and is thread-safe.
std::string compile_kernel(const std::string& source, int architecture);

struct Kernel;
std::shared_ptr<const Kernel> load_kernel(const Gpu& gpu, const std::string& machine_code);

struct Grid {
  int64_t blocks = 1;
  int threads = 256;
  size_t shared_bytes = 0;
};

class Event {
 public:
  Event();

  void wait() const;
  double seconds_since(const Event& start) const;

 private:
  friend class Stream;
  std::shared_ptr<void> handle_;
};

// Work that happens in order. Only finish() waits for it.
class Stream {
 public:
  Stream();

  void copy(void* to, const void* from, size_t bytes) const;
  void fill(void* to, uint8_t byte, size_t bytes) const;

  // With `overlaps`, the kernel may start before the kernels that it follows have ended.
  void launch(const Kernel& kernel, const Grid& grid, std::span<const uint64_t> arguments,
              bool overlaps) const;

  void mark(const Event& event) const;
  void follow(const Event& event) const;
  void finish() const;

  void* handle() const { return handle_.get(); }

 private:
  std::shared_ptr<void> handle_;
};

// A CUDA graph: work that is recorded once, and then started with one call.
class Replay {
 public:
  Replay() = default;

  // Item i is what enqueue(i) puts on the stream. It follows only the earlier items in predecessors[i].
  Replay(const Stream& stream, std::span<const std::vector<int>> predecessors,
         FunctionRef<void(int)> enqueue);

  void start(const Stream& stream) const;

 private:
  std::shared_ptr<void> handle_;
};

}  // namespace thaw::cuda
