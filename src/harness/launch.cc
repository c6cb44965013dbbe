#include "harness/launch.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <utility>

#include "base/error.h"
#include "harness/embedded.h"
#include "harness/onnx_export.h"
#include "harness/text.h"
#include "thaw/devices.h"

namespace thaw::harness {
namespace {

constexpr std::string_view kSharedEnvironment = "peers";

struct Peer {
  const char* name;
  Work work;
  const char* packages;
  std::string_view environment = kSharedEnvironment;  // Its folder in the cache.
};

constexpr Peer kPeers[] = {
    {kTensorFlow, Work::Inference, "tensorflow"},
    {"xla", Work::Inference, "tensorflow"},
    {kOnnxRuntime, Work::Inference, "onnxruntime"},
    {kTf2Onnx, Work::Inference, "onnxruntime tf2onnx tensorflow"},
    {"openvino", Work::Inference, "openvino"},
    {"keras", Work::Training, "keras tensorflow"},
    {"keras-xla", Work::Training, "keras tensorflow"},
    // It imports the last three without declaring them.
    {"tensorlayer", Work::Training,
     "tensorlayer==2.2.5 tensorflow==2.22.1 tf_keras==2.22.0 numpy==2.4.6 scipy==1.17.1 scikit-image==0.26.0 "
     "matplotlib opencv-python-headless setuptools",
     "peers-tensorlayer"},
    // It needs names that TensorFlow 2.13 and Pillow 10 removed.
    {"tflearn", Work::Training, "tflearn==0.5.0 tensorflow==2.12.1 pillow==9.5.0", "peers-tflearn"},
    {"pytorch", Work::Training, "torch numpy", "peers-pytorch"},
    {"pytorch-compile", Work::Training, "torch numpy", "peers-pytorch"},
};

const Peer& peer_named(const std::string& name) {
  for (const Peer& peer : kPeers) {
    if (name == peer.name) return peer;
  }
  fail("there is no engine {}\nthe peers are {}, and for training {}", quote(name),
       join(peer_names(Work::Inference), ", "), join(peer_names(Work::Training), ", "));
}

std::string environment_of(const Peer& peer, const std::string& cache) {
  return fmt::format("{}/{}", cache, peer.environment);
}

// No one Python can hold every peer, so naming one rules out only the shared environment.
std::vector<std::vector<std::string>> commands_for(const std::string& name, const EngineOptions& options) {
  if (name == kThaw) return {{options.thaw, kServeCommand}};
  const Peer& peer = peer_named(name);
  std::vector<std::vector<std::string>> commands = {
      {options.python.empty() ? "python3" : options.python, kAttachmentPath, name}};
  const std::string cached = environment_of(peer, options.cache) + "/bin/python";
  if ((options.python.empty() || peer.environment != kSharedEnvironment) && access(cached.c_str(), X_OK) == 0)
    commands.push_back({cached, kAttachmentPath, name});
  return commands;
}

// An environment that is there, conda's too, is added to. A new one that fails is removed, so that another
// Python can be tried.
void install(const std::string& packages, const std::string& python, const std::string& folder) {
  std::vector<std::string> pip = {folder + "/bin/python", "-m", "pip", "install"};
  for (const std::string& package : split(packages, ' ')) pip.push_back(package);
  const bool is_new = !std::filesystem::exists(std::filesystem::symlink_status(folder));
  try {
    if (access(pip[0].c_str(), X_OK) != 0) run_command({python, "-m", "venv", folder});
    run_command(pip);
  } catch (const Error& error) {
    if (is_new) std::filesystem::remove_all(folder);
    fail("{}\nif the packages do not exist for this Python, name another with --python; 3.11 suits all",
         error.what());
  }
}

// In Thaw's own process. They go out with the next reply.
std::vector<std::string> unsent_reports;

}  // namespace

std::vector<std::string> peer_names(Work work) {
  std::vector<std::string> names;
  for (const Peer& peer : kPeers) {
    if (peer.work == work) names.emplace_back(peer.name);
  }
  return names;
}

void check_peer(const std::string& name, Work work) {
  if (peer_named(name).work == work) return;
  fail("{} is not a peer for {}\nthose are {}", quote(name),
       work == Work::Training ? "training" : "running models", join(peer_names(work), ", "));
}

std::string default_cache() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  return cache && *cache ? fmt::format("{}/thaw", cache) : fmt::format("{}/.cache/thaw", home ? home : ".");
}

void install_peers(const std::vector<std::string>& peers, const std::string& python,
                   const std::string& cache) {
  std::map<std::string, std::string> packages_by_folder;
  for (const std::string& name : peers) {
    const Peer& peer = peer_named(name);
    packages_by_folder[environment_of(peer, cache)] += fmt::format(" {}", peer.packages);
  }
  for (const auto& [folder, packages] : packages_by_folder)
    install(packages, python.empty() ? "python3" : python, folder);
}

Message Launched::call(const Message& request) const {
  Message reply = process->call(request);
  if (report && reply.fields.contains("reports")) {
    for (const std::string& text : reply.texts("reports")) report(text);
  }
  if (reply.kind != "ok") fail("{}", reply.fields.empty() ? "the process has ended" : reply.text("message"));
  return reply;
}

Launched launch(const std::string& name, const EngineOptions& options,
                const std::vector<std::string>& arguments) {
  std::string reason;
  for (std::vector<std::string>& command : commands_for(name, options)) {
    command.insert(command.end(), arguments.begin(), arguments.end());
    const double start = monotonic_seconds();
    auto process = std::make_unique<Process>(ProcessOptions{.command = command,
                                                            .attachment = peer_adapters(),
                                                            .cores = options.cores,
                                                            .timeout_seconds = options.timeout_seconds,
                                                            .show_output = options.verbose});
    const Message reply = process->call({.kind = "hello"});
    if (reply.kind == "ok") return {std::move(process), reply.text("version"), start};
    reason = fmt::format("{} {}", quote(command[0]),
                         reply.fields.empty() ? "cannot be run, or has no NumPy" : reply.text("message"));
  }
  fail("missing: {}\nname a Python that has it with --python, or run: thaw install-peers {}", reason, name);
}

void add_device(const DeviceOptions& device, Message& request) {
  request.fields["device"] = Tensor::scalar(device.name);
  request.fields["threads"] = Tensor::scalar<double>(device.threads);
  request.fields["precision"] = Tensor::scalar(std::string(name_of(device.precision)));
  request.fields["boards"] = Tensor::vector(device.boards);
  request.fields["strict"] = Tensor::scalar<double>(device.strict);
}

DeviceOptions device_in(const Message& request) {
  return {.name = request.text("device"),
          .threads = static_cast<int>(request.number("threads")),
          .precision = parse_precision(request.text("precision")),
          .boards = request.texts("boards"),
          .strict = request.number("strict") != 0,
          .report = [](const std::string& text) { unsent_reports.push_back(text); }};
}

void serve(FunctionRef<Message(const Message&)> answer) {
  try {
    for (;;) {
      const Message request = receive_message(kChannelDescriptor);
      Message reply = {"ok", {{"version", Tensor::scalar<std::string>(THAW_VERSION)}}};
      try {
        if (request.kind != "hello") reply = answer(request);
      } catch (const std::exception& error) {
        reply = {"error", {{"message", Tensor::scalar<std::string>(error.what())}}};
      }
      reply.fields["reports"] = Tensor::vector(std::exchange(unsent_reports, {}));
      send_message(kChannelDescriptor, reply);
    }
  } catch (const ChannelBroken&) {
    return;
  }
}

}  // namespace thaw::harness
