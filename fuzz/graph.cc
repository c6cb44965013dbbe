// Any kind of graph file, through import and a run on the CPU.

#include "base/stop.h"
#include "io/file.h"
#include "session/inspect.h"
#include "support.h"
#include "thaw/model.h"

namespace thaw::fuzz {
namespace {

void copy_fixture_files() {
  for (const std::string name :
       {"assets/vocabulary.txt", "variables/variables.index", "variables/variables.data-00000-of-00001"}) {
    write_scratch(name, io::read_file("tests/formats/fixtures/tf2/" + name));
  }
}

// A default is fed, so that the kernels meet it and not the constant folder.
Tensor value_for(const Model& model, const TensorSpec& input) {
  if (input.optional) return model.run({}, {input.tensor})[input.tensor];
  Shape shape = input.shape.value_or(Shape());
  std::ranges::replace(shape, kUnknown, 2);
  return Tensor::zeros(input.dtype.value_or(DType::F32), shape);
}

void load_and_run(const std::string& path) {
  const Model model = Model::load(path, {.device = {.threads = 1}});
  NamedTensors feeds;
  for (const TensorSpec& input : model.inputs()) feeds[input.name] = value_for(model, input);
  model.run(feeds);
}

}  // namespace

void try_input(std::string_view input) {
  [[maybe_unused]] static const bool has_files = succeeds([] { copy_fixture_files(); });
  const std::string path = write_scratch("saved_model.pb", input);
  run_stoppably({.timeout_seconds = 0.2}, [&] {
    succeeds([&] { load_and_run(path); });
    // With the defaults as constants, this goes through the interpreter.
    if (input.size() % 4 == 0) inspect(path, {}, {});
  });
}

}  // namespace thaw::fuzz
