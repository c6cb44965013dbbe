// A loaded model gives its own answers or an error, whatever happens to its files.

#include <fstream>

#include "formats/support.h"
#include "frontends/tensorflow/write/graph_def.h"
#include "frontends/tensorflow/write/saved_model.h"
#include "safety/asset_reader.h"

namespace thaw::testing {
namespace {

constexpr int64_t kWeights = 100'000;  // Enough for a file to be mapped.

enum class Change { CopiedOver, Truncated, Replaced, Renamed };

class ChangedFiles : public test::Scratch, public ::testing::WithParamInterface<Change> {
 protected:
  // Whether the bytes that were opened are still to be had.
  static bool keeps_bytes() { return GetParam() == Change::Replaced || GetParam() == Change::Renamed; }

  void change(const std::string& name, const std::string& contents) const {
    const auto written_at = test::fs::last_write_time(path(name));
    switch (GetParam()) {
      case Change::CopiedOver:
        std::ofstream(path(name)) << contents;
        return test::fs::last_write_time(path(name), written_at);
      case Change::Truncated: return test::fs::resize_file(path(name), 0);
      case Change::Replaced: return io::write_file(path(name), contents);
      case Change::Renamed: return test::fs::rename(path(name), path(name + ".old"));
    }
  }

  static Tensor weights(float value) { return Tensor::vector(std::vector(kWeights, value)); }

  // The padding moves the weights to each alignment.
  static std::string frozen(float value, size_t padding) {
    tf::GraphDef graph;
    for (const std::string& name : Names{std::string(padding + 1, 'p'), "early", "late"})
      graph.nodes.push_back(tf::constant(name, tf::stored_type(DType::F32), weights(value)));
    return tf::encode(graph).to_string();
  }

  void save_checkpoint(const std::string& prefix, float value) const {
    const tf::BundleEntry entry{tf::stored_type(DType::F32), weights(value)};
    tf::write_bundle({{"early", entry}, {"late", entry}}, path(prefix));
  }
};

TEST_P(ChangedFiles, AFrozenGraphKeepsItsAnswers) {
  for (size_t padding = 0; padding < sizeof(float); ++padding) {
    const Model model = Model::load(write("model.pb", frozen(1, padding)));
    EXPECT_EQ(run(model, {}, "early"), Numbers(kWeights, 1));
    change("model.pb", frozen(2, padding));
    for (const char* name : {"early", "late"}) EXPECT_EQ(run(model, {}, name), Numbers(kWeights, 1));
  }
}

TEST_P(ChangedFiles, AVariableIsItsOwnOrAnError) {
  save_checkpoint("old", 1);
  save_checkpoint("new", 2);
  const std::string graph =
      node("early", "VariableV2", {}, typed({kWeights})) + node("late", "VariableV2", {}, typed({kWeights}));
  const Model model = Model::load(write("model.pbtxt", graph), {.checkpoint = path("old")});
  EXPECT_EQ(run(model, {}, "early"), Numbers(kWeights, 1));
  for (const std::string part : {".index", ".data-00000-of-00001"}) change("old" + part, read("new" + part));
  EXPECT_EQ(run(model, {}, "early"), Numbers(kWeights, 1));
  if (keeps_bytes()) {
    EXPECT_EQ(run(model, {}, "late"), Numbers(kWeights, 1));
  } else {
    EXPECT_HOLDS(error_of(model, {}, "late"), "has changed since it was loaded");
  }
}

TEST_P(ChangedFiles, SoIsOneOfAnOldCheckpoint) {
  // A table is found from its end, and its blocks from its start, so nothing reads what lies between.
  const std::string table = io::read_file(test::fixture("checkpoint_v1/model.ckpt-00000-of-00002"));
  const std::string padded = table + std::string(4 * kWeights, '\0') + table;
  const auto checkpoint = tf::Checkpoint::open(write("old", padded));
  const std::string key = checkpoint->entries().at(0).key;
  const Numbers expected = to_doubles(checkpoint->read(key));
  change("old", std::string(padded.size(), '\1'));
  if (keeps_bytes()) {
    EXPECT_EQ(to_doubles(checkpoint->read(key)), expected);
  } else {
    EXPECT_ERROR(checkpoint->read(key), "has changed since it was loaded");
  }
}

TEST_P(ChangedFiles, AnotherModelsAssetIsNeverRead) {
  write("assets/words", "old");
  const Model model = Model::load(write("saved_model.pbtxt", asset_reader("words")));
  change("assets/words", "newer");
  EXPECT_HOLDS(error_of(model, {}, "asset_text"),
               GetParam() == Change::Renamed ? "cannot read" : "has changed since it was loaded");
}

INSTANTIATE_TEST_SUITE_P(, ChangedFiles,
                         ::testing::Values(Change::CopiedOver, Change::Truncated, Change::Replaced,
                                           Change::Renamed));

}  // namespace
}  // namespace thaw::testing
