#include "tools/check/record.h"

#include <filesystem>

#include "base/error.h"
#include "frontends/tensorflow/files/locate.h"
#include "frontends/tensorflow/files/model_file.h"
#include "io/atomic_folder.h"
#include "io/file.h"
#include "tools/check/case_folder.h"
#include "tools/check/job.h"

namespace thaw::tools {
namespace {

namespace fs = std::filesystem;

// By content, so that the copy of a read-only file or of a link is an ordinary file.
void copy_into(const fs::path& file, const fs::path& target) {
  fs::create_directories(target.parent_path());
  io::write_file(target, io::Bytes::of_file(file).view());
}

// Returns the copy's paths, relative to `folder`.
ModelSource copy_model(const ModelSource& source, const fs::path& folder) {
  const tf::ModelFile file = tf::read_model(source.path, source.options);
  const bool is_saved_model = file.format.starts_with("SavedModel");
  const bool alone = !is_saved_model && !file.checkpoint && file.assets.empty();
  const fs::path graph = file.path, home = "model";
  ModelSource copy{.path = alone ? "model" + graph.extension().string() : (home / graph.filename()).string(),
                   .options = {.signature = source.options.signature, .tags = source.options.tags}};
  copy_into(graph, folder / copy.path);
  for (const tf::Asset& asset : file.assets) {
    copy_into(asset.path, folder / home / "assets" / fs::path(asset.path).filename());
  }
  if (file.checkpoint) {
    const fs::path prefix = file.checkpoint->prefix(), place = is_saved_model ? home / "variables" : home;
    for (const fs::path weights : tf::weight_files(prefix))
      copy_into(weights, folder / place / weights.filename());
    if (!is_saved_model || !source.options.checkpoint.empty())
      copy.options.checkpoint = place / prefix.filename();
  }
  return copy;
}

// TFOpTests' format has one frozen graph, and knows no signatures.
Job frozen_job(const Job& job, Engine& tensorflow, const std::string& path) {
  io::write_file(path, tensorflow.freeze());
  const Model model = load_to_describe(job.model);
  const tf::ModelFile file = tf::read_model({path});
  Job frozen{.model = {.path = path}};
  for (const auto& [name, value] : job.feeds) {
    const std::string tensor = input_tensor(model, name);
    const auto is_source = [&](const tf::NodeDef& node) { return tensor.starts_with(node.name + ":"); };
    if (std::any_of(file.graph.nodes.begin(), file.graph.nodes.end(), is_source))
      frozen.feeds[tensor] = value;
  }
  for (const std::string& name : job.outputs) frozen.outputs.push_back(output_tensor(model, name));
  return frozen;
}

}  // namespace

RecordSummary record(const Job& given, const std::string& folder, const RecordOptions& options) {
  io::AtomicFolder target(folder);
  Engine tensorflow(kTensorFlow, options.engines);
  Job job = given;
  Recording recording{.tolerance = options.tolerance};
  try {
    recording.recorded_with = "TensorFlow " + tensorflow.load(job).version;
    if (options.tfoptests) {
      job = frozen_job(given, tensorflow, target.temporary_path() + "/frozen_model.pb");
      tensorflow.load(job);
    }
    const std::vector<std::string> inner =
        options.intermediates ? tensorflow.intermediates() : std::vector<std::string>();
    std::vector<std::string> wanted = job.outputs;
    wanted.insert(wanted.end(), inner.begin(), inner.end());
    // One run, so that all the values belong together even if the model has state.
    const NamedTensors values = tensorflow.run(wanted).outputs;
    for (const std::string& name : job.outputs) recording.expected[name] = values.at(name);
    for (const std::string& name : inner) recording.intermediates[name] = values.at(name);
  } catch (const Error& error) {
    fail("tensorflow: {}", error.what());
  }
  recording.feeds = job.feeds;
  if (options.tfoptests) {
    write_tfoptests_case(target.temporary_path(), recording);
  } else {
    recording.model = copy_model(job.model, target.temporary_path());
    write_case(target.temporary_path(), recording);
  }
  target.commit();
  return {recording.recorded_with, recording.expected.size(), recording.intermediates.size()};
}

}  // namespace thaw::tools
