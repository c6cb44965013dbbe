// The numbers given to a FlatTable are the slots of TFLite's schema.

#include "frontends/tflite/files/model_file.h"

#include <set>

#include "base/error.h"
#include "base/limits.h"
#include "frontends/tflite/files/metadata.h"
#include "frontends/tflite/files/options.h"
#include "frontends/tflite/files/tensors.h"
#include "io/foreign_files.h"

namespace thaw::tflite {
namespace {

constexpr uint32_t kSchemaVersion = 3;
constexpr int64_t kMaxExpandedOps = 4'000'000;

int checked_index(int64_t index, size_t count, std::string_view what) {
  if (index < 0 || index >= static_cast<int64_t>(count)) fail("there is no {} {}", what, index);
  return static_cast<int>(index);
}

// Adds the place to the message of a fault.
template <class Read>
auto reading(std::string_view what, size_t index, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}, in {} {}", error.what(), what, index));
  }
}

class ModelReader {
 public:
  explicit ModelReader(const io::Bytes& file)
      : file_(file), buffer_(file.view()), root_(buffer_.root()), tensors_(file, buffer_, root_.tables(4)) {}

  ModelFile read(const std::string& path) {
    if (const auto version = root_.scalar<uint32_t>(0); version != kSchemaVersion)
      fail("its schema has version {}, not {}", version, kSchemaVersion);
    for (const io::FlatTable code : root_.tables(1)) ops_.push_back(op_name(code));

    ModelFile model;
    const std::vector<io::FlatTable> subgraphs = root_.tables(2);
    subgraph_count_ = subgraphs.size();
    if (subgraphs.empty()) fail("it has no subgraph");
    for (const io::FlatTable table : subgraphs)
      model.subgraphs.push_back(reading("subgraph", model.subgraphs.size(), [&] { return subgraph(table); }));
    for (const io::FlatTable table : root_.tables(7))
      model.signatures.push_back(
          reading("signature", model.signatures.size(), [&] { return signature(table, model); }));
    for (const io::FlatTable entry : root_.tables(6)) {
      if (entry.text(0) != "TFLITE_METADATA") continue;
      const auto index = entry.scalar<uint32_t>(1);
      model.metadata = reading("the metadata of buffer", index, [&] {
        return read_metadata(std::string(tensors_.bytes_of(index)), model.subgraphs[0], path, file_);
      });
      break;
    }
    return model;
  }

 private:
  std::vector<int> tensor_list(io::FlatTable table, int slot, const Subgraph& graph, bool may_omit = false) {
    std::vector<int> indices = table.numbers<int32_t>(slot);
    for (const int index : indices) {
      if (may_omit && index == kOmitted) continue;
      // Each mention will be a copy of the name, and a few are usual.
      buffer_.charge(graph.tensors[checked_index(index, graph.tensors.size(), "tensor")].name.size() / 8);
    }
    return indices;
  }

  Subgraph subgraph(io::FlatTable table) {
    Subgraph graph;
    std::set<std::string> names;
    for (const io::FlatTable entry : table.tables(0)) {
      const size_t index = graph.tensors.size();
      std::string& name =
          graph.tensors.emplace_back(reading("tensor", index, [&] { return tensors_.read(entry); })).name;
      while (name.empty() || !names.insert(name).second) name += fmt::format("#{}", index);
    }
    graph.inputs = tensor_list(table, 1, graph);
    graph.outputs = tensor_list(table, 2, graph);
    for (const io::FlatTable entry : table.tables(3))
      graph.operators.push_back(
          reading("op", graph.operators.size(), [&] { return operator_in(entry, graph); }));
    return graph;
  }

  Operator operator_in(io::FlatTable table, const Subgraph& graph) {
    Operator op{ops_[checked_index(table.scalar<uint32_t>(0), ops_.size(), "op code")],
                tensor_list(table, 1, graph, true), tensor_list(table, 2, graph),
                tensor_list(table, 8, graph)};
    buffer_.charge(op.op.size());
    const auto outside = table.scalar<uint64_t>(9);
    const std::string_view custom =
        outside > 1 ? tensors_.span_of(outside, table.scalar<uint64_t>(10)) : table.bytes(5);
    buffer_.charge(custom.size());
    read_options(table, std::string(custom), op);
    for (const int index : op.subgraphs) checked_index(index, subgraph_count_, "subgraph");
    return op;
  }

  SignatureDef signature(io::FlatTable table, const ModelFile& model) const {
    SignatureDef signature{table.text(2),
                           checked_index(table.scalar<uint32_t>(4), subgraph_count_, "subgraph")};
    const size_t count = model.subgraphs[signature.subgraph].tensors.size();
    for (const int side : {0, 1}) {
      for (const io::FlatTable entry : table.tables(side)) {
        (side == 0 ? signature.inputs : signature.outputs)
            .emplace_back(entry.text(0), checked_index(entry.scalar<uint32_t>(1), count, "tensor"));
      }
    }
    return signature;
  }

  const io::Bytes& file_;
  io::FlatBuffer buffer_;
  const io::FlatTable root_;
  TensorReader tensors_;
  std::vector<std::string> ops_;  // By their codes' indices.
  size_t subgraph_count_ = 0;
};

// Follows the calls, to refuse those that would not end and to find the subgraphs that have effects.
class CallSurvey {
 public:
  explicit CallSurvey(ModelFile& model) : model_(model), extents_(model.subgraphs.size()) {}

  void run() {
    constexpr int kMostKeys = 16;  // Each signature has its own list of its subgraph's ops.
    std::map<int, int> keys;
    for (const SignatureDef& signature : model_.signatures) {
      if (++keys[signature.subgraph] > kMostKeys)
        unsupported("subgraph {} has more than {} signatures", signature.subgraph, kMostKeys);
    }
    for (size_t i = 0; i < model_.subgraphs.size(); ++i) visit(i, 0);
  }

 private:
  struct Extent {
    int64_t ops = 1;
    int depth = 0;
  };

  static void add(int64_t& total, int64_t ops) {
    if ((total += ops) > kMaxExpandedOps)
      unsupported("the model expands to more than {} ops", kMaxExpandedOps);
  }

  Extent visit(size_t index, int depth) {
    if (depth + extents_[index].value_or(Extent()).depth > kMaxNesting)
      unsupported("subgraph {} runs itself, or is nested more than {} deep", index, kMaxNesting);
    if (extents_[index]) return *extents_[index];
    Subgraph& graph = model_.subgraphs[index];
    Extent extent{std::ssize(graph.operators) + std::ssize(graph.tensors)};
    for (const Operator& op : graph.operators) {
      graph.has_effects |= op.op == "ASSIGN_VARIABLE";
      for (const int callee : op.subgraphs) {
        const Extent inner = visit(callee, depth + 1);
        add(extent.ops, inner.ops);
        extent.depth = std::max(extent.depth, inner.depth + 1);
        graph.has_effects |= op.op != "CALL_ONCE" && model_.subgraphs[callee].has_effects;
      }
    }
    return *(extents_[index] = extent);
  }

  ModelFile& model_;
  std::vector<std::optional<Extent>> extents_;
};

}  // namespace

ModelFile read_model(const std::string& path) {
  const io::Bytes file = io::Bytes::of_file(path);
  ModelFile model;
  try {
    model = ModelReader(file).read(path);
  } catch (const Error& error) {
    file.expect_unchanged();
    if (error.kind() != Error::Kind::BadInput) throw;
    io::fail_as_damaged(path, error.what());
  }
  file.expect_unchanged();
  CallSurvey(model).run();
  return model;
}

}  // namespace thaw::tflite
