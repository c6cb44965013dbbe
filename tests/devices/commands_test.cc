// The device options and the FPGA's own ops, as users meet them.

#include "devices/boards.h"
#include "devices/cases.h"
#include "io/npy.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "support/shell.h"
#include "thaw/model.h"

namespace thaw::test {
namespace {

constexpr const char* kGraph = R"(
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "w" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "new" op: "MyConv2D_1" input: ["x", "w"] }
    node { name: "old" op: "MyConv2D" input: ["x", "w"] }
    node { name: "stock" op: "Conv2D" input: ["x", "w"] attr { key: "padding" value { s: "VALID" } }
           attr { key: "strides" value { list { i: [1, 1, 1, 1] } } } }
    node { name: "relu" op: "Relu" input: "new" }
    node { name: "words" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
    node { name: "echo" op: "MyDummy" input: "words" }
    node { name: "big_echo" op: "MyDummyBig" input: "words" })";

class Commands : public ScratchFolder {
 protected:
  void SetUp() override {
    if (!fs::exists(program_)) GTEST_SKIP() << "there is no " << program_;
  }

  std::string thaw(const std::string& arguments) const {
    return shell(fmt::format("cd {} && '{}' {}", path(""), program_, arguments));
  }

  const std::string program_ = fs::read_symlink("/proc/self/exe").replace_filename("thaw");
  const std::string graph_ = write("graph.pbtxt", kGraph);
};

TEST_F(Commands, TheFpgasOpsRunOnTheCpu) {
  const Model model = Model::load(graph_);
  const Tensor filter = numbers({5, 5, 2, 3});
  const NamedTensors results =
      model.run({{"x", numbers({1, 228, 228, 2})}, {"w", filter}}, {"new", "old", "stock"});
  for (const char* name : {"new", "old"})
    EXPECT_TRUE(std::ranges::equal(results.at(name).values<float>(), results.at("stock").values<float>()));
  EXPECT_ERROR(model.run({{"x", numbers({1, 9, 228, 2})}, {"w", filter}}, {"new"}), "must be 228x228");
  EXPECT_ERROR(model.run({{"x", numbers({1, 228, 228, 4})}, {"w", filter}}, {"new"}), "channels");
  EXPECT_HOLDS(thaw("run graph.pbtxt -i words=[4,3,2,1] -o echo"), "[4, 3, 2, 1]");
  EXPECT_HOLDS(thaw("run graph.pbtxt -i words=[4,3,2,1] -o big_echo"), "must be 1024 int32 numbers");
}

TEST_F(Commands, DevicesSaysWhyNot) {
  const std::string listing = thaw("devices");
  EXPECT_HOLDS(listing, "cpu        usable");
  EXPECT_HOLDS(listing, "fpga       unusable  no board is named");
  EXPECT_HOLDS(thaw("run graph.pbtxt --precision fp8"), "use fp32, bf16 or int8");
  EXPECT_HOLDS(thaw("run graph.pbtxt --precision bf16 --device reference"), "only the CPU computes in bf16");
  EXPECT_HOLDS(thaw("bench graph.pbtxt -i words=[4,3,2,1] -o echo --precision tf32"),
               "only a GPU computes in tf32");
}

TEST_F(Commands, TheOptionsReachEveryProcess) {
  if (!SimulatedBoard::is_built()) GTEST_SKIP() << SimulatedBoard::kNotBuilt;
  const SimulatedBoard board;
  const std::string on_board = " --device fpga --board " + board.address();
  EXPECT_HOLDS(thaw("devices --board " + board.address()), "fpga       usable");
  EXPECT_HOLDS(thaw("run graph.pbtxt -i words=[4,3,2,1] -o echo --strict-device" + on_board), "[4, 3, 2, 1]");

  io::write_npz(path("in.npz"), {{"x", numbers({1, 228, 228, 1})}, {"w", numbers({5, 5, 1, 1})}});
  thaw("run graph.pbtxt --feeds in.npz -o relu --save out.npz");
  write("cases.yaml", "layer: {model: graph.pbtxt, feeds: in.npz, expected: out.npz, rtol: 0, atol: 1e-5}");
  const std::string refusal = "Relu (at \"relu\"): it runs only convolutions";
  const std::string checked = thaw("check cases.yaml" + on_board + " && echo passed");
  EXPECT_HOLDS(checked, "note: fpga leaves 1 node to the CPU\n      " + refusal);
  EXPECT_TRUE(checked.ends_with("\npassed\n")) << checked;
  EXPECT_HOLDS(thaw("check cases.yaml --strict-device" + on_board), "fpga cannot run all of the model");
}

}  // namespace
}  // namespace thaw::test
