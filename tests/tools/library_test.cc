// The parts of the harness that run no model.

#include <cmath>
#include <random>

#include "base/text.h"
#include "tools/bench/baseline.h"
#include "tools/bench/bench.h"
#include "tools/bench/bench_reports.h"
#include "tools/check/case_folder.h"
#include "tools/check/check.h"
#include "tools/check/generators.h"
#include "tools/check/json.h"
#include "tools/check/manifest.h"
#include "tools/check/reports.h"
#include "tools/engines/compare.h"
#include "tools/support.h"

namespace thaw::tools {
namespace {

Tensor floats(const std::vector<float>& values) { return Tensor::vector(values); }

TEST(Compare, FollowsTheRule) {
  const Tolerance loose{.rtol = 0.1, .atol = 0.5, .scaled_atol = 0};
  const struct {
    Tensor got, expected;
    Tolerance tolerance;
    std::string mismatch;
  } rows[] = {
      {floats({11.4, NAN, INFINITY}), floats({10, NAN, INFINITY}), loose, ""},
      // The relative term scales what is expected, not what was got.
      {floats({11.6}), floats({10}), loose, "at [0] got 11.6, expected 10 (off by 1.6)"},
      {floats({0, NAN}), floats({0, 1}), loose, "at [1] got nan, expected 1"},
      {floats({1}), floats({NAN}), loose, "expected nan"},
      {floats({1e30}), floats({INFINITY}), loose, "expected inf"},
      {floats({-INFINITY}), floats({INFINITY}), loose, "got -inf"},
      {floats({100, 0.9}), floats({100, 0}), {.rtol = 0, .scaled_atol = 0.01, .outliers_count = true}, ""},
      {floats({100, 20, 0.9}), floats({100, 20, 0}), {.rtol = 0, .scaled_atol = 0.01}, ""},
      {floats({-1e9, 0.9}), floats({-1e9, 0}), {}, "got 0.89"},
      // The rounding errors of a transform's peak, and of a probability near 1.
      {floats({512, 2e-5, 0}), floats({512, -1e-5, 3e-6}), {}, ""},
      {floats({1, 2e-9}), floats({1, 1e-9}), {}, ""},
      {floats({INFINITY, 0.9}), floats({INFINITY, 0}), {.scaled_atol = 0.01}, "1 of 2 elements"},
      {floats({1, 1}), floats({1, 1}).reshaped({2, 1}), loose, "got float32[2], expected float32[2,1]"},
      {floats({1}), Tensor::vector<double>({1}), loose, "expected float64[1]"},
      {Tensor::scalar(1001), Tensor::scalar(1000), loose, "got 1001, expected 1000"},
      {Tensor::scalar(1001), Tensor::scalar(1000.0), {.rtol = 0.1, .untyped = true}, "got 1001"},
      {Tensor::scalar(INT64_MAX), Tensor::scalar(INT64_MAX - 1), loose, "expected 9223372036854775806"},
      {Tensor::scalar<std::string>("a\n"), Tensor::scalar<std::string>("a"), loose,
       R"(got "a\n", expected "a")"},
      {floats({5, 1, 1, 1}), floats({1, 1, 1, 1}), {.ptol = 0.25}, ""},
      {floats({5, 9, 1, 1}),
       floats({1, 1, 1, 1}),
       {.ptol = 0.25},
       "2 of 4 elements of float32[4] differ; at [1]"},
      {floats({5}), floats({1}), {.only_shape = true}, ""},
      {floats({5}), floats({1, 1}), {.only_shape = true}, "expected float32[2]"},
  };
  for (const auto& row : rows) {
    const Comparison comparison = compare(row.got, row.expected, row.tolerance);
    EXPECT_EQ(comparison.matches(), row.mismatch.empty()) << comparison.mismatch;
    EXPECT_TRUE(holds(comparison.mismatch, row.mismatch));
  }
}

TEST(Compare, FindsOneElementOfMany) {
  Tensor got = Tensor::zeros(DType::F32, {3, 50000}), expected = got.clone();
  got.data<float>()[0] = expected.data<float>()[0] = 4;
  got.data<float>()[149998] = 1;
  const Comparison comparison = compare(got, expected, {});
  EXPECT_TRUE(holds(comparison.mismatch, "at [2,49998]"));
  EXPECT_EQ(comparison.relative_error, 0.25);
}

std::vector<float> normal_values(int count, float deviation, std::mt19937& random) {
  std::vector<float> values(count);
  for (float& value : values) value = std::normal_distribution<float>(0, deviation)(random);
  return values;
}

TEST(Compare, OutliersHideNoError) {
  std::mt19937 random(0);
  for (const float mask : {-1e3F, -1e4F, -1e9F, 9.97e36F, std::numeric_limits<float>::lowest()}) {
    for (const int masked : {1, 500, 995}) {
      for (const float deviation : {std::abs(mask) < 1e9 ? 0.1F : 1e-6F, 5.0F}) {
        std::vector<float> expected = normal_values(1000, deviation, random);
        for (int i = 0; i < masked; ++i) expected[i] += mask;
        std::vector<float> got = expected;
        got.back() += deviation * 1e-5F;
        EXPECT_EQ(compare(floats(got), floats(expected), {}).mismatch, "");
        got.back() += deviation * 1e-2F;
        const Comparison comparison = compare(floats(got), floats(expected), {});
        EXPECT_FALSE(comparison.matches()) << masked << " of " << mask << " beside " << deviation;
        EXPECT_GT(comparison.relative_error, 1e-5);
      }
    }
  }
}

TEST(Compare, OrdinaryTensorsKeepTheirScale) {
  std::mt19937 random(0);
  for (const float deviation : {1e-20F, 1e-3F, 1.0F, 1e3F, 1e6F, 1e20F}) {
    for (const int count : {3, 10, 1000}) {
      std::vector<float> expected = normal_values(count, deviation, random);
      for (const bool is_rectified : {false, true}) {
        if (is_rectified && count < 1000) continue;
        for (float& value : expected) value = is_rectified ? std::max(value, 0.0F) : value;
        std::vector<float> got = expected;
        for (float& value : got) value += deviation * 1e-5F;
        EXPECT_EQ(compare(floats(got), floats(expected), {}).mismatch, "");
      }
    }
  }
}

TEST(Generators, GiveWhatNumPyAndPythonGive) {
  const std::pair<const char*, Tensor> rows[] = {
      {"get_ramp", floats({1, 2, 3})},
      {"get_random", floats({0.37454012, 0.95071431, 0.73199394})},
      {"get_random256", floats({96, 243, 187})},
      {"get_small_rand_int32", Tensor::vector<int32_t>({52, 93, 15, 72, 61})},
      {"get_zeros_then_ones", Tensor::vector<int32_t>({0, 1, 1})},
      {"get_sentences",
       Tensor::vector<std::string>({"quick the jumps fox fox brown quick", "dog quick a the the quick fox"})},
  };
  std::vector<std::string> notes;
  for (const auto& [name, expected] : rows) {
    EXPECT_EQ(compare(generate(name, expected.shape(), "", notes), expected, {0, 0, 0}).mismatch, "") << name;
  }
  EXPECT_TRUE(notes.empty());
  EXPECT_EQ(type_text(generate("get_beach", {2, 8, 6, 3}, "no-such-folder", notes)), "float32[2,8,6,3]");
  EXPECT_TRUE(holds(notes.at(0), "built-in picture"));
}

class Manifest : public Scratch {
 protected:
  std::vector<Case> parse(const std::string& text) { return read_manifest(write("m.yaml", text), notes_); }

  std::vector<std::string> notes_;
};

TEST_F(Manifest, ReadsTheSameHoweverItWasSaved) {
  const std::string text =
      "a: &base\n  model: sub/m.pb\n  input_get: get_ramp\n  tag: train,serve\n  rtol:\n  atol: 1e-3\n"
      "  inputs:\n    \"X:0\": [1, 2]\n    y: {value: [[1, 2.5], [True, \"3\"]]}\n  outputs:\n    - pred:0\n"
      "b: {<<: *base, atol: 2, disabled: True, rtoll: 1}\n";
  const std::string windows = replace_all(replace_all(text, "\n", "\r\n"), "/", "\\");
  std::string utf16 = "\xff\xfe";
  for (char letter : windows) utf16 += {letter, '\0'};
  for (const std::string& form :
       {text, windows, "\xef\xbb\xbf" + windows, utf16, replace_all(text, "\n", "\r")}) {
    const std::vector<Case> cases = parse(form);
    ASSERT_EQ(cases.size(), 2);
    for (const Case& one : cases) {
      EXPECT_EQ(one.model.path, path("sub/m.pb"));
      EXPECT_EQ(one.model.options.tags, (std::vector<std::string>{"train", "serve"}));
      EXPECT_EQ(one.outputs, std::vector<std::string>{"pred:0"});
      EXPECT_EQ(one.inputs.at(0).shape, (Shape{1, 2}));
      EXPECT_EQ(one.inputs.at(1).literal, R"([[1,2.50000000000000000e+00],[true,"3"]])");
      EXPECT_EQ(one.tolerance.rtol, 0.01);
      EXPECT_EQ(one.tolerance.atol, one.disabled ? 2 : 1e-3);
    }
    EXPECT_TRUE(holds(notes_.back(), "line 12: the key \"rtoll\""));
  }
}

TEST_F(Manifest, IsRefusedWithItsLineNumber) {
  const std::pair<const char*, const char*> rows[] = {
      {"a:\n  model: m\n  inputs: {x: [1}\n", "line 3"},
      {"a:\n  model: m\n  rtol: 0,01\n", "line 3: rtol must be a number"},
      {"a:\n  model: m\n  atol: -1\n", "line 3: atol must be finite and not negative"},
      {"a:\n  model: m\nb:\n  rtol: 1\n", "line 3: entry \"b\" has no \"model\""},
      {"a:\n  model: m\na:\n  model: n\n", "line 3: \"a\" occurs twice"},
      {"a:\nmodel: m\n", "line 1: entry \"a\" has no settings"},
      {"a:\n  model: m\n  input_get: get_bech\n", "line 3: there is no generator \"get_bech\""},
      {"a:\n  model: m\n  inputs: {x: [1]}\n", "line 1: entry \"a\" has no \"input_get\""},
      {"a:\n  model: m\n  inputs:\n    x: [-1, 2]\n", "line 4: input \"x\" has a negative size"},
      {"a:\n  model: m\n  sha256: abc\n", "line 3: sha256 must be"},
      {"a:\n  model: m\n  more_inputs: {x: &loop [*loop]}\n", "line 3: this value is too deep"},
      {"a:\n\tmodel: m\n\trtol: 1\n", "indented with tabs"},
      {"- a\n", "line 1: a manifest must be a mapping"},
      {"a: {model: m}\n---\n,", "line 3: this is out of place"},
      {"# nothing\n", "has no entries"},
  };
  for (const auto& row : rows) EXPECT_TRUE(holds(error_of([&] { parse(row.first); }), row.second));
}

TEST_F(Manifest, MergesEachMappingOnce) {
  std::string text = "e0: &e0 {model: m}\n";
  for (int i = 1; i < 30; ++i) text += fmt::format("e{0}: &e{0} {{<<: [*e{1}, *e{1}, *e{1}]}}\n", i, i - 1);
  EXPECT_TRUE(parse(text).at(29).model.path.ends_with("/m"));
}

TEST_F(Manifest, SaysWhatItCannotTry) {
  const std::vector<Case> cases = parse(
      "a: {model: m, inputs: {x: np.ones(3)}}\nb: {model: m, model_type: tflite}\nc: {model: m, url: "
      "'module://p/C'}");
  EXPECT_TRUE(holds(cases.at(0).unsupported, "needs Python"));
  EXPECT_EQ(cases.at(1).unsupported, "");
  EXPECT_TRUE(holds(cases.at(2).unsupported, "needs Python"));
}

TEST(Selection, TakesNamesFoldersAndPatterns) {
  const std::vector<Case> cases = {
      {.name = "svd/3,3"}, {.name = "svd/4"}, {.name = "svd2"}, {.name = "off", .disabled = true}};
  const auto chosen = [&](const std::string& pattern) {
    std::string names;
    for (const Case& one : select_cases(cases, {pattern})) names += one.name + (one.disabled ? "! " : " ");
    return names;
  };
  EXPECT_EQ(chosen("svd"), "svd/3,3 svd/4 ");
  EXPECT_EQ(chosen("svd/3,3"), "svd/3,3 ");
  EXPECT_EQ(chosen("svd2,off"), "svd2 off ");
  EXPECT_EQ(chosen("o*"), "off! ");
  EXPECT_TRUE(holds(error_of([&] { chosen("svd2,nope"); }), "no case matches \"nope\""));
}

TEST_F(Scratch, ReadsTextTensorsAsTheyAreFound) {
  const struct {
    const char *values, *shape;
    Tensor expected;
  } rows[] = {
      {"True", "0\n", Tensor::scalar(true)},
      {"1e-05", "", Tensor::scalar(1e-5F)},
      {"", "0\n", floats({})},
      {"       nan\r\n      -inf\r\n", "2\r\n", floats({NAN, -INFINITY})},
      {"100.00000000\n0.00000000\n9007199254740993\n", "3\n",
       Tensor::vector<int64_t>({100, 0, 9007199254740993})},
  };
  for (const auto& row : rows) {
    write("t.csv", row.values);
    write("t.shape", row.shape);
    EXPECT_EQ(compare(read_text_tensor(path("t"), row.expected.dtype()), row.expected, {0, 0, 0}).mismatch,
              "");
  }
  write("t.shape", "4\n");
  EXPECT_TRUE(holds(error_of([&] { read_text_tensor(path("t"), DType::F32); }),
                    "has 3 values, but its shape is [4]"));
}

TEST_F(Scratch, ReadsTheTfOpTestsFoldersThatItWrites) {
  const Recording recording{.feeds = {{"in/x:0", floats({1.234567e-12})}},
                            .expected = {{"v1.2:0", Tensor::scalar(3)}, {"split:1", floats({})}},
                            .intermediates = {{"a/b:2", floats({1, 2})}}};
  write("case/frozen_model.pb", "");
  write_tfoptests_case(path("case"), recording);
  const Case found = find_case_folders(path("")).at(0);
  EXPECT_EQ(read_text_tensor(found.feeds.stems.at("in/x"), DType::F32).item<float>(), 1.234567e-12F);
  EXPECT_EQ(compare(read_stored(found.expected), recording.expected, found.tolerance).mismatch, "");
  EXPECT_EQ(compare(read_stored(found.intermediates), recording.intermediates, found.tolerance).mismatch, "");
  EXPECT_NE(error_of([&] { write_tfoptests_case(path("case"), {.feeds = {{"../out:0", floats({1})}}}); }),
            "");
}

TEST_F(Scratch, RefusesFilesFromALaterRelease) {
  write("case.json", R"({"version": 2, "model": "m.pb"})");
  EXPECT_TRUE(holds(error_of([&] { read_case_folder(path("")); }), "has version 2"));
  EXPECT_TRUE(
      holds(error_of([&] { read_bench_json(write("b.json", "{\"version\": 1}")); }), "is not a report"));
}

TEST(Reports, KeepNamesAsText) {
  const std::string name = "=1+1,\"</script><b>&\x1b\xff";
  const std::vector<CheckResult> results = {{.name = name, .status = Status::Failed, .reason = name}};
  EXPECT_TRUE(holds(junit_xml("s", results), R"(name="=1+1,&quot;&lt;/script&gt;&lt;b&gt;&amp;\x1b\xff")"));
  EXPECT_TRUE(holds(perf_csv(results), R"("'=1+1,""</script><b>&\x1b\xff",0,0,0)"));
  EXPECT_FALSE(holds(bench_html({.model = name}), "</script><b>"));
}

TEST(MedianProfile, FollowsLoopsAndBranchesThatVary) {
  const auto run = [](const char* name, double iterations) {
    return Profile{{.name = "not taken"}, {.name = name, .flops = 100 * iterations, .seconds = iterations}};
  };
  const Profile median = median_profile({run("body", 9), run("other", 7), run("body", 2), run("body", 1)});
  ASSERT_EQ(median.size(), 1);
  EXPECT_EQ(median[0].name, "body");
  EXPECT_EQ(median[0].seconds, 2);
  EXPECT_EQ(median[0].flops, 200);
}

BenchReport report_of(const std::vector<double>& thaw, const std::vector<double>& peer,
                      const char* version = "1") {
  BenchRun run{.threads = 2, .measurements = {{.engine = kThaw, .round_medians = thaw}}};
  if (!peer.empty())
    run.measurements.push_back(
        {.engine = "peer", .version = version, .round_medians = peer, .ratio = Spread{}});
  return {.runs = {run}};
}

TEST(Baseline, TellsARegressionFromASlowerMachine) {
  const BenchReport before = report_of({1, 1, 1}, {2, 2, 2});
  const auto regressed = [&](const BenchReport& now) {
    return changes_since(before, now, 0.1).at(0).regressed;
  };
  EXPECT_TRUE(regressed(report_of({1.5, 1.5, 1.5}, {2, 2, 2})));
  EXPECT_FALSE(regressed(report_of({1.5, 1.5, 1.5}, {3, 3, 3})));
  EXPECT_TRUE(regressed(report_of({1.5, 1.5, 1.5}, {3, 3, 3}, "2")));
  EXPECT_TRUE(regressed(report_of({1.5, 1.5, 1.5}, {})));
  EXPECT_FALSE(regressed(report_of({1.05, 1.05, 1.05}, {})));
  EXPECT_TRUE(holds(error_of([&] { changes_since(before, {.runs = {{.threads = 1}}}, 0.1); }),
                    "no run with these inputs"));
}

}  // namespace
}  // namespace thaw::tools
