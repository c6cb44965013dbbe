// backends/cuda/gpu.h on the CPU, so that the planner and the kernels are tested where there is no GPU. The
// host's compiler builds each kernel, and a block's threads take turns from one barrier to the next. It
// shows nothing about speed or about races within a kernel.

#include "cuda/emulator/emulator.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstring>
#include <functional>
#include <mutex>
#include <numeric>

#include "backends/cuda/gpu.h"
#include "backends/cuda/headers.h"
#include "base/convert.h"
#include "base/error.h"
#include "base/shape.h"
#include "cuda/emulator/thread.h"
#include "cuda/scratch.h"

namespace thaw::cuda {

struct Kernel {
  void (*run)(const EmulatedThread*, const void*);
};

namespace {

using Work = std::vector<std::function<void()>>;

constexpr size_t kMemoryBytes = size_t{1} << 30, kPage = 4096, kStackBytes = 1 << 16;

std::mutex running;
thread_local Work* t_recording = nullptr;
thread_local int t_open_scopes = 0;

void expect_scope() {
  if (t_open_scopes == 0) throw Error(Error::Kind::Device, "the thread has chosen no GPU");
}

// Filled with NaNs, and followed by a page that faults.
Memory allocate_guarded(size_t bytes, size_t alignment) {
  expect_scope();
  if (bytes > kMemoryBytes) throw Error(Error::Kind::Device, "the GPU has no memory left");
  const size_t usable = round_up(bytes, kPage);
  auto* pages = static_cast<std::byte*>(
      mmap(nullptr, usable + kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::memset(pages, 0xff, usable);
  mprotect(pages + usable, kPage, PROT_NONE);
  return {pages + usable - round_up(bytes, alignment), [=](std::byte*) { munmap(pages, usable + kPage); }};
}

float from_half_bits(uint16_t bits) {
  static const Tensor all = [] {
    Tensor halves(DType::F16, {1 << 16});
    std::iota(reinterpret_cast<uint16_t*>(halves.bytes()),
              reinterpret_cast<uint16_t*>(halves.bytes()) + halves.size(), 0);
    return convert(halves, DType::F32);
  }();
  return all.data<float>()[bits];
}

EmulatedThread thread;
ucontext_t scheduler;
std::vector<ucontext_t> fibres;
std::function<void()> body;
size_t unfinished;

void run_block(int threads) {
  static std::vector<char> stacks(1024 * kStackBytes);
  fibres.resize(unfinished = threads);
  for (int i = 0; i < threads; ++i) {
    getcontext(&fibres[i]);
    fibres[i].uc_stack = {&stacks[i * kStackBytes], 0, kStackBytes};
    fibres[i].uc_link = &scheduler;
    makecontext(&fibres[i], [] { body(), --unfinished; }, 0);
  }
  while (unfinished == threads) {
    for (thread.number = 0; thread.number < threads; ++thread.number)
      swapcontext(&scheduler, &fibres[thread.number]);
  }
  if (unfinished > 0) throw Error(Error::Kind::Device, "some threads of a block missed a barrier");
}

void run_grid(const Kernel& kernel, const Grid& grid, const void* arguments) {
  const Memory shared = allocate_guarded(grid.shared_bytes, 16);
  thread = {.blocks = static_cast<unsigned>(grid.blocks),
            .shared = shared.get(),
            .barrier = [] { swapcontext(&fibres[thread.number], &scheduler); },
            .to_half_bits =
                [](float x) {
                  return *reinterpret_cast<const uint16_t*>(convert(Tensor::scalar(x), DType::F16).bytes());
                },
            .from_half_bits = from_half_bits};
  body = [&] { kernel.run(&thread, arguments); };
  for (thread.block = 0; thread.block < thread.blocks; ++thread.block) {
    if (grid.shared_bytes > 0) run_block(grid.threads);
    for (thread.number = 0; grid.shared_bytes == 0 && thread.number < grid.threads; ++thread.number) body();
  }
}

}  // namespace

void perform(std::function<void()> work) {
  expect_scope();
  if (t_recording) return t_recording->push_back(std::move(work));
  const std::lock_guard lock(running);
  work();
}

int count_gpus() { return 1; }
Gpu find_gpu(int ordinal) { return {ordinal, "emulator", "", 90, 12, kMemoryBytes, 227 << 10}; }
GpuScope::GpuScope(int) { ++t_open_scopes; }
GpuScope::~GpuScope() { --t_open_scopes; }

Memory allocate_on_gpu(size_t bytes) { return allocate_guarded(bytes, kAlignment); }
Memory allocate_pinned(size_t bytes) { return allocate_guarded(bytes, kAlignment); }

std::string compile_kernel(const std::string& source, int) {
  const test::Scratch folder;
  for (const Header& header : kernel_headers()) {
    if (header.name != std::string("hardware.cuh")) folder.write(header.name, header.text);
  }
  const std::string command = fmt::format(
      "'{}' -std=c++17 -w -shared -fPIC -nostdlib -fvisibility-inlines-hidden -fno-exceptions "
      "-ffp-contract=off -fwrapv "
      "-fsanitize=alignment -fsanitize-undefined-trap-on-error -I '{}' '{}' -o '{}'",
      THAW_COMPILER, THAW_EMULATOR_FOLDER, folder.write("kernel.cc", source), folder.path("kernel.so"));
  if (std::system(command.c_str()) != 0)
    throw Error(Error::Kind::Device, "this does not compile:\n" + source);
  return folder.read("kernel.so");
}

std::shared_ptr<const Kernel> load_kernel(const Gpu&, const std::string& machine_code) {
  const test::Scratch folder;
  void* library = dlopen(folder.write("kernel.so", machine_code).c_str(), RTLD_NOW);
  if (!library) throw Error(Error::Kind::Device, dlerror());
  return std::make_shared<Kernel>(reinterpret_cast<decltype(Kernel::run)>(dlsym(library, "thaw_kernel")));
}

Event::Event() = default;
void Event::wait() const {}
double Event::seconds_since(const Event&) const { return 1; }

Stream::Stream() = default;
void Stream::mark(const Event&) const {}
void Stream::follow(const Event&) const {}
void Stream::finish() const {}
void Stream::copy(void* to, const void* from, size_t bytes) const {
  perform([=] { std::memcpy(to, from, bytes); });
}
void Stream::fill(void* to, uint8_t byte, size_t bytes) const {
  perform([=] { std::memset(to, byte, bytes); });
}

void Stream::launch(const Kernel& kernel, const Grid& grid, std::span<const uint64_t> arguments, bool) const {
  perform([kernel, grid, words = std::vector(arguments.begin(), arguments.end())] {
    run_grid(kernel, grid, words.data());
  });
}

// Items run as late as they may, so that a missing dependency shows.
Replay::Replay(const Stream&, std::span<const std::vector<int>> predecessors,
               FunctionRef<void(int)> enqueue) {
  const auto work = std::make_shared<Work>();
  std::vector<bool> is_done(predecessors.size());
  const std::function<void(int)> record = [&](int item) {
    if (is_done[item]) return;
    is_done[item] = true;
    for (int earlier : predecessors[item]) record(earlier);
    enqueue(item);
  };
  t_recording = work.get();
  for (int item = static_cast<int>(predecessors.size()); item-- > 0;) record(item);
  t_recording = nullptr;
  handle_ = work;
}

void Replay::start(const Stream&) const {
  for (const auto& work : *static_cast<Work*>(handle_.get())) perform(work);
}

}  // namespace thaw::cuda
