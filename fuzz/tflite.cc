// A .tflite file, through import and a run on the CPU.

#include "base/stop.h"
#include "session/inspect.h"
#include "support.h"
#include "thaw/model.h"

namespace thaw::fuzz {
namespace {

void load_and_run(const std::string& path) {
  const Model model = Model::load(path, {.device = {.threads = 1}});
  NamedTensors feeds;
  for (const TensorSpec& input : model.inputs()) {
    Shape shape = input.shape.value_or(Shape());
    std::ranges::replace(shape, kUnknown, 2);
    feeds[input.name] = Tensor::zeros(input.dtype.value_or(DType::F32), shape);
  }
  model.run(feeds);
}

}  // namespace

void try_input(std::string_view input) {
  if (input.size() < 8 || input.substr(4, 4) != "TFL3") return;
  const std::string path = write_scratch("model.tflite", input);
  run_stoppably({.timeout_seconds = 0.2}, [&] {
    succeeds([&] { load_and_run(path); });
    if (input.size() % 4 == 0) inspect(path, {}, {});
  });
}

}  // namespace thaw::fuzz
