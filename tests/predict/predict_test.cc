// What `thaw predict` writes, and which rows it lets share a call.

#include "tools/predict/predict.h"

#include <cmath>

#include "base/shape.h"
#include "base/text.h"
#include "formats/support.h"
#include "import/text_graph.h"
#include "io/npy.h"
#include "io/wav.h"
#include "support/shell.h"

namespace thaw::test {
namespace {

using testing::attr;
using testing::constant;
using testing::node;
using testing::placeholder;

std::string doubling(const Shape& shape) { return placeholder("x", shape) + node("y", "AddV2", {"x", "x"}); }

// Each row's answer depends on the others.
std::string centring(const Shape& shape) {
  return placeholder("x", shape) + constant("axis", "INT32", "int_val: 0") +
         node("mean", "Mean", {"x", "axis"}) + node("y", "Sub", {"x", "mean"});
}

const std::string kLookUp = placeholder("x", {kUnknown}, "INT32") +
                            constant("table", "FLOAT", "float_val: [10, 20, 30]", {3}) +
                            node("y", "Gather", {"table", "x"});

class Predict : public Scratch {
 protected:
  std::string scored(const std::string& graph, std::string_view data, const std::string& input = "in.csv",
                     const std::string& output = "out.csv") {
    job_.inputs = {write(input, data)};
    job_.output = path(output);
    predict::predict(testing::load(graph, {.device = job_.device}), job_);
    return read(output);
  }

  // In the test's folder.
  std::string thaw(const std::string& arguments) const {
    return shell(fmt::format("cd {} && '{}' {}", path(""), THAW_EXECUTABLE, arguments));
  }

  predict::Job job_;
};

TEST_F(Predict, RowsKeepTheirOrderInAnyBatchAndOnAnyThreads) {
  std::string table = "x\n", expected = "y:0\n";
  for (int row = 0; row < 1100; ++row) {
    table += fmt::format("{}\n", row);
    expected += fmt::format("{}\n", 2 * row);
  }
  for (const auto& [batch, threads] : {std::pair{0, 0}, {7, 0}, {7, 1}, {2000, 3}}) {
    job_.batch = batch;
    job_.device.threads = threads;
    EXPECT_EQ(scored(doubling({kUnknown, 1}), table), expected) << batch << ", " << threads;
  }
}

TEST_F(Predict, AnInputMayHaveAFixedBatchOrNone) {
  for (const Shape& shape : {Shape{kUnknown, 2}, {1, 2}, {2, 2}, {2}, {kUnknown, kUnknown}})
    EXPECT_EQ(scored(doubling(shape), "1,2\n3,4\n5,6\n"), "y:0_0,y:0_1\n2,4\n6,8\n10,12\n")
        << to_string(shape);
  EXPECT_EQ(scored(doubling({}), "1\n2\n"), "y:0\n2\n4\n");
}

TEST_F(Predict, RowsThatDependOnEachOtherAreNotCut) {
  job_.batch = 2;
  EXPECT_EQ(scored(centring({kUnknown}), "x\n1\n2\n3\n6\n"), "y:0\n-2\n-1\n0\n3\n");
  EXPECT_ERROR(scored(centring({2, 1}), "x\n1\n2\n3\n"), "copies to fill it up might change their answers");
  job_.fetches = {"mean"};
  EXPECT_ERROR(scored(centring({kUnknown}), "x\n1\n2\n"), "\"mean\" has shape [] for 2 examples");
  job_.fetches = {};
  job_.assume_independent_rows = true;
  EXPECT_EQ(scored(centring({kUnknown}), "x\n1\n2\n3\n6\n"), "y:0\n-0.5\n0.5\n-1.5\n1.5\n");
}

TEST_F(Predict, RowsThatDependOnEachOtherAreNotSortedByShapeOrFilledUp) {
  EXPECT_ERROR(scored(centring({kUnknown, kUnknown}), "[1,2]\n[1,2,3]\n[5,6]\n", "in.jsonl", "out.jsonl"),
               "line 2: its shape differs");
  const std::string graph =
      placeholder("x", {3}, "INT32") + constant("table", "FLOAT", "float_val: [10, 20, 30]", {3}) +
      node("found", "Gather", {"table", "x"}) + constant("axis", "INT32", "int_val: 0") +
      node("mean", "Mean", {"found", "axis"}) + node("y", "Sub", {"found", "mean"});
  job_.skip_bad = true;
  EXPECT_EQ(scored(graph, "x\n0\n1\n2\n"), "y:0,error\n-10,\n0,\n10,\n");
  EXPECT_ERROR(scored(graph, "x\n0\n9\n2\n"), "copies to fill it up might change their answers");
}

TEST_F(Predict, AConstantIsCopiedOnlyWhereEachExampleNeedsOne) {
  const std::string feeds = placeholder("x", {kUnknown}) + placeholder("w", {kUnknown});
  job_.constants = {{"w", Tensor::vector<float>({10})}};
  EXPECT_EQ(scored(feeds + constant("axis", "INT32", "int_val: 0") + node("sum", "Sum", {"w", "axis"}) +
                       node("y", "Mul", {"x", "sum"}),
                   "x\n1\n2\n3\n"),
            "y:0\n10\n20\n30\n");
  EXPECT_EQ(scored(feeds + node("y", "Pack", {"x", "w"}, attr("axis", "i: 1")), "x\n1\n2\n"),
            "y:0_0,y:0_1\n1,10\n2,10\n");
}

TEST_F(Predict, OneFindIsStillAListOfFinds) {
  const std::string graph = placeholder("x", {1, 2}) + node("y", "Where", {"x"});
  EXPECT_EQ(scored(graph, "[0,0]\n[0,5]\n[5,5]\n", "in.jsonl", "out.jsonl"),
            "{\"y:0\":[]}\n{\"y:0\":[[0,1]]}\n{\"y:0\":[[0,0],[0,1]]}\n");
  const std::string partly_open =
      placeholder("a", {kUnknown, 1}) + placeholder("b", {1, 1}) + node("y", "AddV2", {"a", "b"});
  EXPECT_EQ(scored(partly_open, "a,b\n1,2\n", "in.csv", "out.jsonl"), "{\"y:0\":[3]}\n");
}

TEST_F(Predict, FilesOfAnySizeAreDecodedOneAtATime) {
  for (const char* name : {"a.wav", "b.wav", "c.wav"})
    job_.inputs.push_back(write(name, io::encode_wav(Tensor::of<float>({1, 1}, {0.25}), 8000)));
  job_.output = path("out.csv");
  const auto chunks = [&](const Shape& shape) {
    int count = 0;
    job_.on_progress = [&](const predict::Progress&) { ++count; };
    predict::predict(testing::load(doubling(shape)), job_);
    return count;
  };
  EXPECT_EQ(chunks({kUnknown, kUnknown}), 3);
  EXPECT_EQ(chunks({kUnknown, 4}), 1);
}

TEST_F(Predict, ARowOfAListThatNamesNoFileIsABadRow) {
  write("m.pbtxt", doubling({kUnknown, 3}));
  write("a.wav", io::encode_wav(Tensor::of<float>({2, 1}, {0.25, 0.5}), 8000));
  write("list.csv", "id,clip,n\n1,a.wav,x\n2,,y\n3\n4,a.wav,z\n");
  const std::string command = "predict m.pbtxt list.csv --keep 'id, n' --output out.csv";
  EXPECT_HOLDS(thaw(command), "error: \"list.csv\", line 3: it names no file");
  EXPECT_HOLDS(thaw(command + " --skip-bad"), "2 bad row(s)");
  const Strings lines = split(read("out.csv"), '\n');
  ASSERT_EQ(lines.size(), 5);
  EXPECT_EQ(lines[2], R"(,2,y,,,,"""list.csv"", line 3: it names no file")");
  EXPECT_HOLDS(lines[3], "line 4: it has 1 cell(s)");
  EXPECT_EQ(lines[4], "a.wav,4,z,0.5,1,0,");
}

TEST_F(Predict, AMissingIntegerNeverPassesForZero) {
  job_.reading.keep = {"id"};
  const std::string first = "{\"x\": 0, \"id\": 5}\n";
  EXPECT_ERROR(scored(kLookUp, first + "{\"x\": 1, \"id\": null}\n", "in.jsonl", "out.npz"),
               "a row has no \"id\"");
  job_.skip_bad = true;
  scored(kLookUp, first + "?\n", "in.jsonl", "out.npz");
  EXPECT_EQ(to_doubles(io::read_npz(path("out.npz")).at("id")), (Numbers{5, 0}));
}

TEST_F(Predict, AScalarInAnArchiveIsASetting) {
  io::write_npz(path("in.npz"),
                {{"x", Tensor::of<float>({3, 2}, {1, 2, 3, 4, 5, 6})}, {"rate", Tensor::scalar(0.5)}});
  const std::string graph = placeholder("x", {kUnknown, 2}) +
                            node("rate", "Placeholder", {}, attr("dtype", "type: DT_FLOAT")) +
                            node("y", "RealDiv", {"x", "rate"});
  EXPECT_EQ(scored(graph, read("in.npz"), "in.npz"), "y:0_0,y:0_1\n2,4\n6,8\n10,12\n");
}

TEST_F(Predict, TooManyRowsForOneCallAreRefused) {
  // Each row is spread over 128 MB.
  const std::string graph = centring({kUnknown, 1}) +
                            constant("times", "INT32", "int_val: [1, 33554432]", {2}) +
                            node("wide", "Tile", {"y", "times"});
  EXPECT_ERROR(scored(graph, "x\n1\n2\n3\n"), "more than 2 rows, too many for one call");
}

TEST_F(Predict, AModelWithStateSeesEachRowOnceAndInOrder) {
  const std::string type = attr("dtype", "type: DT_FLOAT");
  const std::string graph =
      placeholder("x") + node("sum", "VarHandleOp", {}, testing::typed({})) +
      node("known", "VarIsInitializedOp", {"sum"}) + node("gate", "Switch", {"x", "known"}) +
      node("first", "AssignVariableOp", {"sum", "gate:0"}, type) +
      node("later", "AssignAddVariableOp", {"sum", "gate:1"}, type) +
      node("left", "Identity", {"gate:0", "^first"}) + node("right", "Identity", {"gate:1", "^later"}) +
      node("done", "Merge", {"left", "right"}) + node("y", "ReadVariableOp", {"sum", "^done"}, type);
  std::string table = "x\n", expected = "y\n";
  for (int row = 1; row <= 300; ++row) {
    table += fmt::format("{}\n", row);
    expected += fmt::format("{}\n", row * (row + 1) / 2);
  }
  job_.fetches = {"y"};
  EXPECT_EQ(scored(graph, table), expected);
}

TEST_F(Predict, ABadRowStopsItAndLeavesTheOldOutput) {
  write("out.csv", "old");
  job_.batch = 2;
  EXPECT_ERROR(scored(kLookUp, "x\n0\n1\n2\n1\n0\n3\n1\nseven\n"), "in.csv\", line 7: ");
  EXPECT_ERROR(scored(kLookUp, "x\n0\n1\nseven\n1\n3\n"), "in.csv\", line 4: \"seven\"");
  EXPECT_ERROR(scored(kLookUp, "x\n"), "holds no examples");
  EXPECT_EQ(read("out.csv"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(path("")), {}), 2);
}

TEST_F(Predict, BadRowsMayBeMarkedInstead) {
  job_.skip_bad = true;
  job_.batch = 2;
  job_.reading.keep = {"id"};
  const std::string table = "id,x\na,?\nb,9\nc,0\nd,-1\ne,2\n";
  const Strings lines = split(scored(kLookUp, table), '\n');
  ASSERT_EQ(lines.size(), 6);
  EXPECT_EQ(lines[0], "id,y:0,error");
  EXPECT_HOLDS(lines[1], "line 2: \"\"?\"\" in column \"\"x\"\" is not a plain number");
  EXPECT_TRUE(lines[2].starts_with("b,,\"")) << lines[2];
  EXPECT_EQ(lines[3], "c,10,");
  EXPECT_HOLDS(lines[4], "line 5");
  EXPECT_EQ(lines[5], "e,30,");
  EXPECT_HOLDS(scored(kLookUp, table, "in.csv", "out.jsonl"),
               "{\"id\":\"c\",\"y:0\":10,\"error\":null}\n{\"id\":\"d\",\"y:0\":null,");

  scored(kLookUp, table, "in.csv", "out.npz");
  const NamedTensors arrays = io::read_npz(path("out.npz"));
  EXPECT_EQ(strings_of(arrays.at("id")), (Strings{"a", "b", "c", "d", "e"}));
  EXPECT_TRUE(std::isnan(to_doubles(arrays.at("y:0"))[3]));
  EXPECT_EQ(to_doubles(arrays.at("y:0"))[4], 30);
  EXPECT_EQ(strings_of(arrays.at("error"))[4], "");
  EXPECT_ERROR(scored(kLookUp, "id,x\na,8\nb,9\n"), "all 2 row(s) are bad, starting with");
}

TEST_F(Predict, TextStaysText) {
  const std::string graph = placeholder("x", {kUnknown}, "STRING") + node("=y", "Identity", {"x"});
  const std::string texts = R"json("=1+1"
" @SUM(A1)"
"-2+3"
"+cmd|a"
"\t=1"
"a;=1; b;-5\r\n@c"
"-5"
"007"
"say \"a,\nb\""
""
)json";
  EXPECT_EQ(scored(graph, texts, "in.jsonl"),
            "'=y:0\n'=1+1\n' @SUM(A1)\n'-2+3\n'+cmd|a\n\"'\t=1\"\n\"a;'=1; b;-5\r\n'@c\"\n-5\n007\n\"say "
            "\"\"a,\nb\"\"\"\n\"\"\n");
  EXPECT_EQ(scored(graph, texts, "in.jsonl", "out.jsonl"),
            "{\"=y:0\":" + join(split(texts, '\n'), "}\n{\"=y:0\":") + "}\n");
}

TEST_F(Predict, RowsOfOtherShapesSuitOnlyJsonLines) {
  const std::string graph = doubling({kUnknown, kUnknown});
  const std::string rows = "{\"x\": [1], \"id\": 7}\n{\"x\": [2, 3e38], \"id\": \"b\"}\n{\"x\": [0.05]}\n";
  EXPECT_ERROR(scored(graph, rows, "in.jsonl"), "write a .jsonl file");
  EXPECT_ERROR(scored(graph, rows, "in.jsonl", "out.npz"), "write a .jsonl file");
  job_.reading.keep = {"id"};
  EXPECT_EQ(scored(graph, rows, "in.jsonl", "out.jsonl"),
            "{\"id\":7,\"y:0\":[2]}\n{\"id\":\"b\",\"y:0\":[4,null]}\n{\"id\":null,\"y:0\":[0.1]}\n");
  job_.reading.keep = {"idd"};
  EXPECT_ERROR(scored(graph, rows, "in.jsonl", "out.jsonl"), "no example has \"idd\"");
}

TEST_F(Predict, LabelsAddTheBestClassAndTopReplacesTheScores) {
  const std::string graph = doubling({kUnknown, 3}), table = "1,3,2\n5,4,5\n";
  job_.labels = write("labels.txt", "cat\ndog\n=fox\n");
  EXPECT_EQ(scored(graph, table),
            "top_label,top_class,top_score,y:0_0,y:0_1,y:0_2\ndog,1,6,2,6,4\ncat,0,10,10,8,10\n");
  job_.top = 2;
  EXPECT_EQ(scored(graph, table),
            "top_label_0,top_label_1,top_class_0,top_class_1,top_score_0,top_score_1\ndog,'=fox,1,2,6,4\ncat,"
            "'=fox,0,2,10,10\n");
  write("labels.txt", "cat\ndog\n");
  EXPECT_ERROR(scored(graph, table), "has 2 labels, which fit no output; \"y:0\" has 3 classes");
  job_.labels = "";
  job_.top = 1;
  EXPECT_EQ(scored(graph, table), "top_class,top_score\n1,6\n0,10\n");
  job_.reading.keep = {"top_class"};
  EXPECT_ERROR(scored(graph, "top_class,a,b,c\n0,1,2,3\n"), "two columns named \"top_class\"");
}

TEST_F(Predict, TheCommandScoresPicturesAsRunDoes) {
  fs::copy("demo", path("demo"));
  write("photos/a/boot.png", read("demo/ankle-boot.png"));
  write("photos/b.jpg", io::read_file(fixture("rgb.jpg")));
  const std::string command = "predict demo/fashion.pb photos --output out.npz";
  EXPECT_HOLDS(thaw(command + " --skip-bad"), "range of pixels is not known");
  EXPECT_HOLDS(thaw(command + " --pixels 0..1 --batch 1"), "wrote 2 rows to out.npz");
  const NamedTensors arrays = io::read_npz(path("out.npz"));
  EXPECT_EQ(strings_of(arrays.at("file")), (Strings{"photos/a/boot.png", "photos/b.jpg"}));
  Numbers expected;
  for (const std::string& file : strings_of(arrays.at("file"))) {
    thaw("run demo/fashion.pb --pixels 0..1 --save one.npy -i " + file);
    std::ranges::copy(to_doubles(io::read_npy(path("one.npy"))), std::back_inserter(expected));
  }
  EXPECT_EQ(to_doubles(arrays.at("probabilities:0")), expected);
  EXPECT_HOLDS(thaw("run demo/fashion.pb --pixels 0..1 -i photos"), "float32[2,10]");

  write("photos/old.csv", "file\n");
  EXPECT_HOLDS(thaw("predict demo/fashion.pb photos --pixels 0..1 --keep file --output photos/old.csv"),
               "wrote 2 rows");
  io::write_npy(path("bytes.npy"), Tensor::zeros(DType::U8, {2, 28, 28}));
  EXPECT_HOLDS(thaw("predict demo/fashion.pb bytes.npy --pixels 0..1 --output out.csv"),
               "scales only pictures");

  write("photos/c.jpg", read("photos/b.jpg").substr(0, 100));
  EXPECT_HOLDS(thaw(command + " --pixels 0..1"), "error: \"photos/c.jpg\": ");
  EXPECT_HOLDS(thaw(command + " --pixels 0..1 --skip-bad"), "1 bad row(s)");
}

TEST_F(Predict, TheCommandTakesConstantsAndSparesItsInputs) {
  write("m.pbtxt", placeholder("a", {kUnknown, 1}) + placeholder("b", {kUnknown, 1}) + placeholder("k") +
                       node("sum", "AddV2", {"a", "b"}) + node("y", "Mul", {"sum", "k"}));
  write("1.csv", "a,note\n1,x\n2,y\n");
  write("2.jsonl", "{\"a\": 3, \"note\": \"z\"}\n");
  EXPECT_EQ(thaw("predict m.pbtxt -i b=10 1.csv --keep note 2.jsonl -i k=2 --output out.csv"),
            "wrote 3 rows to out.csv\n");
  EXPECT_EQ(read("out.csv"), "note,y:0\nx,22\ny,24\nz,26\n");
  EXPECT_HOLDS(thaw("predict m.pbtxt 2.jsonl 1.csv -i b=1 -i k=1 --output 1.csv"), "which is an input");
  EXPECT_HOLDS(thaw("predict m.pbtxt 1.csv --output out.txt"), "end the name in .csv or .jsonl or .npz");
  EXPECT_HOLDS(thaw("predict m.pbtxt 1.csv absent.csv --output out.csv"), "cannot read \"absent.csv\"");
}

TEST_F(Predict, RunTakesTheSameKindsOfValue) {
  write("m.pbtxt",
        placeholder("a", {kUnknown, 1}) + placeholder("b", {kUnknown, 1}) + node("y", "Sub", {"a", "b"}));
  write("t.csv", "b,name,a\n1,x,5\n2,y,9\n");
  write("t.jsonl", "{\"a\": 5, \"b\": 1}\n{\"b\": 2, \"a\": 9}\n");
  io::write_npz(path("t.npz"), {{"a", Tensor::vector<float>({5, 9})}, {"b", Tensor::vector<int>({1, 2})}});
  for (const std::string feeds : {"--feeds t.csv", "--feeds t.jsonl", "--feeds t.npz", "-i a=t.csv b=t.jsonl",
                                  "--feeds t.csv -i b=[1,2]"})
    EXPECT_EQ(thaw("run m.pbtxt " + feeds), "y:0  float32[2,1]\n  [[4],\n   [7]]\n") << feeds;
  EXPECT_EQ(thaw("run m.pbtxt -i a=5 b=1"), "y:0  float32[1,1]\n  [[4]]\n");

  write("sound.pbtxt", doubling({kUnknown}));
  write("clip.wav", io::encode_wav(Tensor::of<float>({2, 1}, {0.25, -0.5}), 8000));
  write("map.csv", "index,display_name\n1,low\n0,high\n");
  EXPECT_HOLDS(thaw("run sound.pbtxt -i clip.wav --labels map.csv"),
               "0.5000  high (0)\n     -1.0000  low (1)\n");
}

}  // namespace
}  // namespace thaw::test
