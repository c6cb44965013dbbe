#include "support/errors.h"
#include "support/scratch.h"
#include "support/shell.h"
#include "thaw/model.h"

namespace thaw::test {
namespace {

constexpr const char* kGraph = R"(
    node { name: "text" op: "Placeholder" attr { key: "dtype" value { type: DT_STRING } } }
    node { name: "call" op: "f" input: "text" }
    node { name: "longer" op: "Longer" attr { key: "T" value { type: DT_FLOAT } }
           attr { key: "value" value { f: 1.5 } } }
    node { name: "sizes" op: "Placeholder" attr { key: "dtype" value { type: DT_INT64 } } }
    node { name: "lie" op: "Liar" input: "sizes" }
    node { name: "namesake" op: "cholesky" input: "sizes" }
    library { function {
      signature { name: "f" input_arg { name: "x" type: DT_STRING }
                  output_arg { name: "a" type: DT_STRING } output_arg { name: "b" type: DT_INT64 } }
      node_def { name: "affix" op: "Affix" input: "x" attr { key: "suffix" value { s: "!" } } }
      ret { key: "a" value: "affix:joined:0" } ret { key: "b" value: "affix:lengths:0" } } })";

class Plugins : public ScratchFolder {
 protected:
  // Away from the source tree, with nothing of Thaw's but a copy of its public headers.
  std::string build(const std::string& source, const std::string& name, const std::string& flags = "") const {
    fs::copy("include", path("include"), fs::copy_options::recursive | fs::copy_options::skip_existing);
    write("plugin.c", io::read_file(source));
    EXPECT_EQ(shell(fmt::format(
                  "cd {} && {} -x c -std=c99 -Wall -pedantic -shared -fPIC -Iinclude {} plugin.c -o {}",
                  path(""), THAW_COMPILER, flags, name)),
              "");
    return path(name);
  }

  std::string thaw(const std::string& arguments) const {
    return shell(fmt::format("cd {} && {} {}", path(""), THAW_EXECUTABLE, arguments));
  }

  Model load(std::vector<std::string> libraries) const {
    return Model::load(write("graph.pbtxt", kGraph), {.op_libraries = std::move(libraries)});
  }

  const NamedTensors text_ = {{"text", Tensor::vector<std::string>({"", "abc"})}};
};

TEST_F(Plugins, TheExampleRunsAsTheManualSays) {
  build("examples/plugin/zero_out.c", "zero_out.so");
  write("model.pbtxt", io::read_file("examples/plugin/model.pbtxt"));
  EXPECT_HOLDS(thaw("run model.pbtxt --op-library zero_out.so -i x=[7,8,9]"), "[0, 8, 0]");
  EXPECT_HOLDS(thaw("run model.pbtxt --op-library zero_out.so -i x=[7]"),
               "preserve_index is out of range (at \"y\"");
  EXPECT_HOLDS(thaw("run model.pbtxt -i x=[7,8,9]"), "--op-library");
  EXPECT_HOLDS(thaw("inspect model.pbtxt --op-library zero_out.so --json"), "\"runnable\": true");
  EXPECT_HOLDS(thaw("inspect model.pbtxt --op-library zero_out.so"),
               "run model.pbtxt --op-library zero_out.so");
  EXPECT_HOLDS(
      thaw("bench model.pbtxt --op-library zero_out.so -i x=[7,8] --rounds 1 --seconds 0 && echo passed"),
      "passed");
}

TEST_F(Plugins, HaveStringsNamedOutputsAndStateAndServeOneModel) {
  const Model model = load({build("tests/plugins/test_ops.c", "ops.so")});
  const NamedTensors results = model.run(text_, {"call:0", "call:1"});
  EXPECT_EQ(results.at("call:0").values<std::string>()[0], "!");
  EXPECT_EQ(results.at("call:0").values<std::string>()[1], "abc!");
  EXPECT_EQ(results.at("call:1").values<int64_t>()[1], 3);
  EXPECT_EQ(model.run({}, {"longer"}).at("longer").item<float>(), 1.5F);
  EXPECT_EQ(model.run({}, {"longer"}).at("longer").size(), 2);
  EXPECT_ERROR(load({}).run(text_, {"call:0"}), "not supported: Affix");
}

TEST_F(Plugins, AreHeldToWhatTheyInferred) {
  const Model model = load({build("tests/plugins/test_ops.c", "ops.so")});
  const auto run = [&](const Shape& sizes) { return model.run({{"sizes", Tensor::vector(sizes)}}, {"lie"}); };
  EXPECT_EQ(run({2}).at("lie").size(), 2);
  EXPECT_ERROR(run({3}), "should give float32[2], but gave float32[3]");
  EXPECT_ERROR(run({2, 2}), "inferred 1 output(s), but computed 2");
  EXPECT_ERROR(run({-7}), "negative size");
}

TEST_F(Plugins, AreNotExportedAsAnotherOpOfTheSameName) {
  build("tests/plugins/test_ops.c", "ops.so");
  write("graph.pbtxt", kGraph);
  EXPECT_HOLDS(
      thaw("convert graph.pbtxt --op-library ops.so --inputs sizes[2,2] -o namesake --output m.onnx"),
      "ONNX has no operator that does the same");
}

TEST_F(Plugins, AreRefusedWithTheCause) {
  const std::string source = "tests/plugins/test_ops.c";
  EXPECT_ERROR(load({"libm.so.6"}), "there is no op library");
  EXPECT_ERROR(load({write("text.so", "text")}), "cannot load the op library");
  EXPECT_ERROR(load({build(source, "other.so", "-Dthaw_plugin=other")}), "does not define thaw_plugin");
  EXPECT_ERROR(load({build(source, "future.so", "-DVERSION=99")}), "has version 99");
  EXPECT_ERROR(load({build(source, "a.so"), build(source, "b.so")}), "\"Affix\" is defined a second time");
}

}  // namespace
}  // namespace thaw::test
