#include "tools/check/record.h"

#include <filesystem>

#include "base/error.h"
#include "frontends/common/wiring.h"
#include "io/atomic_folder.h"
#include "io/file.h"
#include "session/open.h"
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
ModelSource copy_model(const frontend::CopyPlan& plan, const LoadOptions& options, const fs::path& folder) {
  for (const auto& [source, place] : plan.parts) copy_into(source, folder / place);
  return {plan.parts[0].place,
          {.signature = options.signature, .tags = options.tags, .checkpoint = plan.checkpoint}};
}

// TFOpTests' format has one frozen graph, and knows no signatures.
Job frozen_job(const Job& job, Engine& tensorflow, const std::string& path) {
  io::write_file(path, tensorflow.freeze());
  const Model model = load_to_describe(job.model);
  const auto file = session::open_model(path, {});
  const auto wiring = file->wiring("", {});
  Job frozen{.model = {.path = path}};
  for (const auto& [name, value] : job.feeds) {
    const std::string tensor = input_tensor(model, name);
    if (wiring->producer_of(tensor)) frozen.feeds[tensor] = value;
  }
  for (const std::string& name : job.outputs) frozen.outputs.push_back(output_tensor(model, name));
  return frozen;
}

}  // namespace

RecordSummary record(const Job& given, const std::string& folder, const RecordOptions& options) {
  io::AtomicFolder target(folder);
  auto model = session::open_model(given.model.path, given.model.options);
  const std::string peer = model->files().oracle;
  const frontend::CopyPlan plan = model->copy_plan();
  model = nullptr;  // The oracle needs the memory.
  if (peer.empty()) fail("no peer defines the right answers of {}", quote(given.model.path));
  if (options.tfoptests && peer != kTensorFlow)
    fail("TFOpTests' format holds only TensorFlow's graphs\nleave out --format");
  Engine oracle(peer, options.engines);
  Job job = given;
  Recording recording{.tolerance = options.tolerance};
  try {
    recording.recorded_with = fmt::format("{} {}", title_of_oracle(peer), oracle.load(job).version);
    if (options.tfoptests) {
      job = frozen_job(given, oracle, target.temporary_path() + "/frozen_model.pb");
      oracle.load(job);
    }
    const std::vector<std::string> inner =
        options.intermediates ? oracle.intermediates() : std::vector<std::string>();
    std::vector<std::string> wanted = job.outputs;
    wanted.insert(wanted.end(), inner.begin(), inner.end());
    // One run, so that all the values belong together even if the model has state.
    const NamedTensors values = oracle.run(wanted).outputs;
    for (const std::string& name : job.outputs) recording.expected[name] = values.at(name);
    for (const std::string& name : inner) recording.intermediates[name] = values.at(name);
  } catch (const Error& error) {
    fail("{}: {}", oracle.name(), error.what());
  }
  recording.feeds = job.feeds;
  if (options.tfoptests) {
    write_tfoptests_case(target.temporary_path(), recording);
  } else {
    recording.model = copy_model(plan, job.model.options, target.temporary_path());
    write_case(target.temporary_path(), recording);
  }
  target.commit();
  return {recording.recorded_with, recording.expected.size(), recording.intermediates.size()};
}

}  // namespace thaw::tools
