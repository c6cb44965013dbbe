// What a command may overwrite, and what it leaves behind.

#include <csignal>
#include <map>

#include "formats/support.h"
#include "import/text_graph.h"
#include "io/npy.h"
#include "support/shell.h"

namespace thaw::testing {
namespace {

const std::string kTrain = "train --net 'INPUT + FC-64 + OUTPUT' --data bars.npz --steps 1 ";

class Outputs : public test::Scratch {
 protected:
  Outputs() {
    test::fs::copy("tests/train/fixtures/bars.npz", path("bars.npz"));
    write("model.pbtxt", placeholder("x", {5000}) + constant("w", "FLOAT", "float_val: [1, 2]", {5000}) +
                             node("y", "Add", {"x", "w"}));
  }

  std::string thaw(const std::string& arguments, const std::string& before = "") const {
    return test::shell(fmt::format("cd '{}'; {} '{}' {}", path(""), before, THAW_EXECUTABLE, arguments));
  }

  std::map<std::string, std::string> everything() const {
    std::map<std::string, std::string> contents;
    for (const auto& entry : test::fs::recursive_directory_iterator(path("")))
      contents[entry.path()] = entry.is_directory() ? "" : io::read_file(entry.path());
    return contents;
  }

  void expect_harmless_refusal(const std::string& arguments, const std::string& cause,
                               const std::string& before = "") const {
    SCOPED_TRACE(arguments);
    const auto old = everything();
    const std::string printed = thaw(arguments, before);
    EXPECT_HOLDS(printed, cause);
    EXPECT_HOLDS(printed, "status 2");
    EXPECT_TRUE(everything() == old);
  }
};

// A limit on the size of files fails a write as a full disk does.
TEST_F(Outputs, AreNeverLeftHalfWritten) {
  ASSERT_EQ(thaw(kTrain + "--save net >/dev/null"), "");
  for (const char* name : {"a.npz", "a.npy", "a.onnx", "a.pb", "a.pbtxt"}) write(name, "old");
  for (const std::string& arguments :
       Names{"run model.pbtxt -i x=ramp --save a.npz", "run model.pbtxt -i x=ramp --save a.npy",
             "convert model.pbtxt --output a.onnx", "convert model.pbtxt --large_model --output a.onnx",
             "freeze model.pbtxt --output a.pb", "freeze model.pbtxt --output a.pbtxt", kTrain + "--save net",
             kTrain + "--save new"}) {
    expect_harmless_refusal(arguments, "cannot write", "ulimit -f 4;");
  }
}

TEST_F(Outputs, NotEvenByAKill) {
  write("a.npz", "old");
  const auto old = everything();
  const auto die_while_writing = [&] {
    const io::AtomicFile file(path("a.npz"));
    io::write_file(file.temporary_path(), "half");
    std::raise(SIGKILL);
  };
  EXPECT_EXIT(die_while_writing(), ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(read("a.npz"), "old");
}

TEST_F(Outputs, NeverReplaceAnInput) {
  for (const char* model : {"tf2", "checkpoint_v2"}) copy_fixture(model);
  write("tf2/assets.extra/warmup", "requests");
  io::write_npy(path("x.npy"), Tensor::zeros(DType::F32, {5000}));
  io::write_npz(path("x.npz"), {{"x", Tensor::zeros(DType::F32, {5000})}});
  test::fs::copy(path("model.pbtxt"), path("graph.data"));
  test::fs::create_symlink("x.npy", path("link.npy"));
  for (const char* part : {"tf2/saved_model.pb", "x.npz", "bars.npz"})
    test::fs::create_hard_link(path(part), path(test::fs::path(part).stem().string() + "_twin"));
  write("cases.yaml", "one: {model: model.pbtxt, feeds: x.npz}");

  for (const std::string& arguments : Names{
           "run model.pbtxt -i x=x.npy --save x.npy",
           "run model.pbtxt -i x=x.npy --save link.npy",
           "run model.pbtxt --feeds x.npz --save ./tf2/../x.npz",
           "check tf2 --json saved_model_twin",
           "check cases.yaml --junit x_twin",
           "bench tf2 --json saved_model_twin",
           "freeze tf2 --output tf2/saved_model.pb",
           "freeze tf2 --output tf2/assets/vocabulary.txt",
           "freeze tf2 --output tf2/assets.extra/warmup",
           "freeze tf2 --output tf2/variables/variables.index",
           "freeze checkpoint_v2 --output checkpoint_v2/checkpoint",
           "convert checkpoint_v2 --output checkpoint_v2/model.ckpt.data-00001-of-00002",
           "convert graph.data --large_model --output graph",
           kTrain + "--json bars_twin",
       }) {
    expect_harmless_refusal(arguments, "which is an input");
  }
  expect_harmless_refusal("check tf2 --json same --junit ./same", "overwritten by another result");
  // Beside the model's parts, and over an earlier result.
  for (int run = 0; run < 2; ++run) EXPECT_EQ(thaw("freeze tf2 --output tf2/frozen.pb >/dev/null"), "");
}

TEST_F(Outputs, AreWhatTheirNamesSay) {
  expect_harmless_refusal("run model.pbtxt -i x=ramp --save out.csv", ".npz or .npy");
  expect_harmless_refusal("convert model.pbtxt --output out.tflite", "end the name in .onnx");
  expect_harmless_refusal("convert model.pbtxt --output OUT.TFLITE", "end the name in .onnx");
  expect_harmless_refusal("freeze model.pbtxt --output out.onnx", "end the name in .pb");
  expect_harmless_refusal("check model.pbtxt --json out.csv", "end the name in .json");
  expect_harmless_refusal(kTrain + "--save out.keras", "it is a folder");
}

TEST_F(Outputs, TrainingReplacesOnlyWhatItSaved) {
  copy_fixture("tf2");
  expect_harmless_refusal(kTrain + "--save tf2", "exists already");
  for (int run = 0; run < 2; ++run) EXPECT_EQ(thaw(kTrain + "--save net >/dev/null"), "");
  expect_harmless_refusal("train net --data bars.npz --save net", "which is an input");
  write("net/assets.extra/warmup", "requests");
  expect_harmless_refusal(kTrain + "--save net", "exists already");
}

}  // namespace
}  // namespace thaw::testing
