// The ways in which readers of TensorFlow's files go wrong, the most damaging first.

#include "frontends/tensorflow/files/model_file.h"
#include "frontends/tensorflow/files/sorted_table.h"
#include "io/checksum.h"
#include "support.h"
#include "thaw/model.h"

namespace thaw::test {
namespace {

using namespace std::string_literals;
using tf::Checkpoint;

Tensor floats(const std::vector<float>& values) { return Tensor::vector(values); }

std::string constant(std::string_view name, std::string_view type, std::string_view tensor) {
  return fmt::format(R"(node {{ name: "{0}" op: "Const" attr {{ key: "dtype" value {{ type: {1} }} }}
                        attr {{ key: "value" value {{ tensor {{ dtype: {1} {2} }} }} }} }})",
                     name, type, tensor);
}

std::string placeholder(std::string_view name, std::string_view shape = "unknown_rank: true") {
  return fmt::format(
      R"(node {{ name: "{}" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }}
                        attr {{ key: "shape" value {{ shape {{ {} }} }} }} }})",
      name, shape);
}

std::string varint(uint64_t value) {
  return value < 128 ? std::string(1, value) : static_cast<char>(value | 128) + varint(value >> 7);
}

std::string field(int number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

std::string fixed32(uint32_t value) { return {reinterpret_cast<const char*>(&value), sizeof value}; }

// The same rows with a block for each. Every other block is a Snappy literal.
std::string one_row_per_block(const std::vector<tf::TableRow>& rows) {
  std::string file;
  const auto add_block = [&](std::string block, bool compressed) {
    block += fixed32(0) + fixed32(1);
    if (compressed) block = varint(block.size()) + "\xFC" + fixed32(block.size() - 1) + block;
    const std::string handle = varint(file.size()) + varint(block.size());
    block += static_cast<char>(compressed);
    file += block + fixed32(io::Checksum().add(block).masked());
    return handle;
  };
  const auto entry = [](const std::string& key, std::string_view value) {
    return varint(0) + varint(key.size()) + varint(value.size()) + key + std::string(value);
  };
  std::string index;
  for (size_t i = 0; i < rows.size(); ++i) {
    index += entry(rows[i].key, add_block(entry(rows[i].key, rows[i].value), i % 2 == 1));
  }
  std::string footer = add_block("", false);
  footer += add_block(index, false);
  footer.resize(40);
  return file + footer + "\x57\xFB\x80\x8B\x24\x75\x47\xDB";
}

class Trap : public Scratch {
 protected:
  Model load(const std::string& graph) const { return Model::load(write("graph.pbtxt", graph)); }

  Tensor fetch(const std::string& graph, const std::string& name, const NamedTensors& feeds = {}) const {
    return load(graph).run(feeds, {name}).at(name);
  }

  static NamedTensors call(const std::string& signature, const NamedTensors& feeds) {
    return Model::load(fixture("tf2"), {.signature = signature}).run(feeds);
  }
};

TEST_F(Trap, 01_VariablesAreBoundByTheRestoreFunctionNotByName) {
  EXPECT_EQ(to_doubles(call("", {{"x", floats({1, 2})}}).at("y")), (Numbers{102, 104}));
}

TEST_F(Trap, 02_AMissingAttributeHasItsDefaultNotZero) {
  const std::string graph = placeholder("x") + R"(node { name: "y" op: "LeakyRelu" input: "x" })";
  EXPECT_FLOAT_EQ(fetch(graph, "y", {{"x", floats({-10})}}).item<float>(), -2);
}

TEST_F(Trap, 03_AShortValueListRepeatsItsLastValue) {
  const auto five = [&](std::string_view type, const std::string& values) {
    return fetch(constant("c", type, "tensor_shape { dim { size: 5 } } " + values), "c");
  };
  EXPECT_EQ(to_doubles(five("DT_FLOAT", "float_val: [1, 2]")), (Numbers{1, 2, 2, 2, 2}));
  EXPECT_EQ(to_doubles(five("DT_INT8", "int_val: [1, 2, -3]")), (Numbers{1, 2, -3, -3, -3}));
  EXPECT_EQ(to_doubles(five("DT_INT64", "")), (Numbers{0, 0, 0, 0, 0}));
  EXPECT_EQ(to_doubles(five("DT_DOUBLE", "double_val: [1, 2, 3, 4, 5, 6]")), (Numbers{1, 2, 3, 4, 5}));
  EXPECT_EQ(to_doubles(five("DT_COMPLEX64", "scomplex_val: [1, 2, 3, 4]")), (Numbers{1, 3, 3, 3, 3}));
  EXPECT_EQ(strings_of(five("DT_STRING", R"(string_val: ["a", "b"])")), (Strings{"a", "b", "b", "b", "b"}));
}

TEST_F(Trap, 04_AnIndexInAFunctionCountsWithinTheNamedOutput) {
  EXPECT_EQ(to_doubles(call("best", {{"x", floats({5, 7, 9, 1})}}).at("index")), Numbers{2});
}

TEST_F(Trap, 05_AnEmptyPlaceholderShapeMeansAnyShapeInOldGraphs) {
  const std::string graph = placeholder("x", "");
  EXPECT_EQ(load(graph).describe("x").shape, std::nullopt);
  EXPECT_EQ(load(graph + "versions { producer: 21 }").describe("x").shape, std::nullopt);
  EXPECT_EQ(load(graph + "versions { producer: 22 }").describe("x").shape, Shape{});
}

TEST_F(Trap, 06_OpsThatNeverRunBlockNothing) {
  const std::string graph = placeholder("x") + placeholder("labels") + R"(
      node { name: "decoded" op: "NoSuchOp" input: "labels" attr { key: "T" value { type: DT_FLOAT } } }
      node { name: "fed" op: "Identity" input: "decoded" attr { key: "T" value { type: DT_FLOAT } } }
      node { name: "y" op: "Add" input: ["x", "fed"] attr { key: "T" value { type: DT_FLOAT } } })";
  EXPECT_EQ(to_doubles(fetch(graph, "y", {{"x", floats({1})}, {"fed", floats({2})}})), Numbers{3});
}

TEST_F(Trap, 07_ControlReturnsAndTheInitOpAreRun) {
  const auto output_of = [](const std::string& signature) {
    return Model::load(fixture("tf2"), {.signature = signature}).outputs().at(0).tensor;
  };
  const Model model = Model::load(fixture("tf2"));
  for (int i = 0; i < 3; ++i) model.run({}, {output_of("count")});
  EXPECT_EQ(to_doubles(model.run({}, {output_of("calls")}).begin()->second), Numbers{3});
  EXPECT_EQ(to_doubles(call("lookup", {{"word", Tensor::vector(Strings{"two", "?"})}}).at("id")),
            (Numbers{2, -1}));
}

TEST_F(Trap, 08_SignatureKeysAreFoundByNameNotByOrder) {
  const NamedTensors results = call("ordered", {{"zed", floats({12})}, {"alpha", floats({3})}});
  EXPECT_EQ(to_doubles(results.at("quotient")), Numbers{4});
  EXPECT_EQ(to_doubles(results.at("difference")), Numbers{9});
  Strings keys;
  for (const auto& signature : tf::read_model({fixture("tf2")}).signatures) keys.push_back(signature.key);
  EXPECT_EQ(keys, (Strings{"best", "calls", "count", "lookup", "ordered", "serving_default"}));
}

TEST_F(Trap, 09_ChecksumsAreMaskedCrc32c) {
  EXPECT_EQ(io::Checksum().add("1234").add("56789").masked(), 0xC78AB0E5);
  EXPECT_EQ(io::Checksum().masked(), 0xA282EAD8);

  const std::string prefix = copy_fixture("checkpoint_v2") + "/model.ckpt";
  EXPECT_EQ(strings_of(Checkpoint::open(prefix)->read("words")), (Strings{"ab", "", "xyz"}));
  const std::string shard = "checkpoint_v2/model.ckpt.data-00000-of-00002";
  flip_byte(shard, io::read_file(path(shard)).find("xyz"));
  EXPECT_ERROR(Checkpoint::open(prefix)->read("words"), "bad checksum");
  flip_byte("checkpoint_v2/model.ckpt.index", 20);
  EXPECT_ERROR(Checkpoint::open(prefix), "bad checksum");
}

TEST_F(Trap, 10_TensorsAreAlignedWhereverTheirBytesLie) {
  const Tensor bias = Checkpoint::open(fixture("checkpoint_v2/model.ckpt"))->read("bias");
  EXPECT_EQ(to_doubles(bias), (Numbers{10, 20}));

  const auto mapped = io::Bytes::of_file(write("large", std::string(1 << 20, '\x3F')));
  for (size_t offset : {3, 4}) {
    const std::string_view part = mapped.view().substr(offset, 400'000);
    const Tensor tensor = mapped.tensor(part, DType::F32, {100'000});
    EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.bytes()) % alignof(float), 0);
    EXPECT_EQ(part, std::string_view(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()));
  }
}

TEST_F(Trap, 11_EveryBlockShardAndPartitionIsRead) {
  const std::string index = copy_fixture("checkpoint_v2") + "/model.ckpt.index";
  io::write_file(index, one_row_per_block(tf::read_sorted_table(io::Bytes::of_file(index))));
  for (const std::string& folder : {path("checkpoint_v2"), fixture("checkpoint_v1")}) {
    const auto checkpoint = Checkpoint::open(folder + "/model.ckpt");
    EXPECT_EQ(checkpoint->entries().size(), 4);
    const Numbers table = to_doubles(checkpoint->read("table"));
    ASSERT_EQ(table.size(), 400);
    for (int i = 0; i < 400; ++i) EXPECT_EQ(table[i], i);
    EXPECT_EQ(to_doubles(checkpoint->read("table", "200 2 99,2:1,1")), (Numbers{199, 201}));
    EXPECT_EQ(to_doubles(checkpoint->read("table", "200 2 199,1:-")), (Numbers{398, 399}));
    EXPECT_ERROR(checkpoint->read("table", "200 2 199,2:-"), "does not fit");
    EXPECT_ERROR(checkpoint->read("table", "100 2 0,1:-"), "the graph expects [100,2]");
    const NamedTensors feeds = {{"x", Tensor::of<float>({1, 2}, {1, 2})}};
    EXPECT_EQ(to_doubles(Model::load(folder).run(feeds, {"y"}).at("y")), (Numbers{311, 323}));
  }
}

TEST_F(Trap, 12_HalfValuesAreBitPatterns) {
  EXPECT_EQ(to_doubles(fetch(constant("c", "DT_HALF", "half_val: 15360"), "c")), Numbers{1});
  EXPECT_EQ(to_doubles(fetch(constant("c", "DT_BFLOAT16", "half_val: 16256"), "c")), Numbers{1});
}

TEST_F(Trap, 13_ScalarUnknownRankUnknownSizeAndEmptyAreDistinct) {
  const Model model =
      load(placeholder("scalar", "") + placeholder("any") + placeholder("open", "dim { size: -1 }") +
           placeholder("empty", "dim {}") + "versions { producer: 100 }");
  EXPECT_EQ(model.describe("scalar").shape, Shape{});
  EXPECT_EQ(model.describe("any").shape, std::nullopt);
  EXPECT_EQ(model.describe("open").shape, Shape{kUnknown});
  EXPECT_EQ(model.describe("empty").shape, Shape{0});
}

TEST_F(Trap, 14_DevicesPrivateAttributesAndReferenceTypesAreAccepted) {
  const std::string graph = constant("c", "DT_FLOAT", "float_val: 3") + R"(
      node { name: "y" op: "Neg" input: "c" device: "/job:worker/task:7/device:GPU:3"
             attr { key: "T" value { type: DT_FLOAT } }
             attr { key: "_class" value { list { s: "loc:@gone" } } }
             experimental_debug_info { original_node_names: "z" } })";
  EXPECT_EQ(to_doubles(fetch(graph, "y")), Numbers{-3});
  EXPECT_EQ(tf::TfType{101}.dtype(), DType::F32);
}

TEST_F(Trap, 15_TheContentDecidesTheMessageType) {
  const auto format_of = [&](const std::string& source, const std::string& name) {
    return tf::read_model({write(name, io::read_file(source))}).format;
  };
  EXPECT_EQ(format_of("demo/fashion.pb", "saved_model.pb"), "frozen GraphDef");
  EXPECT_EQ(format_of(fixture("checkpoint_v2/model.ckpt.meta"), "frozen.pb"), "MetaGraph");
  EXPECT_EQ(format_of(fixture("tf2/saved_model.pb"), "graph.pbtxt"), "SavedModel");
  EXPECT_EQ(format_of(fixture("tf1_text/saved_model.pbtxt"), "model.meta"), "SavedModel (text)");
  // A newline is also the first byte of a binary GraphDef.
  EXPECT_EQ(tf::read_model({write("text.pb", "\n" + placeholder("x"))}).format, "frozen GraphDef (text)");
}

TEST_F(Trap, 16_NothingInAFileIsTrusted) {
  const auto with_tensor = [&](const std::string& tensor) {
    return fetch(constant("c", "DT_FLOAT", tensor), "c");
  };
  EXPECT_ERROR(with_tensor("tensor_shape { dim { size: 1000000000000000 } } float_val: 1"), "would not fit");
  EXPECT_ERROR(with_tensor("tensor_shape { dim { size: 4611686018427387904 } dim { size: 4 } }"), "too many");
  EXPECT_ERROR(with_tensor(R"(tensor_shape { dim { size: 2 } } tensor_content: "1234")"),
               "4 bytes are stored");

  std::string attribute;
  for (int depth = 0; depth < 1000; ++depth)
    attribute = field(10, field(2, field(1, "f") + field(2, attribute)));
  const std::string node = field(1, "n") + field(2, "NoOp");
  EXPECT_ERROR(tf::read_model({write("deep.pb", field(1, node + field(5, field(2, attribute))))}), "nested");
  EXPECT_ERROR(tf::read_model({write("long.pb", field(1, node) + "\x0A\xFF\xFF\xFF\x7F")}), "truncated");

  for (const std::string& asset : {"../../secret"s, path("secret")}) {
    const std::string meta_graph = field(2, field(1, node)) + field(6, field(2, asset));
    EXPECT_ERROR(tf::read_model({write("model/saved_model.pb", field(2, meta_graph))}), "outside its folder");
  }
}

}  // namespace
}  // namespace thaw::test
