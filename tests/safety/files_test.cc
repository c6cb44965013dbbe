// What a model may read.

#include <sys/stat.h>

#include "formats/support.h"
#include "import/text_graph.h"
#include "safety/asset_reader.h"
#include "session/inspect.h"

namespace thaw::testing {
namespace {

namespace fs = std::filesystem;

std::string text(const std::string& name, const std::string& value) {
  return constant(name, "STRING", "string_val: '" + value + "'");
}

class Confinement : public test::Scratch {
 protected:
  // Leaves a link in the file's place.
  void move_away(const std::string& name, const std::string& target) const {
    fs::create_directories(fs::path(path(target)).parent_path());
    fs::rename(path(name), path(target));
    fs::create_symlink(path(target), path(name));
  }

  std::string error_of_loading(const std::string& name, const Names& allowed = {}) const {
    return error_of([&] { Model::load(path(name), {.allowed_paths = allowed}); });
  }
};

TEST_F(Confinement, NoOpRunsCodeWritesAFileOrUsesTheNetwork) {
  const std::string model =
      write("model.pbtxt", text("name", path("written")) + node("y", "WriteFile", {"name", "name"}) +
                               node("init_all_tables", "NoOp", {"^y"}));
  EXPECT_HOLDS(error_of(Model::load(model), {}, "y"), "not supported: WriteFile");
  EXPECT_FALSE(fs::exists(path("written")));

  const Names supported = supported_ops();
  for (const char* op : {"PyFunc", "PyFuncStateless", "EagerPyFunc", "XlaCallModule", "Save", "SaveV2",
                         "SaveSlices", "MergeV2Checkpoints", "CreateSummaryFileWriter", "MatchingFiles",
                         "ImmutableConst", "RemoteCall", "Rpc", "Send", "_Send"}) {
    EXPECT_EQ(std::ranges::count(supported, op), 0) << op;
  }
  // This one can name a file as its stream, and send commands to a terminal.
  const std::string printing =
      text("x", "\\033[2J") +
      node("y", "PrintV2", {"x"}, attr("output_stream", "s: 'file://" + path("written") + "'"));
  ::testing::internal::CaptureStderr();
  load(printing).run({}, {"y"});
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "\\x1b[2J\n");
  EXPECT_FALSE(fs::exists(path("written")));
}

TEST_F(Confinement, ALoneGraphReadsOnlyWhatIsAllowed) {
  write("model/inside", "a\n");
  write("model/assets/inside", "a\n");
  write("elsewhere/secret", "a\n");
  fs::create_symlink("../elsewhere/secret", path("model/link"));
  mkfifo(path("model/pipe").c_str(), 0600);
  const std::string types = attr("key_dtype", "type: DT_STRING") + attr("value_dtype", "type: DT_INT64");
  const std::string graph =
      write("model/graph.pbtxt", placeholder("name", {}, "STRING") + node("read", "ReadFile", {"name"}) +
                                     node("table", "HashTableV2", {}, types) +
                                     node("fill", "InitializeTableFromTextFileV2", {"table", "name"},
                                          attr("key_index", "i: -2") + attr("value_index", "i: -1")) +
                                     text("other", fs::absolute(test::fixture("checkpoint_v2/model.ckpt"))) +
                                     text("key", "") + node("restore", "RestoreV2", {"other", "key", "key"}));
  const Model lone = Model::load(graph),
              confined = Model::load(graph, {.allowed_paths = {path("model/inside")}}),
              allowed = Model::load(graph, {.allowed_paths = {path("elsewhere")}});
  for (const char* op : {"read", "fill"}) {
    const auto error = [&](const Model& model, const std::string& name) {
      return error_of(model, {{"name", Tensor::scalar(name)}}, op);
    };
    for (const char* name : {"inside", "assets/inside"})
      EXPECT_HOLDS(error(lone, name), "not one of its assets");
    EXPECT_EQ(error(confined, "inside"), "");
    EXPECT_HOLDS(error(confined, "pipe"), "not an ordinary file");
    for (const std::string& name : Names{"link", "../elsewhere/secret", path("elsewhere/secret")}) {
      EXPECT_HOLDS(error(confined, name), "outside its folder");
      EXPECT_EQ(error(allowed, name), "");
    }
    EXPECT_HOLDS(error(allowed, "../elsewhere2"), "outside its folder");
  }
  EXPECT_HOLDS(error_of(confined, {}, "restore"), "only from the checkpoint that it is loaded with");
}

TEST_F(Confinement, ASavedModelReadsOnlyItsAssets) {
  write("assets/words", "its own");
  write("taxes", "private");
  fs::create_symlink("../taxes", path("assets/link"));
  const Model model = Model::load(write("saved_model.pbtxt", asset_reader("words")));
  const auto feed = [](const char* name) {
    return NamedTensors{{"name", Tensor::scalar<std::string>(name)}};
  };
  EXPECT_EQ(model.run({}, {"asset_text"}).at("asset_text").item<std::string>(), "its own");
  EXPECT_EQ(error_of(model, feed("assets/words"), "named_text"), "");
  for (const char* name : {"taxes", "assets/../taxes", "assets/link"})
    EXPECT_HOLDS(error_of(model, feed(name), "named_text"), "not one of its assets");

  for (const std::string& asset : Names{"../taxes", "..", "link", path("taxes")}) {
    write("saved_model.pbtxt", asset_reader(asset));
    EXPECT_HOLDS(error_of_loading("saved_model.pbtxt"), "not one of its assets") << asset;
  }
}

TEST_F(Confinement, NoPartOfAModelMayLinkOutOfItsFolder) {
  for (const std::string part :
       {"tf2/saved_model.pb", "tf2/assets", "tf2/assets/vocabulary.txt", "tf2/variables",
        "tf2/variables/variables.index", "tf2/variables/variables.data-00000-of-00001",
        "checkpoint_v2/checkpoint", "checkpoint_v2/model.ckpt.meta",
        "checkpoint_v2/model.ckpt.data-00001-of-00002", "checkpoint_v1/model.ckpt-00001-of-00002"}) {
    SCOPED_TRACE(part);
    const std::string folder = part.substr(0, part.find('/'));
    copy_fixture(folder);
    move_away(part, "elsewhere/part");
    EXPECT_HOLDS(error_of_loading(folder), "outside its folder");
    EXPECT_EQ(error_of_loading(folder, {path("elsewhere")}), "");
    if (part.starts_with("checkpoint") && !part.ends_with(".meta")) {
      EXPECT_ERROR(Model::load("demo/fashion.pb", {.checkpoint = path(folder)}), "outside its folder");
    }
    for (const std::string& name : Names{folder, "elsewhere"}) fs::remove_all(path(name));
  }
}

TEST_F(Confinement, ACheckpointMayNotPointOutOfItsFolder) {
  for (const std::string& prefix : Names{copy_fixture("checkpoint_v2"), "../checkpoint_v2"}) {
    write("pointer/checkpoint", "model_checkpoint_path: '" + prefix + "/model.ckpt'");
    for (const char* name : {"pointer", "pointer/checkpoint"}) {
      EXPECT_HOLDS(error_of_loading(name), "outside its folder");
      EXPECT_EQ(error_of_loading(name, {path("checkpoint_v2")}), "");
    }
  }
}

TEST_F(Confinement, TheUsersOwnLinksAndAHubsCacheAreFollowed) {
  const std::string snapshot = "un dépôt/snapshots/abc";
  fs::create_directories(path(snapshot));
  fs::copy(test::fixture("tf2"), path(snapshot), fs::copy_options::recursive);
  for (const std::string part : {"saved_model.pb", "assets/vocabulary.txt", "variables/variables.index",
                                 "variables/variables.data-00000-of-00001"}) {
    move_away(snapshot + "/" + part, "un dépôt/blobs/" + std::to_string(part.size()));
  }
  fs::create_directory_symlink(path(snapshot), path("current"));
  fs::create_symlink(fs::absolute("demo/fashion.pb"), path("current.pb"));
  for (const std::string& name : Names{snapshot, snapshot + "/saved_model.pb", "current", "current.pb"})
    EXPECT_EQ(error_of_loading(name), "") << name;
}

TEST_F(Confinement, InspectRunsNothingFromTheModel) {
  // Loading fails on the missing file, and the product of constants would take days.
  const std::string types = attr("key_dtype", "type: DT_STRING") + attr("value_dtype", "type: DT_INT64");
  std::string graph = text("name", "missing") + node("table", "HashTableV2", {}, types) +
                      node("init_all_tables", "InitializeTableFromTextFileV2", {"table", "name"},
                           attr("key_index", "i: -2") + attr("value_index", "i: -1")) +
                      constant("x0", "FLOAT", "float_val: 1", {2000, 2000});
  for (int i = 0; i < 1000; ++i)
    graph += node(fmt::format("x{}", i + 1), "MatMul", {fmt::format("x{}", i), "x0"});
  EXPECT_HOLDS(error_of([&] { Model::load(write("model.pbtxt", graph)); }), "missing");
  EXPECT_EQ(inspect(path("model.pbtxt"), {}, {"x1000"}).outputs.at(0).shape, (Shape{2000, 2000}));
}

}  // namespace
}  // namespace thaw::testing
