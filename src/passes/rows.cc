// An abstract interpretation over symbolic shapes. Unless a value is mixed, one of two things is true of it:
// no size is a multiple of the batch's, and it is the same for any batch; or just one is, and along that axis
// it has an equal part for each example in turn, which depends on no other. So each op's rule only has to
// give its result's shape, or refuse if it reads across the batch's axis. A rule that is lacking refuses.

#include "passes/rows.h"

#include "base/limits.h"
#include "base/stop.h"
#include "ir/build.h"
#include "ir/example_parser.h"
#include "ir/infer.h"
#include "ir/item_map.h"
#include "passes/symbolic_size.h"

namespace thaw::passes {
namespace {

using namespace ir;
using Sizes = std::vector<SymbolicSize>;

bool has_rows(const SymbolicSize& size) { return size.batch_degree() > 0; }
bool has_rows(std::span<const SymbolicSize> sizes) {
  return std::ranges::any_of(sizes, &SymbolicSize::batch_degree);
}

// Of a list, `shape` describes the items. Its length never depends on the batch.
struct Fact {
  bool counts_rows() const { return has_rows(elements); }
  bool is_shared() const { return !is_mixed && !has_rows(shape) && !counts_rows(); }
  bool operator==(const Fact&) const = default;

  Sizes shape;
  Sizes elements;  // Of a short vector of integers, or else empty. They may depend on the batch's size.
  bool is_mixed = false;
  bool is_blank = false;  // A list with no item set.
  // Space-to-batch cuts each example into so many, and interleaves them. Here those are "the batch".
  int64_t pieces = 1;
};
using Facts = std::vector<Fact>;
using Outcome = std::optional<Sizes>;

const Fact kMixed{.is_mixed = true};

Sizes plain_sizes(const Shape& shape) {
  Sizes sizes;
  for (const int64_t size : shape) sizes.push_back(size == kUnknown ? SymbolicSize::opaque() : size);
  return sizes;
}

bool may_hold_sizes(const Type& type) {
  return is_one_of(type.dtype, DType::I32, DType::I64, DType::Bool) && type.is_static() && type.rank() <= 1 &&
         element_count(type.shape) <= kMaxRank;
}

// What is true of either.
Fact join(Fact a, const Fact& b) {
  if (a.is_blank || b.is_blank) return a.is_blank ? b : a;
  if (a.is_mixed || b.is_mixed || a.pieces != b.pieces || a.shape.size() != b.shape.size()) return kMixed;
  for (size_t axis = 0; axis < a.shape.size(); ++axis) {
    if (a.shape[axis] == b.shape[axis]) continue;
    if (has_rows(a.shape[axis]) || has_rows(b.shape[axis])) return kMixed;
    a.shape[axis] = SymbolicSize::opaque();
  }
  if (a.elements.size() != b.elements.size())
    return a.counts_rows() || b.counts_rows() ? kMixed : Fact{.shape = a.shape, .pieces = a.pieces};
  for (size_t i = 0; i < a.elements.size(); ++i) {
    if (a.elements[i] != b.elements[i]) a.elements[i] = SymbolicSize::any_of(a.elements[i], b.elements[i]);
  }
  return a;
}

// Nothing if something that is the same for all examples would line up with them.
Outcome broadcast(Sizes a, Sizes b) {
  if (a.size() < b.size()) std::swap(a, b);
  b.insert(b.begin(), a.size() - b.size(), 1);
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (b[axis] == 1 || a[axis] == b[axis]) continue;
    if (a[axis] != 1 && has_rows(a[axis]) != has_rows(b[axis])) return {};
    if (a[axis] == 1 || b[axis].number()) {
      a[axis] = b[axis];
    } else if (!a[axis].number()) {
      a[axis] = has_rows(a[axis]) ? SymbolicSize::batch() * SymbolicSize::opaque() : SymbolicSize::opaque();
    }
  }
  return a;
}

Sizes joined(std::initializer_list<std::span<const SymbolicSize>> parts) {
  Sizes sizes;
  for (const auto part : parts) sizes.insert(sizes.end(), part.begin(), part.end());
  return sizes;
}

// Each example's part stays in one piece if as many elements come before the batch's axis as did.
Outcome reshaped(const Sizes& from, Sizes to) {
  if (const auto open = std::ranges::find(to, SymbolicSize(-1)); open != to.end()) {
    *open = 1;
    const SymbolicSize others = product_of(to), total = product_of(from);
    *open = total.divided_by(others).value_or(has_rows(total) && !has_rows(others) ? SymbolicSize::tainted()
                                                                                   : SymbolicSize::opaque());
  }
  if (!has_rows(from)) return has_rows(to) ? Outcome() : to;
  const auto before_rows = [](const Sizes& sizes) {
    return product_of({sizes.begin(), std::ranges::find_if(sizes, &SymbolicSize::batch_degree)});
  };
  return before_rows(from).surely_equals(before_rows(to)) ? Outcome(to) : std::nullopt;
}

Outcome sliced(const Node& node, const Facts& in) {
  const Sizes &from = in[0].shape, &starts = in[1].elements, &sizes = in[2].elements;
  if (starts.size() != from.size() || sizes.size() != from.size() || has_rows(starts)) return {};
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const bool is_whole = sizes[axis].surely_equals(from[axis]) && node.op.get<Slice>().steps[axis] == 1;
    if (!is_whole && (has_rows(from[axis]) || has_rows(sizes[axis]))) return {};
  }
  return sizes;
}

Outcome concatenated(const Facts& in, int axis) {
  Sizes shape = in[0].shape;
  shape[axis] = SymbolicSize::opaque();
  const auto degree = &SymbolicSize::batch_degree;
  const auto lines_up = [&](const Fact& part) {
    return std::ranges::equal(part.shape, shape, {}, degree, degree);
  };
  return std::ranges::all_of(in, lines_up) ? Outcome(shape) : std::nullopt;
}

Outcome padded(const Node& node, Sizes shape) {
  const Elements margins = known_elements(node.inputs[1]);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (margins[2 * axis] != 0 || margins[2 * axis + 1] != 0)
      shape[axis] = SymbolicSize::any_of(shape[axis], 0);
  }
  return shape;
}

Outcome gathered(const Gather& op, std::span<const SymbolicSize> x, std::span<const SymbolicSize> indices) {
  const auto degree = &SymbolicSize::batch_degree;
  if (has_rows(x[op.axis]) ||
      !std::ranges::equal(x.first(op.batch_dims), indices.first(op.batch_dims), {}, degree, degree))
    return {};
  return joined({x.first(op.axis), indices.subspan(op.batch_dims), x.subspan(op.axis + 1)});
}

Outcome reduced(Sizes shape, const std::vector<int>& axes, bool keep_dims) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    shape[*axis] = 1;
    if (!keep_dims) shape.erase(shape.begin() + *axis);
  }
  return shape;
}

Outcome multiplied(const MatMul& op, Sizes a, Sizes b) {
  if (op.transpose_a) std::swap(a.end()[-1], a.end()[-2]);
  if (op.transpose_b) std::swap(b.end()[-1], b.end()[-2]);
  if (has_rows(a.end()[-1]) || has_rows(b.end()[-2])) return {};
  a.end()[-1] = b.end()[-2] = 1;
  return broadcast(a, b);
}

// How many of the first axes a host op passes on, treating what lies at each place along them alone.
int independent_axes(const Host& op) {
  if (const auto* map = op.infer.target<ItemMap>()) return map->axes;
  return is_one_of(op.id.fn, HostFn::ResizeArea, HostFn::ResizeBicubic, HostFn::ScaleAndTranslate) ? 1 : 0;
}

// How many of the first inputs are data. The others say where and how many, and may count the rows.
size_t data_input_count(const Node& node) {
  if (is_one_of(node.kind(), Kind::Reshape, Kind::Broadcast, Kind::Slice, Kind::ListStack)) return 1;
  return is_one_of(node.kind(), Kind::ConvTranspose, Kind::ListGet) ? 2 : node.inputs.size();
}

// Of each result. Dropping the batch's axis or having two is caught afterwards.
Outcome shape_of_results(const Node& node, const Facts& in) {
  if (in.empty()) return {};
  const Sizes& x = in[0].shape;
  const auto others_are_shared = [&] {
    return std::all_of(in.begin() + 1, in.begin() + data_input_count(node), std::mem_fn(&Fact::is_shared));
  };
  if (is_pointwise(node.kind())) {
    Outcome shape = x;
    for (const Fact& operand : in) shape = shape ? broadcast(*shape, operand.shape) : shape;
    return shape;
  }
  switch (node.kind()) {
    case Kind::Iota: return in[0].elements;
    case Kind::Reshape: return reshaped(x, in[1].elements);
    case Kind::Broadcast: return broadcast(x, in[1].elements) ? Outcome(in[1].elements) : std::nullopt;
    case Kind::Transpose: {
      Sizes shape;
      for (const int axis : node.op.get<Transpose>().permutation) shape.push_back(x[axis]);
      return shape;
    }
    case Kind::Slice: return sliced(node, in);
    case Kind::Concat: return concatenated(in, node.op.get<Concat>().axis);
    case Kind::Pad:
      return others_are_shared() && node.inputs[1].type().is_static() ? padded(node, x) : std::nullopt;
    case Kind::Gather: return gathered(node.op.get<Gather>(), x, in[1].shape);
    case Kind::Reduce: return reduced(x, node.op.get<Reduce>().axes, node.op.get<Reduce>().keep_dims);
    case Kind::ArgReduce: return reduced(x, {node.op.get<ArgReduce>().axis}, false);
    case Kind::Cumulative: return has_rows(x[node.op.get<Cumulative>().axis]) ? Outcome() : x;
    case Kind::Sort: return joined({std::span(x).first(x.size() - 1), in[1].elements});
    case Kind::MatMul: return multiplied(node.op.get<MatMul>(), x, in[1].shape);
    case Kind::Conv:
    case Kind::ConvTranspose:
    case Kind::Pool:
    case Kind::Dilate:
    case Kind::Resample: {
      const bool is_sized_by_batch =
          node.kind() == Kind::ConvTranspose &&
          (in[2].elements.empty() || has_rows(std::span(in[2].elements).subspan(1)));
      Sizes shape = plain_sizes(node.types[0].shape);
      shape[0] = x[0];
      return others_are_shared() && !is_sized_by_batch ? Outcome(shape) : std::nullopt;
    }
    case Kind::Host: {
      const int axes = independent_axes(node.op.get<Host>());
      Sizes shape = plain_sizes(node.types[0].shape);
      std::copy_n(x.begin(), axes, shape.begin());
      return axes > 0 && others_are_shared() ? Outcome(shape) : std::nullopt;
    }
    case Kind::ListFrom: return Sizes(x.begin() + 1, x.end());
    case Kind::ListGet:
    case Kind::ListResize: return others_are_shared() ? Outcome(x) : std::nullopt;
    case Kind::ListStack: return joined({Sizes{SymbolicSize::opaque()}, x});
    default: return {};
  }
}

// For the arithmetic of shapes. The inputs and the result all have their elements listed.
Outcome elements_of_result(const Node& node, const Facts& in) {
  const Sizes& x = in[0].elements;
  const int64_t count = element_count(node.types[0].shape);
  Sizes elements;
  for (int64_t i = 0; i < count; ++i) {
    const auto at = [&](int input) { return in[input].elements[i % in[input].elements.size()]; };
    const auto pick = [&](std::optional<int64_t> position) {
      return position && *position >= 0 && *position < std::ssize(x) ? x[*position] : SymbolicSize::tainted();
    };
    switch (node.kind()) {
      case Kind::Cast:
        elements.push_back(
            node.types[0].dtype == DType::Bool ? SymbolicSize::of(CompareFn::NotEqual, at(0), 0) : at(0));
        break;
      case Kind::Reshape:
      case Kind::Broadcast: elements.push_back(at(0)); break;
      case Kind::Binary: elements.push_back(SymbolicSize::of(node.op.get<Binary>().fn, at(0), at(1))); break;
      case Kind::Compare:
        elements.push_back(SymbolicSize::of(node.op.get<Compare>().fn, at(0), at(1)));
        break;
      case Kind::Select:
        elements.push_back(at(0).number() ? at(at(0) == 0 ? 2 : 1)
                                          : SymbolicSize::any_of(at(0), SymbolicSize::any_of(at(1), at(2))));
        break;
      case Kind::Gather: elements.push_back(pick(at(1).number())); break;
      case Kind::Slice:
        elements.push_back(
            pick(SymbolicSize::of(BinaryFn::Add, at(1), i * node.op.get<Slice>().steps[0]).number()));
        break;
      case Kind::Reduce:
        return node.op.get<Reduce>().fn == ReduceFn::Prod ? Outcome({product_of(x)}) : std::nullopt;
      case Kind::Concat:
        for (const Fact& part : in) elements = joined({elements, part.elements});
        return elements;
      default: return {};
    }
  }
  return elements;
}

// With what its type and the graph's own folding know.
Fact shared_fact(Value value, Sizes shape) {
  if (shape.size() != value.shape().size() || has_rows(shape)) shape = plain_sizes(value.shape());
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (value.dim(axis) != kUnknown) shape[axis] = value.dim(axis);
  }
  Fact fact{shape};
  if (!may_hold_sizes(value.type())) return fact;
  for (const std::optional<int64_t> element : known_elements(value))
    fact.elements.push_back(element ? *element : SymbolicSize::opaque());
  return fact;
}

Fact fact_with_rows(Value value, Sizes shape) {
  int degree = 0;
  for (const SymbolicSize& size : shape) degree += size.batch_degree();
  if (degree != 1 || shape.size() != value.shape().size()) return kMixed;
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (value.dim(axis) == kUnknown) continue;
    if (has_rows(shape[axis])) return kMixed;
    shape[axis] = value.dim(axis);
  }
  return {shape};
}

// A host op that writes may be a plug-in that counts its calls.
bool differs_by_call(const Node& node) {
  const auto* host = node.op.get_if<Host>();
  return node.kind() == Kind::Random || (host && host->effect == Host::Effect::Writes);
}

// Only a feature with a fixed number of values is the same in any batch: others are padded or packed.
Fact fact_of_feature(Value result, const ExampleParser& parser, const Facts& in) {
  const Sizes& examples = in[parser.operand].shape;
  const bool is_fixed = std::ranges::all_of(
      std::span(parser.features).first(std::min<size_t>(result.index + 1, parser.features.size())),
      [](const ExampleParser::Feature& feature) { return feature.count != kUnknown; });
  if (!is_fixed || !std::ranges::all_of(std::span(in).first(parser.operand), &Fact::is_shared)) return kMixed;
  Sizes shape = plain_sizes(result.shape());
  std::ranges::copy(examples, shape.begin());
  return fact_with_rows(result, shape);
}

Fact fact_of_result(Value result, const Facts& in) {
  const Node& node = *result.node;
  const bool is_all_shared = std::ranges::all_of(in, &Fact::is_shared);
  if (std::ranges::any_of(in, &Fact::is_mixed) || differs_by_call(node)) return kMixed;
  if (node.kind() == Kind::ShapeOf) return {plain_sizes(result.shape()), in[0].shape};
  if (node.kind() == Kind::ListNew) return is_all_shared ? Fact{.is_blank = true} : kMixed;
  if (node.kind() == Kind::ListSet)
    return in[1].is_shared() && !in[2].counts_rows() ? join(in[0], {in[2].shape}) : kMixed;
  if (node.kind() == Kind::ListLength) return shared_fact(result, {});
  if (std::ranges::any_of(in, &Fact::is_blank)) return kMixed;
  if (const ExampleParser* parser = example_parser_of(node); parser && !is_all_shared)
    return fact_of_feature(result, *parser, in);

  if (may_hold_sizes(result.type()) && !in.empty() &&
      std::ranges::all_of(node.inputs, may_hold_sizes, &Value::type) &&
      std::ranges::all_of(node.inputs, [&](const Value& input) {
        return std::ssize(in[&input - node.inputs.data()].elements) == element_count(input.shape());
      })) {
    if (const Outcome elements = elements_of_result(node, in);
        elements && (!is_all_shared || !has_rows(*elements)))
      return {plain_sizes(result.shape()), *elements};
  }
  const Outcome shape = shape_of_results(node, in);
  if (is_all_shared) return shared_fact(result, shape.value_or(Sizes()));
  const bool reads_count =
      std::ranges::any_of(std::span(in).first(data_input_count(node)), &Fact::counts_rows);
  return shape && !reads_count ? fact_with_rows(result, *shape) : kMixed;
}

// Pieces of examples mix with nothing but their like.
Fact fact_of_pieces(Value result, const Facts& in) {
  std::optional<int64_t> pieces;
  for (const Fact& input : in) {
    if (!input.is_shared() && std::exchange(pieces, input.pieces).value_or(input.pieces) != input.pieces)
      return kMixed;
  }
  Fact fact = fact_of_result(result, in);
  if (!fact.is_shared() && !fact.is_mixed) fact.pieces = pieces.value_or(1);
  return fact;
}

// Of space-to-batch or its inverse, which surround a dilated convolution.
Fact fact_of_blocks(Value result, const Facts& in, bool cuts) {
  const std::optional<int64_t> pieces = product_of(in[1].elements).number();
  if (in[0].is_mixed || in[0].shape[0] != SymbolicSize::batch() || in[1].elements.empty() || !pieces ||
      in[0].pieces != (cuts ? 1 : *pieces) ||
      !std::all_of(in.begin() + 1, in.end(), std::mem_fn(&Fact::is_shared)))
    return kMixed;
  Fact fact{.shape = plain_sizes(result.shape()), .pieces = cuts ? *pieces : 1};
  fact.shape[0] = SymbolicSize::batch();
  return fact;
}

Facts interpret(const Graph& graph, const Facts& arguments);

Facts facts_of_regions(const Node& node, const Facts& in) {
  const auto run = [&](int region, Facts arguments) {
    const auto first = in.begin() + (node.captures(region).data() - node.inputs.data());
    arguments.insert(arguments.end(), first, first + node.regions[region]->capture_count);
    return interpret(*node.regions[region], arguments);
  };
  const auto join_all = [](Facts a, const Facts& b) {
    std::ranges::transform(a, b, a.begin(), [](const Fact& x, const Fact& y) { return join(x, y); });
    return a;
  };
  const Facts mixed(node.types.size(), kMixed);
  Facts operands(in.begin(), in.begin() + std::ssize(node.operands()));
  if (const auto* composite = node.op.get_if<Composite>()) {
    const bool cuts = composite->fn == CompositeFn::SpaceToBatch;
    if ((cuts || composite->fn == CompositeFn::BatchToSpace) && !in[0].is_shared())
      return {fact_of_blocks(results_of(node)[0], in, cuts)};
    return run(0, operands);
  }
  if (node.kind() == Kind::If) return in[0].is_shared() ? join_all(run(0, {}), run(1, {})) : mixed;
  for (Facts before; before != operands;) {
    before = operands;
    operands = join_all(before, run(1, before));
  }
  return run(0, operands)[0].is_shared() ? operands : mixed;
}

Facts interpret(const Graph& graph, const Facts& arguments) {
  Facts facts = arguments;
  facts.resize(graph.value_count);
  const auto look_up = [&](const Values& values) {
    Facts found;
    for (const Value value : values) found.push_back(facts[value.id()]);
    return found;
  };
  for (const auto& node : std::span(graph.nodes).subspan(arguments.size())) {
    poll_stop();
    const Facts in = look_up(node->inputs);
    if (!node->regions.empty()) {
      std::ranges::copy(facts_of_regions(*node, in), facts.begin() + node->first_value_id);
      continue;
    }
    for (const Value result : results_of(*node)) facts[result.id()] = fact_of_pieces(result, in);
  }
  return look_up(graph.results);
}

}  // namespace

bool has_independent_rows(const Graph& graph) {
  Facts arguments;
  int unknowns = 0;
  for (const Value param : graph.params) {
    Fact& fact = arguments.emplace_back(shared_fact(param, {}));
    for (int axis = 0; axis < param.rank(); ++axis) {
      if (param.dim(axis) == kUnknown)
        fact.shape[axis] = axis == 0 ? SymbolicSize::batch() : SymbolicSize::unknown(unknowns++);
    }
  }
  const Facts results = interpret(graph, arguments);
  return !results.empty() && std::ranges::all_of(results, [](const Fact& result) {
    return result.pieces == 1 && !result.shape.empty() && result.shape[0] == SymbolicSize::batch();
  });
}

}  // namespace thaw::passes
