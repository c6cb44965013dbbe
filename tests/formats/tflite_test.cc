// .tflite files over several calls, and damaged. tests/tflite compares their ops with LiteRT's, and its
// write_cases.py writes these fixtures.

#include "base/shape.h"
#include "formats/support.h"
#include "thaw/model.h"

namespace thaw::test {
namespace {

using LiteFiles = Scratch;

NamedTensors ones_for(const Model& model) {
  NamedTensors feeds;
  for (const TensorSpec& input : model.inputs()) {
    Tensor ones(DType::F32, input.shape.value_or(Shape()));
    std::ranges::fill(ones.values<float>(), 1);
    feeds[input.name] = convert(ones, input.dtype.value_or(DType::F32));
  }
  return feeds;
}

Numbers output_of(const Model& model, size_t position) {
  return to_doubles(model.run(ones_for(model)).at(model.outputs().at(position).name));
}

TEST_F(LiteFiles, VariablesAreSetUpOnceAndLastFromCallToCall) {
  const Model model = Model::load(fixture("total.tflite"));
  EXPECT_EQ(output_of(model, 2), Numbers({11, 21}));
  EXPECT_EQ(output_of(model, 2), Numbers({12, 22}));
  EXPECT_FALSE(model.has_independent_rows());
  EXPECT_EQ(output_of(Model::load(fixture("total.tflite")), 2), Numbers({11, 21}));
}

TEST_F(LiteFiles, ARecurrentStateLastsFromCallToCall) {
  // Each call takes two steps. The third step is then what the second call begins with.
  const Model model = Model::load(fixture("rnn.tflite"));
  const Numbers first = output_of(model, 0), third = output_of(model, 0);
  EXPECT_NE(first, third);
  EXPECT_EQ(output_of(Model::load(fixture("rnn.tflite")), 0), first);
}

TEST_F(LiteFiles, ALoadedModelNoLongerNeedsItsFile) {
  const Model model = Model::load(copy_fixture("sparse.tflite"));
  write("sparse.tflite", "gone");
  EXPECT_EQ(output_of(model, 0), output_of(Model::load(fixture("sparse.tflite")), 0));
}

TEST_F(LiteFiles, DamagedFilesAreReadOrGiveAnError) {
  for (const std::string name : {"total.tflite", "rnn.tflite", "sparse.tflite", "loop.tflite"}) {
    const std::string whole = io::read_file(fixture(name));
    int refused = 0;
    for (size_t at = 8; at < whole.size(); at += 3) {
      std::string changed = whole;
      changed[at] = static_cast<char>(changed[at] ^ (1 << at % 8));
      const auto run = [&] {
        const Model model = Model::load(write(name, changed), {.device = {.name = "reference"}});
        const auto is_small = [](const TensorSpec& input) {
          return is_static(*input.shape) && element_count(*input.shape) < 1000;
        };
        if (std::ranges::all_of(model.inputs(), is_small))
          model.run(ones_for(model), {}, {.stop = {.timeout_seconds = 0.002}});
      };
      refused += !error_of(run).empty();
    }
    EXPECT_GT(refused, 0);
    for (const size_t size : {size_t{8}, whole.size() / 3, whole.size() / 2})
      EXPECT_ERROR(Model::load(write(name, whole.substr(0, size))), "truncated or damaged");
  }
}

}  // namespace
}  // namespace thaw::test
