#include "harness/engine.h"

#include <unistd.h>

#include <cstdlib>

#include "base/convert.h"
#include "base/error.h"
#include "formats/model_file.h"
#include "harness/embedded.h"
#include "harness/onnx_export.h"
#include "harness/text.h"
#include "thaw/devices.h"

namespace thaw::harness {
namespace {

struct Peer {
  const char* name;
  const char* packages;
};

constexpr Peer kPeers[] = {{kTensorFlow, "tensorflow"},
                           {"xla", "tensorflow"},
                           {kOnnxRuntime, "onnxruntime"},
                           {kTf2Onnx, "onnxruntime tf2onnx tensorflow"},
                           {"openvino", "openvino"}};

const Peer& peer_named(const std::string& name) {
  for (const Peer& peer : kPeers) {
    if (name == peer.name) return peer;
  }
  fail("there is no engine {}\nthe peers are {}", quote(name), join(peer_names(), ", "));
}

std::string cached_python(const std::string& cache) { return cache + "/peers/bin/python"; }

Tensor text(std::string value) { return Tensor::scalar(std::move(value)); }
Tensor number(double value) { return Tensor::scalar(value); }

Message load_request(const Job& job) {
  const LoadOptions& options = job.model.options;
  Message request{.kind = "load", .tensors = job.feeds};
  request.fields["path"] = text(job.model.path);
  request.fields["checkpoint"] = text(options.checkpoint);
  request.fields["signature"] = text(options.signature);
  if (options.tags) request.fields["tags"] = Tensor::vector(*options.tags);
  request.fields["device"] = text(options.device.name);
  request.fields["threads"] = number(options.device.threads);
  request.fields["precision"] = text(std::string(name_of(options.device.precision)));
  request.fields["boards"] = Tensor::vector(options.device.boards);
  request.fields["strict"] = number(options.device.strict);
  request.fields["op_libraries"] = Tensor::vector(options.op_libraries);
  request.fields["fold_constants"] = number(options.fold_constants);
  request.fields["outputs"] = Tensor::vector(job.outputs);
  request.fields["fixed_shapes"] = number(job.fixed_shapes);
  return request;
}

// A user may name a model by any of its files. The peers are told which file is what.
void locate_files(const ModelSource& model, Message& request) {
  const formats::ModelFile file =
      formats::read_model({model.path, model.options.checkpoint, model.options.tags});
  request.fields["path"] = text(file.path);
  request.fields["checkpoint"] = text(file.checkpoint ? file.checkpoint->prefix() : "");
  request.fields["tags"] = Tensor::vector(file.tags);
  std::vector<std::string> keyed_tensors;
  for (const formats::Signature& signature : file.signatures) {
    for (const auto* side : {&signature.inputs, &signature.outputs}) {
      for (const formats::TensorInfo& info : *side)
        keyed_tensors.insert(keyed_tensors.end(), {info.tensor, info.key});
    }
  }
  request.fields["keyed_tensors"] = Tensor::vector(keyed_tensors);
}

}  // namespace

std::vector<std::string> peer_names() {
  std::vector<std::string> names;
  for (const Peer& peer : kPeers) names.emplace_back(peer.name);
  return names;
}

std::string default_cache() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  return cache && *cache ? fmt::format("{}/thaw", cache) : fmt::format("{}/.cache/thaw", home ? home : ".");
}

void install_peers(const std::vector<std::string>& peers, const std::string& python,
                   const std::string& cache) {
  std::vector<std::string> install = {cached_python(cache), "-m", "pip", "install"};
  for (const std::string& name : peers) {
    for (const std::string& package : split(peer_named(name).packages, ' ')) install.push_back(package);
  }
  run_command({python.empty() ? "python3" : python, "-m", "venv", cache + "/peers"});
  run_command(install);
}

Engine::Engine(std::string name, EngineOptions options)
    : name_(std::move(name)), options_(std::move(options)) {
  if (name_ != kThaw) peer_named(name_);
}

void Engine::start(const std::string& role) {
  std::vector<std::vector<std::string>> commands;
  if (role == kThaw) {
    commands.push_back({options_.thaw, kServeCommand});
  } else {
    commands.push_back({options_.python.empty() ? "python3" : options_.python, kAttachmentPath, role});
    const std::string cached = cached_python(options_.cache);
    if (options_.python.empty() && access(cached.c_str(), X_OK) == 0)
      commands.push_back({cached, kAttachmentPath, role});
  }
  std::string reason;
  for (const std::vector<std::string>& command : commands) {
    process_start_ = monotonic_seconds();
    process_ = std::make_unique<Process>(ProcessOptions{.command = command,
                                                        .attachment = peer_adapters(),
                                                        .cores = options_.cores,
                                                        .timeout_seconds = options_.timeout_seconds,
                                                        .show_output = options_.verbose});
    const Message reply = process_->call({.kind = "hello"});
    if (reply.kind == "ok") {
      version_ = reply.text("version");
      return;
    }
    reason = fmt::format("{} {}", quote(command[0]),
                         reply.fields.empty() ? "cannot be run, or has no NumPy" : reply.text("message"));
  }
  process_.reset();
  fail("missing: {}\nname a Python that has it with --python, or run: thaw install-peers {}", reason, name_);
}

Message Engine::call(const Message& request) {
  Message reply = process_->call(request);
  if (report_ && reply.fields.contains("reports")) {
    for (const std::string& report : reply.texts("reports")) report_(report);
  }
  if (reply.kind != "ok") fail("{}", reply.fields.empty() ? "the process has ended" : reply.text("message"));
  return reply;
}

Engine::Loaded Engine::load(const Job& job) {
  report_ = job.model.options.device.report;
  Message request = load_request(job);
  if (name_ != kThaw && name_ != kOnnxRuntime) locate_files(job.model, request);
  std::string onnx_file;
  if (name_ == kOnnxRuntime) request.fields["path"] = text(onnx_file = export_job(job, options_));
  if (!process_ || !process_->alive()) start(name_);
  if (name_ == kTf2Onnx) {
    request.kind = "export";
    request.fields["cache"] = text(options_.cache);
    request.fields["opset"] = number(options_.opset != 0 ? options_.opset : onnx::kDefaultOpset);
    request.fields["path"] = text(onnx_file = call(request).text("path"));
    request.kind = "load";
    // In a benchmark, the converter's time and memory must not be held against the runtime.
    if (options_.cores > 0) start(kOnnxRuntime);
  }
  const Message reply = call(request);
  return {version_, reply.number("seconds"), process_start_, onnx_file};
}

Engine::Result Engine::run(const std::vector<std::string>& outputs) {
  Message reply = call({.kind = "run", .fields = {{"outputs", Tensor::vector(outputs)}}});
  return {std::move(reply.tensors), reply.number("seconds"), reply.number("finish")};
}

std::vector<double> Engine::time(double seconds) {
  return to_doubles(call({.kind = "time", .fields = {{"seconds", number(seconds)}}}).fields.at("seconds"));
}

std::vector<std::string> Engine::intermediates() { return call({.kind = "intermediates"}).texts("names"); }

std::string Engine::freeze() { return call({.kind = "freeze"}).text("graph"); }

}  // namespace thaw::harness
