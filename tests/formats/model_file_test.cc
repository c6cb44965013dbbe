#include "frontends/tensorflow/files/model_file.h"

#include <random>

#include "io/example.h"
#include "io/image.h"
#include "io/npy.h"
#include "support.h"
#include "thaw/model.h"

namespace thaw::test {
namespace {

using tf::read_model;
using ModelFiles = Scratch;

TEST_F(ModelFiles, AnyPartOfACheckpointNamesIt) {
  const std::string folder = fixture("checkpoint_v2");
  for (const char* name : {"", "/", "/checkpoint", "/model.ckpt", "/model.ckpt.meta", "/model.ckpt.index",
                           "/model.ckpt.data-00001-of-00002"}) {
    SCOPED_TRACE(name);
    for (const tf::ModelLocation& location : {tf::ModelLocation{folder + name}, {"", folder + name}}) {
      const tf::ModelFile model = read_model(location);
      EXPECT_EQ(model.format, "checkpoint");
      EXPECT_EQ(model.checkpoint->prefix(), folder + "/model.ckpt");
    }
    EXPECT_EQ(read_model({"demo/fashion.pb", folder + name}).checkpoint->prefix(), folder + "/model.ckpt");
  }
  EXPECT_EQ(read_model({fixture("checkpoint_v1/model.ckpt-00001-of-00002")}).format, "checkpoint (V1)");
}

TEST_F(ModelFiles, AnyPartOfASavedModelNamesIt) {
  for (const char* name :
       {"", "/saved_model.pb", "/variables", "/variables/variables", "/variables/variables.index"}) {
    const tf::ModelFile model = read_model({fixture("tf2") + name});
    EXPECT_EQ(model.path, fixture("tf2/saved_model.pb")) << name;
    EXPECT_EQ(model.checkpoint->prefix(), fixture("tf2/variables/variables")) << name;
  }
}

TEST_F(ModelFiles, ThePointerFileIsFollowedAfterTheFolderHasMoved) {
  const std::string folder = copy_fixture("checkpoint_v2");
  write("checkpoint_v2/older.index", "");
  const std::string original = fs::absolute(fixture("checkpoint_v2/model.ckpt"));
  for (const std::string& recorded :
       Strings{original, "/gone/model.ckpt", "run/model.ckpt", R"(C:\\run\\model.ckpt)"}) {
    write("checkpoint_v2/checkpoint", "model_checkpoint_path: \"" + recorded + "\"\r\n");
    EXPECT_EQ(read_model({folder}).checkpoint->prefix(), folder + "/model.ckpt") << recorded;
  }
  fs::remove(folder + "/checkpoint");
  EXPECT_ERROR(read_model({folder}), R"(several models: "model.ckpt", "older")");
}

TEST_F(ModelFiles, TagsAreASet) {
  EXPECT_EQ(read_model({fixture("tf1_text")}).tags, Strings{"serve"});
  EXPECT_EQ(read_model({fixture("tf1_text"), "", Strings{"gpu", "train"}}).tags, (Strings{"train", "gpu"}));
  EXPECT_ERROR(read_model({fixture("tf1_text"), "", Strings{"train"}}), R"(--tag "train,gpu" or "serve")");
}

TEST_F(ModelFiles, ATextSavedModelFindsItsAssetsAfterMoving) {
  const Model model = Model::load(copy_fixture("tf1_text"), {.tags = Strings{"train", "gpu"}});
  EXPECT_EQ(to_doubles(model.run({{"word", Tensor::vector(Strings{"one"})}}).at("id")), Numbers{11});
}

TEST_F(ModelFiles, ConcreteFunctionsStandInForSignatures) {
  const auto call = [](const std::string& signature, const std::string& input, const Tensor& value) {
    const NamedTensors results =
        Model::load(fixture("no_signature"), {.signature = signature}).run({{input, value}});
    return std::pair(results.begin()->first, to_doubles(results.begin()->second));
  };
  EXPECT_EQ(call("", "x", Tensor::vector<float>({3})), std::pair(std::string("output_0"), Numbers{106.5}));
  EXPECT_EQ(call("__call__.1", "x", Tensor::vector<float>({3})).second, Numbers{0});
  EXPECT_EQ(call("lookup", "word", Tensor::vector(Strings{"two"})), std::pair(std::string("id"), Numbers{2}));
}

TEST_F(ModelFiles, TextGraphsAreReadAsEditorsSaveThem) {
  const std::string text =
      "\xEF\xBB\xBF# A comment.\r\nnode {\r\n  name: 'a'\r\n  op: 'NoOp'\r\n}\r\n"
      "versions { producer: 7 from_the_future { x: [1, 2] } }";
  EXPECT_EQ(read_model({write("graph.pbtxt", text)}).graph.producer, 7);
  EXPECT_ERROR(read_model({write("typo.pbtxt", "node {\n name: 'a' op: 'Neg'\n inptu: 'b' }")}), "line 3");
}

TEST_F(ModelFiles, PathsStayInsideTheFolder) {
  const std::string folder = path("repository/snapshots/abc");
  write("repository/snapshots/abc/assets/plain", "");
  fs::create_symlink(write("repository/blobs/123", ""), folder + "/assets/blob");
  fs::create_symlink(write("secret", ""), folder + "/assets/link");
  fs::create_directory_symlink(path(""), folder + "/up");
  for (const char* name : {"/assets/plain", "/assets/blob", "/assets/absent"}) {
    EXPECT_EQ(io::path_inside(folder, name + 1), folder + name);
    EXPECT_EQ(io::path_inside(folder, folder + name), folder + name);
  }
  for (const std::string& name : Strings{"..", "../abcd/x", "assets/link", "up/secret", "absent/../up/secret",
                                         "../../blobs/123", path("secret")}) {
    EXPECT_ERROR(io::path_inside(folder, name), "outside its folder") << name;
  }
}

TEST_F(ModelFiles, AnUnfinishedWriteLeavesTheOldFile) {
  const std::string target = write("folder/file", "old");
  {
    const io::AtomicFile file(target);
    io::write_file(file.temporary_path(), "half");
  }
  EXPECT_EQ(io::read_file(target), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(path("folder")), {}), 1);
  io::write_file(target, "new");
  EXPECT_EQ(io::read_file(target), "new");
}

TEST(Example, ListsArePackedOrNotAndTheLastOfANameCounts) {
  using namespace std::string_literals;
  const auto example = [](char name, const std::string& feature) {
    const auto sized = [](const std::string& bytes) { return static_cast<char>(bytes.size()) + bytes; };
    return "\x0A" + sized("\x0A" + sized("\x0A\x01"s + name + "\x12" + sized(feature)));
  };
  io::FeatureValues pool;
  std::map<std::string, io::Feature> features;
  const auto keep = [&](std::string_view name, std::string_view message) {
    features[std::string(name)] = {message, pool};
  };
  io::for_each_feature(example('a', "\x0A\x03\x0A\x01x") + example('b', "\x1A\x06\x0A\x02\x01\x02\x08\x03") +
                           example('a', "\x12\x05\x0D\0\0\x80\x3F"s),
                       keep);
  EXPECT_EQ(features.at("a").kind, io::Feature::Kind::Float);
  EXPECT_EQ(features.at("a").size, 1);
  EXPECT_EQ(features.at("b").size, 3);
  EXPECT_EQ(pool.floats, std::vector<float>{1});
  EXPECT_EQ(pool.integers, (std::vector<int64_t>{1, 2, 3}));
  EXPECT_ERROR(io::for_each_feature("plain text", keep), "not a serialized tf.Example");
}

void read_everything(const std::string& path) {
  if (path.ends_with(".npz")) return void(io::read_npz(path));
  if (path.ends_with(".npy")) return void(io::read_npy(path));
  if (path.ends_with(".jpg") || path.ends_with(".png")) return void(io::decode_picture(io::read_file(path)));
  const tf::ModelFile model = read_model({path});
  for (const tf::NodeDef& node : model.graph.nodes) {
    for (const auto& [name, attribute] : node.attributes) {
      for (const tf::LazyTensor& tensor : attribute.tensors) {
        if (element_count(tensor.shape()) < 1 << 20) tensor.get();
      }
    }
  }
  if (!model.checkpoint) return;
  for (const auto& entry : model.checkpoint->entries()) model.checkpoint->read(entry.key);
}

// Any other outcome, such as a crash or another exception, fails the test.
TEST_F(ModelFiles, DamagedFilesAreReadOrGiveAnError) {
  fs::copy(fixture(""), path(""), fs::copy_options::recursive);
  std::mt19937 random(1);
  for (const char* name :
       {"no_signature/saved_model.pb", "tf1_text/saved_model.pbtxt", "tf2/variables/variables.index",
        "tf2/variables/variables.data-00000-of-00001", "checkpoint_v2/model.ckpt.meta",
        "checkpoint_v2/checkpoint", "checkpoint_v1/model.ckpt-00000-of-00002", "arrays.npz", "counting.npy",
        "turned6.jpg", "palette.png"}) {
    const std::string intact = io::read_file(path(name));
    int errors = 0;
    for (int trial = 0; trial < 200; ++trial) {
      std::string damaged = intact;
      if (trial % 4 == 0) {
        damaged.resize(random() % intact.size());
      } else {
        damaged[random() % intact.size()] ^= 1 << random() % 8;
      }
      errors += !error_of([&] { read_everything(write(name, damaged)); }).empty();
    }
    EXPECT_GT(errors, 0) << name;
    EXPECT_EQ(error_of([&] { read_everything(write(name, intact)); }), "");
  }
}

}  // namespace
}  // namespace thaw::test
