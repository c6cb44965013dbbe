// A Keras file in any of its forms, and a TensorFlow.js model, as far as a run on the interpreter.

#include "frontends/keras/files/hdf5.h"
#include "io/file.h"
#include "support.h"
#include "thaw/model.h"

namespace thaw::fuzz {
namespace {

void run_model(const std::string& path, const std::string& weights) {
  const StopCondition stop{.timeout_seconds = 2};
  const Model model =
      Model::load(path, {.checkpoint = weights, .device = {.name = "reference"}, .stop = stop});
  NamedTensors feeds;
  for (const TensorSpec& input : model.inputs()) {
    Shape shape = input.shape.value_or(Shape{1, 1});
    std::ranges::replace(shape, kUnknown, 2);
    feeds[input.name] = Tensor::zeros(input.dtype.value_or(DType::F32), shape);
  }
  model.run(feeds, {}, {.stop = stop});
}

}  // namespace

void try_input(std::string_view input) {
  const std::string fixtures = "tests/keras/fixtures/";
  static const std::string shard = write_scratch("shard.bin", io::read_file(fixtures + "tfjs/shard.bin"));
  const std::string path = write_scratch("model", input);
  if (succeeds([&] { run_model(path, ""); })) return;
  // It may be one half of a model.
  if (input.starts_with(keras::kHdf5Signature)) return run_model(fixtures + "keras3.json", path);
  run_model(path, fixtures + "keras3.weights.h5");
}

}  // namespace thaw::fuzz
