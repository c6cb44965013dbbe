// Files that are damaged, or that try to reach beyond themselves.

#include <random>

#include "base/text.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "thaw/model.h"

namespace thaw {
namespace {

std::string keras_fixture(const std::string& name) { return "tests/keras/fixtures/" + name; }

class KerasFiles : public test::ScratchFolder {
 protected:
  static Tensor run(const std::string& model, const std::string& weights = "") {
    const Tensor x = Tensor::of<float>({1, 3, 2}, {1, 2, 3, 4, 5, 6});
    return Model::load(model, {.checkpoint = weights, .device = {.name = "reference"}})
        .run({{"x", x}})
        .at("y");
  }

  std::string tfjs_with(std::string_view from, std::string_view to) const {
    write("tfjs/shard.bin", io::read_file(keras_fixture("tfjs/shard.bin")));
    return write("tfjs/model.json", replace_all(io::read_file(keras_fixture("tfjs/model.json")), from, to));
  }
};

TEST_F(KerasFiles, OneModelGivesTheSameInEachForm) {
  const auto first = [](const Tensor& result) { return result.data<float>()[0]; };
  EXPECT_EQ(first(run(keras_fixture("keras2.h5"))), first(run(keras_fixture("tfjs"))));
  EXPECT_EQ(first(run(keras_fixture("keras3.keras"))),
            first(run(keras_fixture("keras3.json"), keras_fixture("keras3.weights.h5"))));
}

TEST_F(KerasFiles, CutShortTheyGiveAnErrorThatNamesThem) {
  for (const std::string name : {"keras2.h5", "keras3.keras", "tfjs/model.json"}) {
    const std::string whole = io::read_file(keras_fixture(name));
    for (size_t size = 64; size + 1 < whole.size(); size += size / 2) {
      const std::string cut = write("cut", whole.substr(0, size));
      EXPECT_ERROR(run(cut), quote(cut) + " is truncated or damaged");
    }
  }
  const std::string model = tfjs_with("y", "y");
  write("tfjs/shard.bin", read("tfjs/shard.bin").substr(4));
  EXPECT_ERROR(run(model), "shards end before the weight \"y/bias\"");
}

TEST_F(KerasFiles, DamagedTheyAreReadOrGiveAnError) {
  std::mt19937 random(0);
  write("shard.bin", io::read_file(keras_fixture("tfjs/shard.bin")));
  for (const std::string name :
       {"keras2.h5", "keras3.keras", "keras3.json", "keras3.weights.h5", "tfjs/model.json"}) {
    const std::string whole = io::read_file(keras_fixture(name));
    int errors = 0;
    for (int round = 0; round < 150; ++round) {
      std::string bytes = whole;
      for (int i = 0; i < 4; ++i)
        bytes[random() % bytes.size()] =
            static_cast<char>(name.ends_with("json") ? '0' + random() % 10 : random());
      const std::string damaged = write("damaged", bytes);
      errors +=
          !test::error_of([&] {
             if (name == "keras3.weights.h5")
               Model::load(keras_fixture("keras3.json"), {.checkpoint = damaged}).outputs();
             else
               Model::load(damaged,
                           {.checkpoint = name == "keras3.json" ? keras_fixture("keras3.weights.h5") : ""})
                   .outputs();
           }).empty();
    }
    EXPECT_GT(errors, 10) << name;
  }
}

TEST_F(KerasFiles, HalfAModelSaysWhatIsMissing) {
  EXPECT_ERROR(run(keras_fixture("keras3.json")), "holds no weights\ngive the model's .h5 file");
  EXPECT_ERROR(run(keras_fixture("keras3.weights.h5")), "holds only weights");
}

TEST_F(KerasFiles, AShardMayNotLeaveTheModelsFolder) {
  const std::string outside = write("outside.bin", io::read_file(keras_fixture("tfjs/shard.bin")));
  for (const std::string& name : {outside, std::string("../outside.bin")})
    EXPECT_ERROR(run(tfjs_with("shard.bin", name)), "outside");
  const std::string model = tfjs_with("shard.bin", "link.bin");
  std::filesystem::create_symlink(outside, path("tfjs/link.bin"));
  EXPECT_ERROR(run(model), "outside");
  EXPECT_NO_THROW(Model::load(model, {.allowed_paths = {outside}}));
  EXPECT_ERROR(run(tfjs_with("\"shard.bin\"", "\"shard.bin\", \"./shard.bin\"")), "twice");
}

TEST_F(KerasFiles, LayersThatFeedThemselvesAreRefused) {
  const std::string json =
      replace_all(io::read_file(keras_fixture("keras3.json")), R"("keras_history": ["x", 0, 0])",
                  R"("keras_history": ["inner", 0, 0])");
  EXPECT_ERROR(run(write("loop.json", json), keras_fixture("keras3.weights.h5")),
               "\"inner\" depends on itself");
}

TEST_F(KerasFiles, ALayerInTheWrongPlaceIsRefused) {
  const std::string model =
      write("model.json", R"({"weightsManifest": [], "modelTopology": {"class_name": "Sequential",
    "config": [{"class_name": "RNN", "config": {"cell": {"class_name": "InputLayer"}}}]}})");
  EXPECT_ERROR(Model::load(model), "\"InputLayer\" cannot stand there");
}

TEST_F(KerasFiles, CallsThatDoubleWithEachLevelAreRefused) {
  std::string layer = R"({"class_name": "Dropout", "shared_object_id": 0, "config": {"name": "d"}})";
  for (int level = 1; level <= 30; ++level) {
    layer = fmt::format(
        R"({{"class_name": "Sequential", "shared_object_id": {}, "config": {{"name": "y", "layers": [{}, {{"shared_object_id": {}}}]}}}})",
        level, layer, level - 1);
  }
  const Model model =
      Model::load(write("model.json", R"({"weightsManifest": [], "modelTopology": )" + layer + "}"));
  EXPECT_ERROR(model.run({{"y_input", Tensor::vector<float>({1})}}), "calls more than 100000 layers");
}

TEST_F(KerasFiles, AStatefulLayerRemembersItsLastCall) {
  write("shard.bin", std::string("\0\0\x80\x3F\0\0\0\x40", 8));  // 1 and 2.
  const Model model = Model::load(write("model.json", R"({
    "modelTopology": {"class_name": "Sequential", "config": [{"class_name": "SimpleRNN", "config": {"name": "y",
      "units": 1, "activation": "linear", "use_bias": false, "stateful": true, "batch_input_shape": [1, 1, 1]}}]},
    "weightsManifest": [{"paths": ["shard.bin"], "weights": [{"name": "y/kernel", "shape": [1, 1], "dtype": "float32"},
      {"name": "y/recurrent_kernel", "shape": [1, 1], "dtype": "float32"}]}]})"));
  for (const float expected : {1, 3, 7})
    EXPECT_EQ(model.run({{"y_input", Tensor::of<float>({1, 1, 1}, {1})}}).at("y").item<float>(), expected);
}

}  // namespace
}  // namespace thaw
