#include <sys/wait.h>

#include <nlohmann/json.hpp>

#include "formats/support.h"
#include "io/npy.h"

namespace thaw::test {
namespace {

using namespace std::string_literals;

const std::string kDemo = "demo/fashion.pb";

struct Outcome {
  int status;
  std::string out;
  std::string err;
};

class Cli : public Scratch {
 protected:
  // The arguments go through the shell.
  Outcome thaw(const std::string& arguments) const {
    const int status = std::system(
        fmt::format("'{}' {} >{} 2>{}", THAW_EXECUTABLE, arguments, path("out"), path("err")).c_str());
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, io::read_file(path("out")),
            io::read_file(path("err"))};
  }

  std::string output_of(const std::string& arguments) const {
    const Outcome outcome = thaw(arguments);
    EXPECT_EQ(outcome.status, 0) << arguments << '\n' << outcome.err;
    return outcome.out;
  }

  void expect_refusal(const std::string& arguments, const Strings& parts) const {
    SCOPED_TRACE(arguments);
    const Outcome outcome = thaw(arguments);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_EQ(outcome.out, "");
    EXPECT_EQ(outcome.err.rfind("error: "), 0) << outcome.err;
    for (const std::string& part : parts) EXPECT_HOLDS(outcome.err, part);
  }

  std::string graph_with_unknown_ops() const {
    return write("unknown.pbtxt", R"(
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "a" op: "FirstOp" input: "x" }
        node { name: "b\033[2J" op: "SecondOp" input: "a" })");
  }
};

TEST_F(Cli, TheDemoGivesTensorFlowsAnswer) {
  const Outcome outcome =
      thaw("run " + kDemo + " -i image=demo/ankle-boot.png --pixels 0..1 --labels demo/labels.txt --top 2");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out,
            "probabilities:0  float32[1,10]\n      0.9171  ankle boot (9)\n      0.0717  sneaker (7)\n");
  EXPECT_HOLDS(outcome.err, "pixels 0..1");
}

TEST_F(Cli, TheTimeoutEndsAnEndlessModel) {
  const std::string model = write("endless.pbtxt", R"(
      node { name: "one" op: "Const" attr { key: "value" value { tensor { dtype: DT_INT32 int_val: 1 } } } }
      node { name: "enter" op: "Enter" input: "one" attr { key: "frame_name" value { s: "f" } } }
      node { name: "merge" op: "Merge" input: ["enter", "next"] }
      node { name: "nonzero" op: "Cast" input: "merge" attr { key: "DstT" value { type: DT_BOOL } } }
      node { name: "cond" op: "LoopCond" input: "nonzero" }
      node { name: "switch" op: "Switch" input: ["merge", "cond"] }
      node { name: "negated" op: "Neg" input: "switch:1" }
      node { name: "next" op: "NextIteration" input: "negated" }
      node { name: "exit" op: "Exit" input: "switch" }
      node { name: "v" op: "VariableV2" attr { key: "dtype" value { type: DT_INT32 } } }
      node { name: "init_all_tables" op: "Assign" input: ["v", "exit"] })");
  for (const std::string& command :
       {"run"s, "convert --output " + path("m.onnx"), "freeze --output " + path("m.pb")})
    expect_refusal(command + " " + model + " -o v --timeout 0.2", {"timeout of 0.2 seconds"});
  expect_refusal("run " + model + " --timeout -1", {"positive"});
  EXPECT_HOLDS(output_of("inspect " + model + " -o exit"), "exit");
}

TEST_F(Cli, LabelsAreReadAsEditorsSaveThem) {
  const std::string command = "run " + fixture("tf2") + " -i [1,3,2] --top 1 --labels ";
  EXPECT_HOLDS(output_of(command + write("labels",
                                         "\xEF\xBB\xBF"
                                         "a\r\n\r\n b, c \r\nd\r\n\r\n")),
               "  b, c (1)\n");
  const Outcome outcome = thaw(command + write("labels", "a\nb\n"));
  EXPECT_EQ(outcome.status, 2);
  EXPECT_HOLDS(outcome.err, "2 labels, which fit no output; \"y\" has 3 classes");
}

TEST_F(Cli, OptionsSettleWhatATableLeavesOpen) {
  const std::string command = "run " + fixture("tf2") + " -i " + write("x.csv", "0\n1,500\nTotal\n");
  expect_refusal(command, {"line 1 may be a header or data", "--header-lines 1"});
  EXPECT_EQ(output_of(command + " --header-lines 1 --footer-lines 1 --separator tab --decimal ,"),
            "y  float32[1]\n  [103]\n");
}

TEST_F(Cli, OutputsAreSummarised) {
  EXPECT_EQ(
      output_of("run " + fixture("checkpoint_v2") + " -i x=[[1,2],[0.5,0]] -o y words"),
      "y  float32[2,2]\n  [[311, 323],\n   [310.5, 321]]\nwords  string[3]\n  [\"ab\", \"\", \"xyz\"]\n");
  EXPECT_EQ(output_of("run " + fixture("tf2") + " -i x=ramp[100]"),
            "y  float32[100]\n  102, 104, 106, 108, ..., 294, 296, 298, 300\n"
            "  min 102, max 300 (element 99), mean 201\n");
}

TEST_F(Cli, ANodeWithNoOutputIsRunForItsEffects) {
  const std::string command =
      "run " + write("effects.pbtxt", R"(node { name: "init" op: "NoOp" })") + " -o init";
  EXPECT_EQ(output_of(command), "");
  expect_refusal(command + " --save " + path("init.npy"), {"no value to save"});
}

TEST_F(Cli, OptionsMayComeInAnyOrderAndForm) {
  const std::string model = fixture("tf2");
  io::write_npz(path("feeds.npz"),
                {{"zed", Tensor::vector<double>({12})}, {"alpha", Tensor::vector<int>({1})}});
  for (const std::string& arguments : {
           model + " -i zed=[12] -i alpha=[3] -o quotient",
           model + " -i zed=[12] alpha=[3] -o quotient --threads 1 --device cpu --tag serve",
           "-o quotient " + model + " --input=zed=[12] -i alpha=" + write("alpha.csv", "3\n"),
           "--checkpoint " + model + " --feeds " + path("feeds.npz") + " -i alpha=[3] -o quotient",
       }) {
    EXPECT_EQ(output_of("run " + arguments + " --signature ordered"), "quotient  float32[1]\n  [4]\n");
  }
  EXPECT_HOLDS(output_of("run --help"), "--feeds");
  EXPECT_HOLDS(output_of("--version"), "thaw ");
}

TEST_F(Cli, SavedKeysAreTheNamesAsGiven) {
  output_of("run " + fixture("checkpoint_v1") + " -i x:0=[[1,2]] -o y -o bias:0 --save " + path("out.npz"));
  const auto saved = io::read_npz(path("out.npz"));
  EXPECT_EQ(saved.size(), 2);
  EXPECT_EQ(to_doubles(saved.at("y")), (Numbers{311, 323}));
  EXPECT_EQ(to_doubles(saved.at("bias:0")), (Numbers{10, 20}));

  expect_refusal("run " + kDemo + " --save " + path("out.npz"), {"image"});
  EXPECT_EQ(io::read_npz(path("out.npz")).size(), 2);
  expect_refusal("run " + kDemo + " -i zeros --save " + write("notes.txt", "mine"), {"would overwrite"});
  expect_refusal("run " + kDemo + " -i zeros --save " + path("absent/out.npz"), {"cannot write"});
}

TEST_F(Cli, FreezingCutsAtEachOutputOfAnUnknownOp) {
  const std::string model = write("pair.pbtxt", R"(
      node { name: "pair" op: "Mystery" attr { key: "Tout" value { list { type: [DT_FLOAT, DT_FLOAT] } } } }
      node { name: "y" op: "Sub" input: ["pair", "pair:1"] })");
  const std::pair<const char*, const char*> cuts[] = {{"pair:0,pair:1", "pair_0"}, {"pair:1,pair:0", "pair"}};
  for (const auto& [inputs, first] : cuts) {
    EXPECT_HOLDS(
        output_of(fmt::format("freeze {} -o y --inputs {} --output {}", model, inputs, path("cut.pb"))),
        "pair_1:0  (was pair:1)");
    EXPECT_EQ(output_of(fmt::format("run {} -i {}=[5] pair_1=[3]", path("cut.pb"), first)),
              "y:0  float32[1]\n  [2]\n");
  }
}

TEST_F(Cli, InspectSuggestsACommandThatWorks) {
  fs::copy(kDemo, path("it's a model.pb"));
  for (const std::string& model :
       {'"' + path("it's a model.pb") + '"', fixture("tf2") + " --signature lookup"}) {
    const std::string report = output_of("inspect " + model);
    const size_t start = report.find("thaw run");
    ASSERT_NE(start, std::string::npos) << report;
    EXPECT_NE(output_of(report.substr(start + 5, report.find('\n', start) - start - 5)), "");
  }
  EXPECT_NE(output_of("inspect --ir " + kDemo), "");
}

TEST_F(Cli, InspectReportsAsJson) {
  const auto demo = nlohmann::json::parse(output_of("inspect --json " + kDemo));
  EXPECT_EQ(demo["runnable"], true);
  EXPECT_EQ(demo["inputs"][0]["shape"].get<Shape>(), (Shape{-1, 28, 28, 1}));
  EXPECT_EQ(demo["outputs"][0]["tensor"], "probabilities:0");
  EXPECT_EQ(demo["parameters"], 160 + 4640 + 15690);

  const auto blocked = nlohmann::json::parse(output_of("inspect --json " + graph_with_unknown_ops()));
  EXPECT_EQ(blocked["runnable"], false);
  EXPECT_EQ(blocked["blockers"].size(), 2);
  EXPECT_EQ(output_of("inspect " + graph_with_unknown_ops()).find('\033'), std::string::npos);
}

TEST_F(Cli, FilesThatAreNotModelsAreExplained) {
  const std::string lfs = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n";
  const auto half_of = [](const std::string& file) {
    return io::read_file(file).substr(0, fs::file_size(file) / 2);
  };
  write("serving/1/saved_model.pb", "");
  const std::pair<std::string, Strings> cases[] = {
      {path("absent.pb"), {"does not exist", "name a GraphDef"}},
      {write("empty.pb", ""), {"is empty", "download it again"}},
      {write("cut.pb", half_of(kDemo)), {"truncated", "download it again"}},
      {write("cut.meta", half_of(fixture("checkpoint_v2/model.ckpt.meta"))), {"truncated"}},
      {write("cut/saved_model.pb", half_of(fixture("tf2/saved_model.pb"))), {"truncated"}},
      {write("cut.pbtxt", half_of(fixture("tf1_text/saved_model.pbtxt"))), {"line ", "truncated"}},
      {"demo/labels.txt", {"not a TensorFlow model"}},
      {"demo/ankle-boot.png", {"not a TensorFlow model"}},
      {write("lfs.pb", lfs), {"Git LFS pointer", "git lfs pull"}},
      {write("page.pb", "\n<!DOCTYPE html>"), {"web page"}},
      {write("keras.h5", "\x89HDF\r\n\x1A\n"), {"Keras", "export"}},
      {fixture("keras_archive.keras"), {"Keras", "export"}},
      {write("model.tflite", "\x1C\0\0\0TFL3"s), {"truncated"}},
      {write("model.onnx", "\x08\x07\x12\x07tf2onnx\x3A\x02\x12\0"s), {"ONNX", "converted from"}},
      {fixture("weights_only"), {"no graph", "--checkpoint"}},
      {path("serving"), {"not itself a model", "serving/1"}},
  };
  for (const auto& [file, parts] : cases) {
    expect_refusal("run " + file, parts);
    expect_refusal("inspect " + file, parts);
  }

  const std::string run = "run " + copy_fixture("tf2") + " -i [1]";
  const std::string data = "tf2/variables/variables.data-00000-of-00001";
  flip_byte(data, 1);
  expect_refusal(run, {"bad checksum", "download it again"});
  write(data, lfs);
  expect_refusal(run, {"Git LFS pointer"});
  write(data, "1");
  expect_refusal(run, {"truncated"});
  fs::remove(path(data));
  expect_refusal(run, {"data-00000-of-00001\" is missing"});
}

TEST_F(Cli, BadArgumentsAreExplained) {
  const std::string run = "run " + kDemo;
  const std::pair<std::string, Strings> cases[] = {
      {"", {"no command", "inspect"}},
      {"rum " + kDemo, {"\"rum\" is not a command"}},
      {"run", {"no model"}},
      {run + " --frobnicate", {"--frobnicate", "thaw run --help"}},
      {run + " extra", {"unexpected argument \"extra\""}},
      {run + " --threads -1", {"whole number"}},
      {run + " -i zeros --device abacus", {"abacus"}},
      {run, {"image"}},
      {run + " -i imgae=zeros", {"imgae", "\"image"}},
      {run + " -i zeros -o probabilites", {"probabilites", "\"probabilities"}},
      {run + " -i image=zeros[1,10]", {"[1,10]", "[?,28,28,1]"}},
      {run + " -i image=zeros -i image:0=ramp", {"twice"}},
      {run + " -i 'image=\"text\"'", {"strings", "float32"}},
      {run + " -i image=" + fixture("pickled.npy"), {"pickled"}},
      {run + " -i image=demo/ankle-boot.png --pixels 0-1", {"not a pixel range"}},
      {run + " -i image=demo/ankle-boot.png", {"is not known", "--pixels 0..1, 0..255, -1..1"}},
      {run + " -i image=" + fixture("counting.npy") + " --pixels 0..1", {"scales only a JPEG or PNG"}},
      {"convert " + kDemo + " --constant image=demo/ankle-boot.png --output " + path("m.onnx"), {"--pixels"}},
      {run + " --feeds " + fixture("counting.npy"), {"not a .npz"}},
      {"run " + fixture("tf2") + " --signature absent", {"absent", "serving_default"}},
      {"run " + fixture("tf2") + " --signature ordered -i [1]", {"which input", "\"alpha\", \"zed\""}},
      {"run " + graph_with_unknown_ops() + " -i x=1", {"FirstOp", "SecondOp"}},
  };
  for (const auto& [arguments, parts] : cases) expect_refusal(arguments, parts);
}

}  // namespace
}  // namespace thaw::test
