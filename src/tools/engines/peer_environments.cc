#include "tools/engines/peer_environments.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "tools/engines/process.h"

namespace thaw::tools {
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
    {kOnnxRuntime, Work::Inference, "onnxruntime onnx"},
    {kTf2Onnx, Work::Inference, "onnxruntime tf2onnx tensorflow"},
    {"openvino", Work::Inference, "openvino"},
    {"keras", Work::Inference, "keras tensorflow tf_keras"},
    {"litert", Work::Inference, "ai-edge-litert"},
    {"xnnpack", Work::Inference, "ai-edge-litert"},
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

// The engines that define a format's right answers, as frontend::Files names them.
constexpr std::pair<std::string_view, std::string_view> kOracles[] = {
    {kTensorFlow, "TensorFlow"},
    {"keras", "Keras"},
    {"litert", "LiteRT"},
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

}  // namespace

std::vector<std::string> peer_names(Work work) {
  std::vector<std::string> names;
  for (const Peer& peer : kPeers) {
    if (peer.work == work) names.emplace_back(peer.name);
  }
  return names;
}

void check_peer(const std::string& name, Work work) {
  // A name may stand in the table once for each kind of work.
  if (std::ranges::count(peer_names(work), name) > 0) return;
  fail("{} is not a peer for {}\nthose are {}", quote(peer_named(name).name),
       work == Work::Training ? "training" : "running models", join(peer_names(work), ", "));
}

std::string_view title_of_oracle(const std::string& name) {
  for (const auto& [oracle, title] : kOracles) {
    if (oracle == name) return title;
  }
  return "";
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

// No one Python can hold every peer, so naming one rules out only the shared environment.
std::vector<std::string> pythons_for(const std::string& name, const std::string& python,
                                     const std::string& usual_python, const std::string& cache) {
  const Peer& peer = peer_named(name);
  std::vector<std::string> pythons = {python.empty() ? usual_python : python};
  const std::string cached = environment_of(peer, cache) + "/bin/python";
  if ((python.empty() || peer.environment != kSharedEnvironment) && access(cached.c_str(), X_OK) == 0)
    pythons.push_back(cached);
  return pythons;
}

}  // namespace thaw::tools
