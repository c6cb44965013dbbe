// Dense and sparse tensors as strings. Where TensorFlow has a variant, as when it maps over the rows of a
// sparse tensor, Thaw has the same strings.

#include "frontends/tensorflow/files/tensor_proto.h"
#include "frontends/tensorflow/import/context.h"
#include "frontends/tensorflow/ops/sparse.h"

namespace thaw::tf {
namespace {

using namespace ir;
using host_ops::Integers;

// The parts of a sparse tensor have their strings packed.
std::string serialize(const Tensor& tensor, bool packs_strings = true) {
  const bool is_listed = tensor.dtype() == DType::String && !packs_strings;
  return tensor_proto(tensor, is_listed ? TensorForm::Listed : TensorForm::Content).to_string();
}

Tensor parse(const std::string& message, DType dtype) {
  const io::Bytes bytes(claimed(message));
  const LazyTensor stored = parse_tensor(bytes, bytes.view());
  if (stored.type().dtype() != dtype)
    fail("the serialised tensor is {}, not {}", stored.type().name(), name_of(dtype));
  return stored.get();
}

// The sizes that the file notes for an output, if it knows the rank.
std::optional<std::vector<Size>> noted_sizes(const OpNode& node, size_t output) {
  const std::vector<PartialShape>& noted = node.list("_output_shapes").shapes;
  if (output >= noted.size() || !noted[output]) return {};
  return std::vector<Size>(noted[output]->begin(), noted[output]->end());
}

// By a note in the file, or by a reader that fails on any other.
std::optional<size_t> promised_rank(const OpNode& node) {
  if (const auto sizes = noted_sizes(node, 0)) return sizes->size();
  if (!node.scope().graph) return {};
  for (const Vertex& reader : node.scope().graph->vertices) {
    if (reader.inputs.empty() || reader.inputs[0] != Port{node.scope().vertex, 0} ||
        reader.node->op != "EnsureShape")
      continue;
    const Attribute* given = find_attribute(*reader.node, "shape");
    if (const PartialShape shape = given && !given->shapes.empty() ? given->shapes[0] : PartialShape())
      return shape->size();
  }
  return {};
}

Values lower_serialize(const OpNode& node) {
  return {host_value("serialize_tensor", {node[0]}, {DType::String},
                     [](Arguments in) { return Tensor::scalar(serialize(in[0], false)); })};
}

Values lower_parse(const OpNode& node) {
  const Value message = with_rank(node[0], 0, "the serialised tensor");
  const DType dtype = node.dtype("out_type");
  if (message.constant()) return {ir::constant(parse(message.constant()->item<std::string>(), dtype))};
  const bool is_flat = node.scope().graph && is_read_only_flat(*node.scope().graph, node.scope().vertex);
  const std::optional<size_t> rank = is_flat ? 1 : promised_rank(node);
  if (!rank)
    needs_static(
        "the rank of a parsed tensor must be known before the run\nfollow it with tf.ensure_shape or "
        "tf.reshape");
  return {
      host_value("parse_tensor", {message}, {dtype, std::vector<Size>(*rank, kUnknown)}, [=](Arguments in) {
        const Tensor parsed = parse(in[0].item<std::string>(), dtype);
        return is_flat ? parsed.reshaped({parsed.size()}) : parsed;
      })};
}

// From (indices, values, shape), in row-major order: the three strings of each row.
Tensor serialize_rows(Arguments in) {
  const Integers shape = to_integers(in[2]), given = to_integers(in[0]);
  const auto rank = std::ssize(shape);
  if (rank < 2) fail("a batch of sparse tensors must have at least 2 axes, not {}", rank);
  Tensor rows(DType::String, {shape[0], 3});
  const std::string row_shape = serialize(host_ops::integer_vector({shape.begin() + 1, shape.end()}));
  int64_t end = 0;
  for (int64_t row = 0; row < shape[0]; ++row) {
    const int64_t first = end;
    Integers inner;
    for (; end < in[1].size() && given[end * rank] == row; ++end)
      inner.insert(inner.end(), given.begin() + end * rank + 1, given.begin() + (end + 1) * rank);
    Tensor values(in[1].dtype(), {end - first});
    host_ops::copy_elements(in[1], first, end - first, values, 0);
    std::string* const parts = rows.data<std::string>() + 3 * row;
    parts[0] = serialize(host_ops::integer_tensor(inner, {end - first, rank - 1}));
    parts[1] = serialize(values);
    parts[2] = claimed(row_shape);
  }
  if (end < in[1].size()) fail("entry {} is out of order, or outside the {} rows", end, shape[0]);
  return rows;
}

Values lower_serialize_sparse(const OpNode& node) {
  const SparseValue x(node, 0);
  if (node.op() == "SerializeManySparse")
    return {host_value("serialize_rows", x.parts(), {DType::String, {Size(x.size(0)), 3}}, serialize_rows)};
  return {host_value("serialize_sparse", x.parts(), {DType::String, {3}}, [](Arguments in) {
    return host_ops::string_vector({serialize(in[0]), serialize(in[1]), serialize(in[2])});
  })};
}

// Stacks the sparse tensors of strings[batch..., 3] in the least shape that holds them all.
Tensors stack_sparse(const Tensor& strings, DType dtype) {
  if (strings.size() == 0) fail("there is no serialised sparse tensor");
  const Shape batch(strings.shape().begin(), strings.shape().end() - 1);
  Integers indices, largest, place(batch.size());
  Tensors values;
  int64_t count = 0;
  for (int64_t first = 0; first < strings.size(); first += 3) {
    const std::string* const parts = strings.data<std::string>() + first;
    const Integers shape = host_ops::integers_of(parse(parts[2], DType::I64), "a sparse tensor's shape");
    if (first == 0) largest = shape;
    if (shape.size() != largest.size()) fail("the sparse tensors differ in rank");
    std::ranges::transform(shape, largest, largest.begin(), std::ranges::max);
    const Tensor& entries = values.emplace_back(parse(parts[1], dtype));
    const Tensor own = parse(parts[0], DType::I64);
    host_ops::expect_rank(entries, 1, "a sparse tensor's values");
    host_ops::expect_shape(own, {entries.size(), std::ssize(shape)}, "a sparse tensor's indices");
    for (int64_t entry = 0; entry < entries.size(); ++entry, ++count) {
      indices.insert(indices.end(), place.begin(), place.end());
      std::copy_n(own.data<int64_t>() + entry * own.dim(1), own.dim(1), std::back_inserter(indices));
    }
    for (size_t axis = place.size(); axis-- > 0 && ++place[axis] == batch[axis];) place[axis] = 0;
  }
  largest.insert(largest.begin(), batch.begin(), batch.end());
  Tensor joined(dtype, {count});
  for (int64_t at = 0; const Tensor& entries : values)
    host_ops::copy_elements(entries, 0, entries.size(), joined, std::exchange(at, at + entries.size()));
  return {host_ops::integer_tensor(indices, {count, std::ssize(largest)}), joined,
          host_ops::integer_vector(largest)};
}

Values lower_deserialize_sparse(const OpNode& node) {
  const Value strings = with_rank_at_least(node[0], 1, "the serialised sparse tensors");
  if (node.op() == "DeserializeManySparse") with_rank(strings, 2, "the serialised sparse tensors");
  check(equal(size_of(strings, -1), 3), "a serialised sparse tensor must have 3 strings");
  const DType dtype = node.dtype("dtype");
  const std::vector<Size> noted = noted_sizes(node, 2).value_or(std::vector<Size>());
  return host_values("deserialize_sparse", {strings},
                     sparse_results(dtype, noted.size() == 1 ? noted[0] : kUnknown),
                     [=](Arguments in) { return stack_sparse(in[0], dtype); });
}

constexpr OpEntry kOps[] = {
    {"SerializeTensor", lower_serialize},
    {"ParseTensor", lower_parse},
    {"SerializeSparse SerializeManySparse", lower_serialize_sparse},
    {"DeserializeSparse DeserializeManySparse", lower_deserialize_sparse,
     "sparse_indices sparse_values sparse_shape"},
};

}  // namespace

OpTable serialization_ops() { return kOps; }

}  // namespace thaw::tf
