// The six parsers of tf.Example differ in where they keep their keys, and in little else.

#include "host_ops/examples.h"

#include "frontends/tensorflow/ops/host_op.h"
#include "ir/example_parser.h"

namespace thaw::tf {
namespace {

using namespace ir;
using host_ops::Strings;
using Request = host_ops::FeatureRequest;
using Requests = std::vector<Request>;

// Hands out a node's inputs in order.
class Inputs {
 public:
  Inputs(const OpNode& node, int first) : node_(node), next_(first) {}

  Values values(size_t count) {
    Values taken;
    while (taken.size() < count) taken.push_back(node_[next_++]);
    return taken;
  }

  const Tensor& constant() { return node_.constant(next_++); }

  Strings key_vector() {
    const auto keys = constant().values<std::string>();
    return {keys.begin(), keys.end()};
  }

  Strings key_scalars(int64_t count) {
    Strings keys;
    while (std::ssize(keys) < count) keys.push_back(constant().item<std::string>());
    return keys;
  }

 private:
  const OpNode& node_;
  int next_;
};

struct Keys {
  Strings sparse;
  Strings dense;
  Strings ragged;
};

// The features of an example or a context, or the feature lists. `prefix` starts their attributes' names.
class Features {
 public:
  Features(const OpNode& node, const std::string& prefix, std::string_view dense_types, const Keys& keys)
      : is_of_sequence_(!prefix.empty()),
        is_list_(prefix == "feature_list_"),
        split_dtypes_(node.dtypes(prefix + "ragged_split_types")) {
    add(Request::Layout::Dense, keys.dense, node.dtypes(dense_types));
    const std::vector<PartialShape>& shapes = node.list(prefix + "dense_shapes").shapes;
    if (shapes.size() != keys.dense.size())
      fail("there are {} dense keys, but {} shapes", keys.dense.size(), shapes.size());
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (!shapes[i]) fail("the feature {} has no shape", quote(keys.dense[i]));
      requests[i].shape = *shapes[i];
    }
    add(Request::Layout::Sparse, keys.sparse, node.dtypes(prefix + "sparse_types"));
    add(Request::Layout::Ragged, keys.ragged, node.dtypes(prefix + "ragged_value_types"));
    if (split_dtypes_.size() != keys.ragged.size()) fail("each ragged key needs a type for its row splits");
  }

  // Appends the results of each request, in the host layer's order.
  void declare(Value serialized, std::vector<Result>& results) const {
    for (const Request& request : requests) {
      for (const Result& result : results_of(request, serialized)) results.push_back(result);
    }
  }

  // Consumes those results and appends them in TensorFlow's order: by layout, then by part, then by key.
  void arrange(std::span<const Value>& parsed, Value serialized, bool with_lengths, Values& outputs) const {
    Values sparse[3], dense[2], ragged[3];
    for (const Request& request : requests) {
      Values* parts = request.layout == Request::Layout::Dense    ? dense
                      : request.layout == Request::Layout::Sparse ? sparse
                                                                  : ragged;
      const size_t count = results_of(request, serialized).size();
      for (size_t part = 0; part < count; ++part) {
        const bool is_splits = parts == ragged && part > 0;
        parts[part].push_back(is_splits ? cast(parsed[part], split_dtypes_[parts[part].size()])
                                        : parsed[part]);
      }
      // A single example has no rows. TensorFlow leaves their splits empty, or an unset scalar in a sequence.
      if (parts == ragged && serialized.rank() == 0) {
        parts[1].back() = zeros(parts[1].back().dtype(), indices(is_of_sequence_ ? Shape{} : Shape{0}));
      }
      parsed = parsed.subspan(count);
    }
    if (!with_lengths) dense[1].clear();
    for (const Values& part :
         {sparse[0], sparse[1], sparse[2], dense[0], dense[1], ragged[0], ragged[1], ragged[2]}) {
      outputs.insert(outputs.end(), part.begin(), part.end());
    }
  }

  std::vector<ExampleParser::Feature> describe(const Values& defaults) const {
    std::vector<ExampleParser::Feature> described;
    for (const Request& request : requests) {
      const bool is_fixed = request.layout == Request::Layout::Dense && is_static(request.shape);
      described.push_back({request.key, request.dtype, is_fixed ? element_count(request.shape) : kUnknown,
                           is_fixed && element_count(defaults[described.size()].shape()) == 0});
    }
    return described;
  }

  Requests requests;  // The dense ones come first.

 private:
  void add(Request::Layout layout, const Strings& keys, const std::vector<DType>& dtypes) {
    if (keys.size() != dtypes.size()) fail("there are {} keys, but {} types", keys.size(), dtypes.size());
    for (size_t i = 0; i < keys.size(); ++i) requests.push_back({keys[i], layout, dtypes[i]});
  }

  std::vector<Result> results_of(const Request& request, Value serialized) const {
    if (request.layout == Request::Layout::Sparse)
      return sparse_results(request.dtype, serialized.rank() + (is_list_ ? 2 : 1));
    std::vector<Result> results;
    if (request.layout == Request::Layout::Ragged) {
      results = {{request.dtype, {kUnknown}}, {DType::I64, {Size(size_of(serialized) + 1)}}};
      if (is_list_) results.push_back({DType::I64, {kUnknown}});
      return results;
    }
    std::vector<Size> sizes(request.shape.begin(), request.shape.end());
    if (is_list_) sizes.insert(sizes.begin(), kUnknown);
    results.push_back(shaped_like(request.dtype, serialized, sizes));
    if (is_list_) results.push_back(shaped_like(DType::I64, serialized));
    return results;
  }

  bool is_of_sequence_;
  bool is_list_;
  std::vector<DType> split_dtypes_;
};

// Without `lists`, the examples are plain ones.
Values parse(const OpNode& node, const Features& features, const Values& defaults, const Features* lists) {
  const Value serialized = node[0];
  std::vector<Result> results;
  features.declare(serialized, results);
  if (lists) lists->declare(serialized, results);
  Values operands = defaults;
  operands.push_back(serialized);
  const auto run = [unfilled = features.requests, is_sequence = lists != nullptr,
                    list_requests = lists ? lists->requests : Requests{}](Arguments in) {
    Requests requests = unfilled;
    for (size_t i = 0; i + 1 < in.size(); ++i) requests[i].fallback = in[i];
    Tensors tensors;
    for (const Tensors& parts : is_sequence
                                    ? host_ops::parse_sequence_examples(in.back(), requests, list_requests)
                                    : host_ops::parse_examples(in.back(), requests)) {
      tensors.insert(tensors.end(), parts.begin(), parts.end());
    }
    return tensors;
  };
  Host op = host_op("parse_examples", operands, results, run);
  if (!lists) op.infer = ExampleParser{op.infer, features.describe(defaults), defaults.size()};
  const Values parsed = emit(op, operands);
  std::span<const Value> rest = parsed;
  Values outputs;
  features.arrange(rest, serialized, false, outputs);
  if (lists) lists->arrange(rest, serialized, node.op() != "ParseSingleSequenceExample", outputs);
  return outputs;
}

Values parse_plain(const OpNode& node, const Keys& keys, Inputs& inputs) {
  return parse(node, Features(node, "", "Tdense", keys), inputs.values(keys.dense.size()), nullptr);
}

Values lower_example(const OpNode& node) {
  Inputs inputs(node, 2);
  const Keys keys = {inputs.key_scalars(node.integer("Nsparse")), inputs.key_scalars(node.integer("Ndense"))};
  return parse_plain(node, keys, inputs);
}

Values lower_example_v2(const OpNode& node) {
  Inputs inputs(node, 2);
  const Keys keys = {inputs.key_vector(), inputs.key_vector(), inputs.key_vector()};
  return parse_plain(node, keys, inputs);
}

Values lower_single_example(const OpNode& node) {
  Inputs inputs(node, 1);
  return parse_plain(node, {node.list("sparse_keys").strings, node.list("dense_keys").strings}, inputs);
}

Values parse_sequence(const OpNode& node, const Keys& context, const Keys& list_keys,
                      const Strings& optional_lists, Inputs& inputs) {
  Features lists(node, "feature_list_", "feature_list_dense_types", list_keys);
  for (Request& request : lists.requests) {
    request.may_be_missing =
        std::find(optional_lists.begin(), optional_lists.end(), request.key) != optional_lists.end();
  }
  return parse(node, Features(node, "context_", "Tcontext_dense", context),
               inputs.values(context.dense.size()), &lists);
}

Values lower_sequence(const OpNode& node) {
  const auto keys = [&](const std::string& prefix) {
    return Keys{node.list(prefix + "_sparse_keys").strings, node.list(prefix + "_dense_keys").strings};
  };
  Inputs inputs(node, 2);
  return parse_sequence(node, keys("context"), keys("feature_list"),
                        node.list("feature_list_dense_missing_assumed_empty").strings, inputs);
}

Values lower_sequence_v2(const OpNode& node) {
  Inputs inputs(node, 2);
  const Keys context = {inputs.key_vector(), inputs.key_vector(), inputs.key_vector()};
  const Keys lists = {inputs.key_vector(), inputs.key_vector(), inputs.key_vector()};
  const std::vector<int64_t> is_optional = to_integers(inputs.constant());
  if (is_optional.size() != lists.dense.size())
    fail("each dense feature list must say whether it may be missing");
  Strings optional_lists;
  for (size_t i = 0; i < is_optional.size(); ++i) {
    if (is_optional[i] != 0) optional_lists.push_back(lists.dense[i]);
  }
  return parse_sequence(node, context, lists, optional_lists, inputs);
}

Values lower_single_sequence(const OpNode& node) {
  Inputs inputs(node, 1);
  const Strings optional_lists = inputs.key_vector();
  const auto keys = [&](const std::string& prefix) {
    return Keys{inputs.key_scalars(node.integer(prefix + "_sparse", 0)),
                inputs.key_scalars(node.integer(prefix + "_dense", 0))};
  };
  const Keys context = keys("Ncontext");
  const Keys lists = keys("Nfeature_list");
  return parse_sequence(node, context, lists, optional_lists, inputs);
}

#define THAW_EXAMPLE_OUTPUTS \
  "sparse_indices*sparse_types sparse_values*sparse_types sparse_shapes*sparse_types dense_values*Tdense"
#define THAW_CONTEXT_OUTPUTS                                                                \
  "context_sparse_indices*context_sparse_types context_sparse_values*context_sparse_types " \
  "context_sparse_shapes*context_sparse_types context_dense_values*Tcontext_dense "
#define THAW_LIST_OUTPUTS                                  \
  "feature_list_sparse_indices*feature_list_sparse_types " \
  "feature_list_sparse_values*feature_list_sparse_types "  \
  "feature_list_sparse_shapes*feature_list_sparse_types feature_list_dense_values*feature_list_dense_types"

constexpr OpEntry kOps[] = {
    {"ParseExample", lower_example, THAW_EXAMPLE_OUTPUTS},
    {"ParseSingleExample", lower_single_example, THAW_EXAMPLE_OUTPUTS},
    {"ParseExampleV2", lower_example_v2,
     THAW_EXAMPLE_OUTPUTS " ragged_values*ragged_value_types ragged_row_splits*ragged_split_types"},
    {"ParseSingleSequenceExample", lower_single_sequence, THAW_CONTEXT_OUTPUTS THAW_LIST_OUTPUTS},
    {"ParseSequenceExample", lower_sequence,
     THAW_CONTEXT_OUTPUTS THAW_LIST_OUTPUTS " feature_list_dense_lengths*feature_list_dense_types"},
    {"ParseSequenceExampleV2", lower_sequence_v2,
     THAW_CONTEXT_OUTPUTS "context_ragged_values*context_ragged_value_types "
                          "context_ragged_row_splits*context_ragged_split_types " THAW_LIST_OUTPUTS
                          " feature_list_dense_lengths*feature_list_dense_types "
                          "feature_list_ragged_values*feature_list_ragged_value_types "
                          "feature_list_ragged_outer_splits*feature_list_ragged_split_types "
                          "feature_list_ragged_inner_splits*feature_list_ragged_split_types"},
};

}  // namespace

OpTable example_ops() { return kOps; }

}  // namespace thaw::tf
