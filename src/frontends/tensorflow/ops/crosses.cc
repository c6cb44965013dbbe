// Feature crosses, which treat every input as a ragged matrix.

#include "frontends/tensorflow/ops/sparse.h"
#include "host_ops/sparse.h"

namespace thaw::tf {
namespace {

using namespace ir;

// The features to cross.
class Columns {
 public:
  void add_ragged(Value values, Value splits) {
    operands_.push_back(with_rank(values, 1, "the values"));
    operands_.push_back(splits);
  }

  void add_sparse(const SparseValue& x) {
    if (x.rank() != 2) fail("a sparse feature must have rank 2, not {}", x.rank());
    add_ragged(x.values, row_splits(x.coordinates(0), x.size(0)));
  }

  void add_dense(Value x) {
    with_rank(x, 2, "a dense feature");
    add_ragged(flatten(x), uniform_splits(x, 1));
  }

  // These give (row splits, values).
  Values joined(Value separator) const {
    return cross({separator}, DType::String,
                 [](const std::vector<host_ops::FeatureColumn>& columns, Arguments rest) {
                   return host_ops::cross_strings(columns, rest[0].item<std::string>());
                 });
  }

  Values hashed(const OpNode& node) const {
    const host_ops::CrossHash hash = {.seed = node.integer("hash_key"),
                                      .bucket_count = node.integer("num_buckets")};
    return cross({}, DType::I64, [=](const std::vector<host_ops::FeatureColumn>& columns, Arguments) {
      return host_ops::cross_hashes(columns, hash);
    });
  }

  // The settings are (bucket count, whether the hash is strong, salt). Integers are hashed in the first
  // `hashed_columns` columns only.
  Values salted(const Values& settings, size_t hashed_columns) const {
    return cross(settings, DType::I64, [=](std::vector<host_ops::FeatureColumn> columns, Arguments rest) {
      host_ops::expect_shape(rest[2], {2}, "the salt");
      const Tensor salt = convert(rest[2], DType::U64);
      const auto function = rest[1].item<bool>() ? host_ops::StringHash::Function::Sip
                                                 : host_ops::StringHash::Function::Fingerprint;
      for (size_t c = 0; c < hashed_columns; ++c) columns[c].hash_integers = true;
      return host_ops::cross_hashes(
          columns, {.of_string = {function, {salt.data<uint64_t>()[0], salt.data<uint64_t>()[1]}},
                    .bucket_count = host_ops::integer_of(rest[0], "the number of buckets")});
    });
  }

 private:
  using Cross = std::function<Tensors(std::vector<host_ops::FeatureColumn>, Arguments)>;

  Values cross(const Values& settings, DType dtype, const Cross& run) const {
    if (operands_.empty()) fail("there is nothing to cross");
    Values operands = operands_;
    operands.insert(operands.end(), settings.begin(), settings.end());
    return host_values("cross", operands, {shaped_like(DType::I64, operands_[1]), {dtype, {kUnknown}}},
                       [run, end = operands_.size()](Arguments in) {
                         std::vector<host_ops::FeatureColumn> columns;
                         for (size_t i = 0; i < end; i += 2) columns.push_back({in[i], in[i + 1]});
                         return run(std::move(columns), in.subspan(end));
                       });
  }

  Values operands_;  // Each column's values and row splits.
};

Values hashed_or_joined(const OpNode& node, const Columns& columns) {
  return node.flag("hashed_output") ? columns.hashed(node)
                                    : columns.joined(constant(Tensor::scalar<std::string>("_X_")));
}

int list_size(const OpNode& node, std::string_view key) {
  return static_cast<int>(node.list(key).types.size());
}

Values lower_sparse_cross(const OpNode& node) {
  const int sparse = list_size(node, "sparse_types");
  const int dense = list_size(node, "dense_types");
  Columns columns;
  for (int i = 0; i < sparse; ++i) columns.add_sparse({node[i], node[sparse + i], node[2 * sparse + i]});
  for (int i = 0; i < dense; ++i) columns.add_dense(node[3 * sparse + i]);
  const int settings = 3 * sparse + dense;
  const Values crossed = node.op() == "SparseCross"     ? hashed_or_joined(node, columns)
                         : node.op() == "SparseCrossV2" ? columns.joined(node[settings])
                                                        : columns.salted(node.inputs(settings, 3), sparse);
  const Values layout = host_values("ragged_indices", {crossed[0], size_of(crossed[1], 0)},
                                    {{DType::I64, {kUnknown, 2}}, {DType::I64, {2}}}, [](Arguments in) {
                                      return host_ops::ragged_indices(in.first(1), in[1].item<int64_t>());
                                    });
  return {layout[0], crossed[1], layout[1]};
}

Values lower_ragged_cross(const OpNode& node) {
  const int ragged = list_size(node, "ragged_values_types");
  const int sparse = list_size(node, "sparse_values_types");
  int next_ragged = 0;
  int next_sparse = 2 * ragged;
  int next_dense = 2 * ragged + 3 * sparse;
  Columns columns;
  for (const char kind : node.text("input_order")) {
    if (kind == 'R') {
      columns.add_ragged(node[next_ragged], node[next_ragged + ragged]);
      ++next_ragged;
    } else if (kind == 'S') {
      columns.add_sparse({node[next_sparse], node[next_sparse + sparse], node[next_sparse + 2 * sparse]});
      ++next_sparse;
    } else {
      columns.add_dense(node[next_dense++]);
    }
  }
  const Values crossed = hashed_or_joined(node, columns);
  return {crossed[1], cast(crossed[0], node.dtype("out_row_splits_type"))};
}

constexpr OpEntry kOps[] = {
    {"SparseCross SparseCrossV2 SparseCrossHashed", lower_sparse_cross,
     "output_indices output_values output_shape"},
    {"RaggedCross", lower_ragged_cross, "output_values output_row_splits"},
};

}  // namespace

OpTable cross_ops() { return kOps; }

}  // namespace thaw::tf
