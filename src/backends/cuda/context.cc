#include "backends/cuda/context.h"

#include "backends/cuda/headers.h"
#include "base/error.h"
#include "base/processor.h"

namespace thaw::cuda {
namespace {

constexpr int kMostCopiers = 8;

std::string edition_of(const Gpu& gpu) {
  std::string edition =
      fmt::format("{} {} {} {}", gpu.name, gpu.architecture, gpu.multiprocessors, gpu.software);
  for (const Header& header : kernel_headers()) edition += header.text;
  return edition;
}

std::string identity_of(const Tensor& tensor) {
  return fmt::format(" {:x}+{}", word_of(tensor.bytes()), tensor.byte_size());
}

}  // namespace

Context::Context(Gpu its_gpu, Precision its_precision)
    : gpu(std::move(its_gpu)),
      precision(its_precision),
      copiers(std::min(available_threads(), kMostCopiers)),
      disk_(edition_of(gpu)) {}

void Context::load_kernels(std::span<Launch* const> launches, bool is_chosen) {
  struct Missing {
    const std::string* source;
    std::string code;
    bool is_saved;
    std::exception_ptr error;
  };
  std::erase_if(kernels_, [](const auto& entry) { return entry.second.kernel.expired(); });
  std::vector<Missing> missing;
  for (const Launch* launch : launches) {
    if (!launch->source.empty() && kernels_.try_emplace(launch->source).second)
      missing.push_back({&launch->source});
  }
  runtime::ThreadBudget(0).parallel_for(std::ssize(missing), [&](int64_t task, int) {
    Missing& own = missing[task];
    try {
      const std::optional<std::string> saved = disk_.find(*own.source);
      own.is_saved = saved.has_value();
      own.code = saved ? *saved : compile_kernel(*own.source, gpu.architecture);
    } catch (...) {
      own.error = std::current_exception();
    }
  });

  std::vector<std::shared_ptr<const Kernel>> loaded;
  for (const Missing& own : missing) {
    if (own.error) std::rethrow_exception(own.error);
    kernels_[*own.source] = {loaded.emplace_back(load_kernel(gpu, own.code)), own.is_saved ? "" : own.code};
  }
  for (Launch* launch : launches) {
    if (launch->source.empty()) continue;
    Compiled& compiled = kernels_.at(launch->source);
    launch->kernel = compiled.kernel.lock();
    // Another thread may just have dropped the last plan that used it.
    if (!launch->kernel) return load_kernels(launches, is_chosen);
    if (is_chosen && !compiled.unsaved_code.empty())
      disk_.store(launch->source, std::exchange(compiled.unsaved_code, ""));
  }
}

Memory Context::resident(const std::string& key, std::vector<Tensor> sources, size_t bytes,
                         FunctionRef<void(std::byte*)> fill) {
  if (Memory memory = residents_[key].lock()) return memory;
  if (residents_.size() % 1024 == 0)
    std::erase_if(residents_, [](const auto& entry) { return entry.second.expired(); });
  // The sources are kept too, or their addresses could come to mean other tensors.
  const auto owners =
      std::make_shared<std::pair<Memory, std::vector<Tensor>>>(allocate_on_gpu(bytes), std::move(sources));
  Memory memory(owners, owners->first.get());
  fill(memory.get());
  stream.finish();
  residents_[key] = memory;
  return memory;
}

Memory Context::upload(const Tensor& constant) {
  return resident(identity_of(constant), {constant}, constant.byte_size(),
                  [&](std::byte* to) { stream.copy(to, constant.bytes(), constant.byte_size()); });
}

Memory Context::prepare(const Launch& setup, size_t bytes) {
  std::string key = setup.source;
  std::vector<Tensor> sources;
  for (const Argument& argument : setup.arguments) {
    if (argument.constant()) key += identity_of(sources.emplace_back(*argument.constant()));
  }
  std::vector<Memory> uploads;
  return resident(key, sources, bytes, [&](std::byte* result) {
    std::vector<uint64_t> words;
    for (const Argument& argument : setup.arguments)
      words.push_back(
          word_of(argument.constant() ? uploads.emplace_back(upload(*argument.constant())).get() : result));
    setup.enqueue(stream, words, false);
  });
}

std::optional<std::string> Context::find_choice(const std::string& problem) const {
  const auto known = choices_.find(problem);
  return known != choices_.end() ? known->second : disk_.find(problem);
}

void Context::store_choice(const std::string& problem, const std::string& name) {
  choices_[problem] = name;
  disk_.store(problem, name);
}

}  // namespace thaw::cuda
