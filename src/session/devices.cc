#include "session/devices.h"

#include <charconv>
#include <cstdio>

#include "backends/cpu/device.h"
#include "backends/cuda/module.h"
#include "backends/fpga/device.h"
#include "base/error.h"
#include "base/module.h"
#include "base/processor.h"
#include "runtime/fallback.h"
#include "thaw/devices.h"

namespace thaw {
namespace {

constexpr std::string_view kPrecisions[] = {"fp32", "tf32", "fp16", "bf16", "int8"};

const cuda::Module& cuda_module() {
  const ModuleEntry entry = load_module(cuda::kModuleFile, cuda::kModuleSymbol);
  const auto* module = static_cast<const cuda::Module*>(entry.address);
  if (module && std::string_view(module->version) == THAW_VERSION) return *module;
  if (module) {
    throw Error(Error::Kind::Device,
                fmt::format("{} belongs to Thaw {}, not {}\nbuild or install the two together",
                            cuda::kModuleFile, module->version, THAW_VERSION));
  }
  throw Error(
      Error::Kind::Device,
      entry.is_installed
          ? fmt::format("the CUDA module cannot be loaded: {}\nit needs NVIDIA's driver, cuDNN, cuBLAS "
                        "and NVRTC",
                        entry.failure)
          : fmt::format("the CUDA module is not built: {}\nsee docs/cuda.md", entry.failure));
}

// 0 for "cuda", and N for "cuda:N".
std::optional<int> gpu_named(std::string_view name) {
  if (name == "cuda") return 0;
  if (!name.starts_with("cuda:")) return std::nullopt;
  int gpu = -1;
  const char* end = name.data() + name.size();
  const bool is_number = std::from_chars(name.data() + name.find(':') + 1, end, gpu).ptr == end && gpu >= 0;
  return is_number ? std::optional(gpu) : std::nullopt;
}

// The cause, without the next step.
DeviceInfo unusable(std::string name, const Error& error) {
  const std::string_view text = error.what();
  return {std::move(name), false, std::string(text.substr(0, text.find('\n')))};
}

void list_gpus(std::vector<DeviceInfo>& devices) {
  try {
    const cuda::Module& module = cuda_module();
    const int count = module.count_gpus();
    if (count == 0) devices.push_back({"cuda", false, "there is no NVIDIA GPU"});
    for (int gpu = 0; gpu < count; ++gpu)
      devices.push_back({gpu == 0 ? "cuda" : fmt::format("cuda:{}", gpu), true, module.describe(gpu)});
  } catch (const Error& error) {
    devices.push_back(unusable("cuda", error));
  }
}

DeviceInfo ask_board(const std::string& address) {
  try {
    fpga::expect_answer(address);
    return {"fpga", true, fmt::format("the board {} answers", address)};
  } catch (const Error& error) {
    return unusable("fpga", error);
  }
}

void report_on_standard_error(const std::string& text) { fmt::print(stderr, "thaw: {}\n", text); }

}  // namespace

std::vector<DeviceInfo> list_devices(const std::vector<std::string>& boards) {
  const int threads = available_threads();
  std::vector<DeviceInfo> devices = {
      {"cpu", true, fmt::format("{} {}", threads, threads == 1 ? "thread" : "threads")},
      {"reference", true, "the plain interpreter, for checking the others"}};
  list_gpus(devices);
  if (boards.empty()) devices.push_back({"fpga", false, "no board is named with --board HOST:PORT"});
  for (const std::string& address : boards) devices.push_back(ask_board(address));
  return devices;
}

Precision parse_precision(std::string_view name) {
  const auto* found = std::ranges::find(kPrecisions, name);
  if (found == std::end(kPrecisions))
    fail("there is no precision {}\nuse fp32, bf16 or int8, or on a GPU tf32 or fp16", quote(name));
  return static_cast<Precision>(found - kPrecisions);
}

std::string_view name_of(Precision precision) { return kPrecisions[static_cast<int>(precision)]; }

std::shared_ptr<runtime::Device> session::make_device(const DeviceOptions& options) {
  const std::string& name = options.name;
  const std::optional<int> gpu = gpu_named(name);
  if (!gpu && name != "cpu" && name != "fpga" && name != "reference")
    fail("there is no device {}\nsee `thaw devices`", quote(name));
  if (options.threads < 0) fail("the number of threads cannot be {}", options.threads);
  const Precision precision = options.precision;
  if (!gpu && (precision == Precision::TensorFloat32 || precision == Precision::Float16))
    fail("only a GPU computes in {}\nadd --device cuda, or leave --precision out", name_of(precision));
  if (name != "cpu" && (precision == Precision::BFloat16 || precision == Precision::Int8))
    fail("only the CPU computes in {}\nleave --device or --precision out", name_of(precision));
  if (name != "fpga" && !options.boards.empty())
    fail("the device {} has no use for boards\nadd --device fpga, or leave --board out", name);

  if (name == "reference") return runtime::make_reference_device();
  std::shared_ptr<runtime::Device> cpu =
      cpu::make_device(options.threads, gpu ? Precision::Float32 : precision);
  if (name == "cpu") return cpu;
  DeviceOptions reporting = options;
  if (!reporting.report) reporting.report = report_on_standard_error;
  return runtime::with_fallback(
      gpu ? cuda_module().open(*gpu, options.precision) : fpga::make_device(reporting), std::move(cpu),
      reporting);
}

}  // namespace thaw
