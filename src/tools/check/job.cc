#include "tools/check/job.h"

#include <optional>

#include "base/convert.h"
#include "base/error.h"
#include "io/npy.h"
#include "io/values.h"
#include "tools/check/case_folder.h"
#include "tools/check/generators.h"

namespace thaw::tools {
namespace {

std::string tensor_among(const std::vector<TensorSpec>& specs, const Model& model, const std::string& name) {
  for (const TensorSpec& spec : specs) {
    if (spec.name == name) return spec.tensor;
  }
  return model.describe(name).tensor;
}

void add_described_inputs(const Case& source, const Model& model, NamedTensors& feeds,
                          std::vector<std::string>& notes) {
  for (const DescribedInput& input : source.inputs) {
    std::optional<TensorSpec> spec;
    try {
      spec = model.describe(input.name);
    } catch (const Error&) {
      notes.push_back(fmt::format("the model has no input {}, so it is left out", quote(input.name)));
      continue;
    }
    if (input.generator.empty()) {
      feeds[input.name] = io::read_value(input.literal, {spec->dtype, spec->shape});
      continue;
    }
    const Tensor made = generate(input.generator, input.shape, source.folder, notes);
    const DType dtype = spec->dtype.value_or(made.dtype());
    if (is_plain(dtype) != is_plain(made.dtype())) {
      fail("{} makes {}, but the input {} is {}", input.generator, name_of(made.dtype()), quote(input.name),
           name_of(dtype));
    }
    feeds[input.name] = is_plain(dtype) ? convert(made, dtype) : made;
  }
}

}  // namespace

Model load_to_describe(const ModelSource& source) {
  LoadOptions options = source.options;
  options.device = {.name = "reference"};
  return Model::load(source.path, options);
}

std::string input_tensor(const Model& model, const std::string& name) {
  return tensor_among(model.inputs(), model, name);
}

std::string output_tensor(const Model& model, const std::string& name) {
  return tensor_among(model.outputs(), model, name);
}

Job prepare_job(const Case& source, const NamedTensors& expected, std::vector<std::string>& notes) {
  Job job{source.model, {}, source.outputs, source.force_input_shape};
  if (!source.feeds.npz.empty()) job.feeds = io::read_npz(source.feeds.npz);
  for (const auto& entry : expected) {
    if (std::find(job.outputs.begin(), job.outputs.end(), entry.first) == job.outputs.end()) {
      job.outputs.push_back(entry.first);
    }
  }
  if (source.inputs.empty() && source.feeds.stems.empty() && !source.given_feeds && !job.outputs.empty())
    return job;

  const Model model = load_to_describe(source.model);
  for (const auto& [name, stem] : source.feeds.stems) {
    job.feeds.emplace(name, read_text_tensor(stem, model.describe(name).dtype.value_or(DType::F32)));
  }
  add_described_inputs(source, model, job.feeds, notes);
  for (const auto& [name, value] : source.given_feeds ? source.given_feeds(model) : NamedTensors()) {
    const std::string tensor = input_tensor(model, name);
    std::erase_if(job.feeds, [&](const auto& feed) { return input_tensor(model, feed.first) == tensor; });
    job.feeds[name] = value;
  }
  if (job.outputs.empty()) {
    for (const TensorSpec& output : model.outputs()) job.outputs.push_back(output.name);
  }
  if (job.outputs.empty()) fail("the model has no evident outputs\nname the tensors to compute");
  return job;
}

}  // namespace thaw::tools
