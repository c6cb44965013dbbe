#include "tools/engines/engine.h"

#include "base/convert.h"
#include "base/error.h"
#include "io/file.h"
#include "session/open.h"
#include "tools/engines/onnx_export.h"

namespace thaw::tools {
namespace {

Tensor text(std::string value) { return Tensor::scalar(std::move(value)); }
Tensor number(double value) { return Tensor::scalar(value); }

Message load_request(const Job& job) {
  const LoadOptions& options = job.model.options;
  Message request{.kind = "load", .tensors = job.feeds};
  request.fields["path"] = text(job.model.path);
  request.fields["checkpoint"] = text(options.checkpoint);
  request.fields["signature"] = text(options.signature);
  if (options.tags) request.fields["tags"] = Tensor::vector(*options.tags);
  add_device(options.device, request);
  request.fields["op_libraries"] = Tensor::vector(options.op_libraries);
  request.fields["allowed_paths"] = Tensor::vector(options.allowed_paths);
  request.fields["fold_constants"] = number(options.fold_constants);
  request.fields["outputs"] = Tensor::vector(job.outputs);
  request.fields["fixed_shapes"] = number(job.fixed_shapes);
  return request;
}

// A user may name a model by any of its files. The peers are told which file is what.
void locate_files(const std::string& peer, const ModelSource& source, Message& request) {
  const auto model = session::open_model(source.path, source.options);
  const frontend::Files files = model->files();
  if (is_oracle(peer) && peer != files.oracle) {
    fail("{} does not run {}\ncompare with {}", title_of_oracle(peer), quote(files.paths[0]),
         files.oracle.empty() ? kOnnxRuntime : files.oracle);
  }
  request.fields["path"] = text(files.paths[0]);
  request.fields["checkpoint"] = text(files.checkpoint);
  request.fields["tags"] = Tensor::vector(files.tags);
  std::vector<std::string> keyed_tensors;
  for (const Signature& signature : model->signatures()) {
    for (const auto* side : {&signature.inputs, &signature.outputs}) {
      for (const TensorSpec& spec : *side)
        keyed_tensors.insert(keyed_tensors.end(), {spec.tensor, spec.name});
    }
  }
  request.fields["keyed_tensors"] = Tensor::vector(keyed_tensors);
}

}  // namespace

Engine::Engine(std::string name, EngineOptions options)
    : name_(std::move(name)), options_(std::move(options)) {
  if (name_ != kThaw) check_peer(name_, Work::Inference);
}

Engine::Loaded Engine::load(const Job& job) {
  Message request = load_request(job);
  // A peer is timed at Thaw's precision, but judges at full precision.
  if (name_ != kThaw && options_.cores == 0) request.fields["precision"] = text("fp32");
  if (name_ != kThaw && name_ != kOnnxRuntime) locate_files(name_, job.model, request);
  if (name_ == kOnnxRuntime && !job.is_onnx) {
    export_ = nullptr;
    export_ = std::make_shared<TemporaryExport>(job, options_);
    request.fields["path"] = text(onnx_file_ = export_->path());
  }
  if (!launched_.process || !launched_.process->alive()) launched_ = launch(name_, options_);
  launched_.report = job.model.options.device.report;
  if (name_ == kTf2Onnx) {
    request.kind = "export";
    request.fields["cache"] = text(options_.cache);
    request.fields["opset"] = number(options_.opset != 0 ? options_.opset : onnx::kDefaultOpset);
    request.fields["path"] = text(onnx_file_ = call(request).text("path"));
    request.kind = "load";
    // In a benchmark, the converter's time and memory must not be held against the runtime.
    if (options_.cores > 0) launched_ = launch(kOnnxRuntime, options_);
  }
  const Message reply = call(request);
  return {launched_.version, reply.number("seconds"), launched_.start};
}

void Engine::keep_export(const std::string& destination) const {
  if (export_) return export_->copy_to(destination);
  io::write_file(destination, io::Bytes::of_file(onnx_file_).view());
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

}  // namespace thaw::tools
