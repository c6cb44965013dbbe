// `thaw check` and `thaw bench`, as a user runs them. The real peers are in tests/tensorflow.

#include <sys/wait.h>

#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "io/npy.h"
#include "tools/bench/bench_reports.h"
#include "tools/check/case_folder.h"
#include "tools/check/json.h"
#include "tools/support.h"

namespace thaw::tools {
namespace {

// y = relu(x * w) + x
constexpr const char* kGraph = R"(
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: -1 } dim { size: 2 } } } } }
node { name: "w" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape {} float_val: 3 } } } }
node { name: "a/scaled" op: "Mul" input: "x" input: "w" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "a/active" op: "Relu" input: "a/scaled" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "y" op: "AddV2" input: "a/active" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
)";

Tensor row(float a, float b) { return Tensor::of<float>({1, 2}, {a, b}); }

class Commands : public Scratch {
 protected:
  void SetUp() override {
    Scratch::SetUp();
    write("case/model.pbtxt", kGraph);
    write_case(path("case"), {.model = {.path = "model.pbtxt"},
                              .feeds = {{"x:0", row(1, 2)}},
                              .expected = {{"y:0", row(4, 8)}},
                              .intermediates = {{"w:0", Tensor::scalar(3.0F)},
                                                {"a/scaled:0", row(3, 6)},
                                                {"a/active:0", row(3, 6)},
                                                {"y:0", row(4, 8)}}});
  }

  // Both of its streams.
  std::string thaw(const std::string& arguments, int status) const {
    const int ended =
        std::system(fmt::format("cd '{}' && '{}' {} >out 2>&1", path(""), THAW_PROGRAM, arguments).c_str());
    EXPECT_EQ(WEXITSTATUS(ended), status) << arguments << "\n" << read("out");
    return read("out");
  }

  void fake_python(const std::string& script) const {
    std::filesystem::permissions(write("python", "#!/bin/sh\n" + script + "\n"),
                                 std::filesystem::perms::owner_all);
  }
};

TEST_F(Commands, CheckAtALowerPrecisionCountsTheTopClasses) {
  io::write_npz(path("case/feeds.npz"), {{"x:0", Tensor::of<float>({3, 2}, {1, 2, 2, 1, 1, 3})}});
  io::write_npz(path("case/expected.npz"), {{"y:0", Tensor::of<float>({3, 2}, {4, 8, 8, 9, 4, 12})}});
  const std::string report = thaw("check case --precision bf16", 1);
  EXPECT_HOLDS(report, "\"y:0\": the top class is the same in 2 of 3 rows");
  EXPECT_HOLDS(report, "give --atol");
}

TEST_F(Commands, CheckGivesEachEntryItsStatus) {
  io::write_npz(path("wrong.npz"), {{"y", row(4, 9)}});
  write("m.yaml", R"(
missing: {model: nothing.pb}
right: {model: case/model.pbtxt, feeds: case/feeds.npz, expected: case/expected.npz}
ramp: {model: case/model.pbtxt, input_get: get_ramp, inputs: {x: [1, 2], gone: [1]}, expected: case/expected.npz}
literal: {model: case/model.pbtxt, more_inputs: {x: [[1, 2]]}, expected: case/expected.npz}
wrong: {model: case/model.pbtxt, feeds: case/feeds.npz, expected: wrong.npz}
unchecked: {model: case/model.pbtxt, feeds: case/feeds.npz, outputs: [y:0]}
idle: {model: case/model.pbtxt, feeds: case/feeds.npz, expected: case/expected.npz, disabled: true}
lite: {model: m.tflite, url: 'module://p/C'}
)");
  const std::string table = thaw("check m.yaml --json r.json --junit r.xml", 1);
  EXPECT_TRUE(holds(table, "3 passed; 2 failed; 1 ran, unchecked; 1 skipped; 1 unsupported"));
  EXPECT_TRUE(holds(table, "at [0,1] got 8, expected 9"));
  EXPECT_TRUE(holds(table, "no input \"gone\""));
  EXPECT_TRUE(holds(read("r.json"), "\"status\": \"ran, unchecked\""));
  EXPECT_TRUE(holds(read("r.xml"), R"(tests="8" failures="3" errors="0" skipped="2")"));

  EXPECT_TRUE(holds(thaw("check --config m.yaml --tests idle,right", 0), "2 passed\n"));
  EXPECT_TRUE(holds(thaw("check m.yaml --tests 'idl?' --include-disabled", 0), "1 passed\n"));
  EXPECT_TRUE(holds(thaw("check m.yaml --tests 'idl?'", 1), "no case ran"));
  EXPECT_TRUE(holds(thaw("check m.yaml --tests wrong --rtol 0.2", 0), "1 passed\n"));
  EXPECT_TRUE(holds(thaw("check m.yaml --tests wrong -i 'x=[[1,2.25]]'", 0), "1 passed\n"));
  EXPECT_TRUE(holds(thaw("check nothing.pb", 2), "does not exist"));
  EXPECT_TRUE(holds(thaw("check m.yaml --list", 0), "idle\nlite\nliteral\n"));
  EXPECT_TRUE(holds(thaw("check m.yaml --json m.yaml", 2), "would overwrite"));
  EXPECT_TRUE(holds(thaw("check m.yaml --against caffe2", 2), "no engine \"caffe2\""));
  EXPECT_TRUE(holds(thaw("check m.yaml --onnx-file out", 2), "add --backend onnxruntime"));
}

TEST_F(Commands, ComparingNothingIsNoPass) {
  write("m.yaml", R"(
right: {model: case/model.pbtxt, feeds: case/feeds.npz, expected: case/expected.npz}
unchecked: {model: case/model.pbtxt, feeds: case/feeds.npz, outputs: [y:0]}
waived: {model: case/model.pbtxt, feeds: case/feeds.npz, outputs: [y:0], skip_tensorflow: true}
)");
  EXPECT_TRUE(holds(thaw("check case/model.pbtxt", 1), "nothing was compared"));
  thaw("check m.yaml --tests right,unchecked", 1);
  thaw("check m.yaml --tests waived --against tensorflow", 1);
  fake_python("exit 127");
  thaw("check m.yaml --tests right,waived --against tensorflow --python ./python", 0);
  write("any.yaml", "any: {model: case/model.pbtxt, expected: case/expected.npz, ptol: 1}");
  EXPECT_TRUE(holds(thaw("check any.yaml", 2), "ptol must be below 1"));
}

TEST_F(Commands, AStoredExpectationMayBeEmptyOrNaN) {
  for (const Tensor& value : {row(NAN, NAN), Tensor(DType::F32, {0, 2})}) {
    write_case(path("case"),
               {.model = {.path = "model.pbtxt"}, .feeds = {{"x:0", value}}, .expected = {{"y:0", value}}});
    EXPECT_TRUE(holds(thaw("check case", 0), "1 passed"));
  }
}

TEST_F(Commands, AMaskDoesNotWidenARecordedCasesTolerance) {
  write_case(path("case"), {.model = {.path = "model.pbtxt"},
                            .feeds = {{"x:0", row(1, -1e9)}},
                            .expected = {{"y:0", row(4, -1e9)}}});
  thaw("check case", 0);
  write("case/model.pbtxt", replace_all(kGraph, "float_val: 3", "float_val: 3.01"));
  EXPECT_TRUE(holds(thaw("check case", 1), "expected 4 "));
  thaw("check case --atol 0.1", 0);
}

TEST_F(Commands, CheckTracesAMismatchToItsNode) {
  EXPECT_TRUE(holds(thaw("check case", 0), "1 passed"));
  write("case/model.pbtxt", replace_all(kGraph, "float_val: 3", "float_val: 3.5"));
  EXPECT_TRUE(holds(thaw("check case", 1), "first wrong: \"w:0\", Const"));

  write("case/model.pbtxt", replace_all(kGraph, "Mul", "Sub"));
  EXPECT_TRUE(holds(thaw("check case --save-node nodes", 1),
                    "first wrong: \"a/scaled:0\", Sub of float32[1,2], float32[]"));
  EXPECT_TRUE(holds(thaw("check nodes", 1),
                    "\"a/scaled:0\": 2 of 2 elements of float32[1,2] differ; at [0,1] got -1, expected 6"));
  EXPECT_FALSE(holds(read("nodes/case/model.pb"), "Relu"));
}

TEST_F(Commands, APeerThatFailsBecomesARow) {
  const std::pair<const char*, const char*> rows[] = {
      {"exit 127", "missing"},
      {"echo oops >&2; kill -SEGV $$", "crashed: Segmentation fault; its last words were \"oops\""},
      {"exec sleep 60", "hung"},
  };
  for (const auto& [script, expected] : rows) {
    fake_python(script);
    const std::string peer = " --against openvino --python ./python --timeout 2";
    EXPECT_TRUE(holds(thaw("bench case --rounds 1 --seconds 0" + peer, 0), expected));
    const std::string table = thaw("check case/model.pbtxt" + peer, 1);
    EXPECT_TRUE(holds(table, expected));
    EXPECT_TRUE(holds(table, "1 ran, unchecked"));
  }
}

TEST_F(Commands, BenchSweepsAndWritesItsReports) {
  const std::string quick = "bench case --rounds 3 --seconds 0.002 ";
  const std::string table =
      thaw(quick + "--batch 1,3 --threads 1,2 --profile --json b.json --html b.html --trace t.json", 0);
  EXPECT_TRUE(holds(table, "x:0 float32[3,2]; 2 threads"));
  EXPECT_TRUE(holds(table, "GFLOP/s"));
  const BenchReport report = read_bench_json(path("b.json"));
  ASSERT_EQ(report.runs.size(), 4);
  EXPECT_EQ(report.runs[3].measurements.at(0).round_medians.size(), 3);
  EXPECT_TRUE(holds(read("b.html"), "\"round_medians\""));
  EXPECT_TRUE(holds(read("t.json"), "\"ph\":\"X\""));

  // No machine runs a model in a femtosecond, or needs a year for this one.
  const std::string baseline =
      R"({"version": 1, "model": "case/model.pbtxt", "runs": [{"threads": 1, "feeds": "x:0 float32[1,2]",
      "engines": [{"engine": "thaw", "version": "0", "round_medians": [TIME]}]}]})";
  write("fast.json", replace_all(baseline, "TIME", "1e-15"));
  write("slow.json", replace_all(baseline, "TIME", "3e7"));
  EXPECT_TRUE(holds(thaw(quick + "--threads 1 --baseline fast.json", 1), "a regression"));
  EXPECT_FALSE(holds(thaw(quick + "--threads 1 --baseline slow.json", 0), "a regression"));
  EXPECT_TRUE(holds(thaw(quick + "--threads 1,x", 2), "--threads takes"));
}

}  // namespace
}  // namespace thaw::tools
