// The source text that computes one element of a node.

#include "backends/cuda/fault.h"
#include "backends/cuda/writer.h"
#include "base/convert.h"
#include "base/error.h"

namespace thaw::cuda {
namespace {

using ir::Kind;
using Lanes = Expression::Position::Lanes;

struct Stretch {
  int64_t size;
  int64_t stride;
};

// Innermost first, without axes of size 1, and with those that continue one another made one.
std::vector<Stretch> stretches_of(const Shape& sizes, const Shape& strides) {
  std::vector<Stretch> stretches;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    if (sizes[axis] == 1) continue;
    if (!stretches.empty() && stretches.back().size * stretches.back().stride == strides[axis]) {
      stretches.back().size *= sizes[axis];
    } else {
      stretches.push_back({sizes[axis], strides[axis]});
    }
  }
  return stretches;
}

int64_t elements_after(const Shape& shape, size_t axis) {
  return element_count(std::span(shape).subspan(axis));
}

}  // namespace

// Negative strides wrap around, which comes to the same.
std::string offset_of(const std::string& position, const Shape& sizes, const Shape& strides) {
  const std::vector<Stretch> stretches = stretches_of(sizes, strides);
  std::string sum = "0U";
  int64_t inner = 1;
  for (const Stretch& stretch : stretches) {
    const std::string wrap = &stretch == &stretches.back() ? "" : fmt::format(" % {}U", stretch.size);
    if (stretch.stride != 0)
      sum += fmt::format(" + {} / {}U{} * {}U", position, inner, wrap, static_cast<uint32_t>(stretch.stride));
    inner *= stretch.size;
  }
  return sum;
}

Expression::Expression(Writer& writer, const Job& job, int lanes, bool is_epilogue)
    : writer_(writer), job_(job), lanes_(lanes), is_epilogue_(is_epilogue) {
  statements_ = fmt::format("    constexpr int kLanes = {};\n", lanes);
  own_ = position("i + l", Lanes::Consecutive);
}

std::string Expression::let(std::string_view type, const std::string& each_lane) {
  const auto [entry, is_new] =
      variables_.try_emplace(fmt::format("{} {}", type, each_lane), fmt::format("v{}", variables_.size()));
  if (is_new) statements_ += fmt::format("    LET({}, {}, {});\n", type, entry->second, each_lane);
  return entry->second;
}

Expression::Position Expression::position(const std::string& each_lane, Lanes lanes) {
  return {let("uint32", each_lane), lanes};
}

// `if_whole` holds when the lanes all fall in one run of so many elements.
Lanes Expression::lanes_within(const Position& at, int64_t run, Lanes if_whole) const {
  return at.lanes != Lanes::Consecutive ? at.lanes : run % lanes_ == 0 ? if_whole : Lanes::Any;
}

Expression::Position Expression::strided(const Position& at, const Shape& sizes, const Shape& strides,
                                         const std::string& start, bool is_start_aligned) {
  const std::vector<Stretch> stretches = stretches_of(sizes, strides);
  Lanes lanes = Lanes::Same;
  if (!stretches.empty()) {
    const bool is_aligned = is_start_aligned && stretches[0].stride == 1 &&
                            std::all_of(stretches.begin() + 1, stretches.end(),
                                        [&](Stretch outer) { return outer.stride % lanes_ == 0; });
    lanes = lanes_within(at, stretches[0].size,
                         stretches[0].stride == 0 ? Lanes::Same
                         : is_aligned             ? Lanes::Consecutive
                                                  : Lanes::Any);
  }
  return position(offset_of(at.name + "[l]", sizes, strides) + (start.empty() ? "" : " + " + start), lanes);
}

Expression::Position Expression::broadcast(const Position& at, const Shape& from, const Shape& to) {
  if (element_count(from) == element_count(to)) return at;
  Shape strides = strides_of(from);
  for (size_t axis = 0; axis < from.size(); ++axis) strides[axis] *= from[axis] != 1;
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return strided(at, to, strides);
}

std::string Expression::load(const std::string& pointer, DType dtype, const Position& at) {
  if (at.lanes != Lanes::Consecutive)
    return let(name_of(dtype),
               fmt::format("{}[{}[{}]]", pointer, at.name, at.lanes == Lanes::Same ? '0' : 'l'));
  const std::string& name = variables_[pointer] = fmt::format("v{}", variables_.size());
  statements_ += fmt::format("    const auto {} = lanes_at<kLanes>({}, {}[0]);\n", name, pointer, at.name);
  return name;
}

std::string Expression::element(ir::Value value, const Position& at) {
  value = unreshaped(value);
  const ir::Node& node = *value.node;
  const DType dtype = value.dtype();
  std::string& variable = elements_[{value.id(), at.name}];
  if (!variable.empty()) return variable;
  if (node.kind() == Kind::Const && size_in_elements(value) == 1)
    return variable = let(name_of(dtype), writer_.number(*value.constant()));
  if (&node == job_.group.head)
    return variable = let(name_of(dtype), fmt::format("cast<{}>(seed[l])", name_of(dtype)));
  if (job_.fusion.is_inlined(node) || job_.fusion.is_in(node, job_.group))
    return variable = evaluate(node, at);
  const auto use = is_epilogue_ && at.name == own_.name ? Argument::Use::ReadAligned : Argument::Use::Read;
  return variable = load(writer_.pointer(Argument::of(value, use), dtype), dtype, at);
}

std::string Expression::fixed_element(ir::Value value, int64_t at) {
  return element(value, position(fmt::format("{}U", at), Lanes::Same));
}

void Expression::report_unless(const ir::Node& node, const std::string& is_sound, const Position& at,
                               const std::vector<std::string>& evidence) {
  statements_ += fmt::format("    FOR(l, kLanes) if (!({})) report({}, {}[l]", is_sound,
                             writer_.reporter(node), at.name);
  for (const std::string& variable : evidence) statements_ += fmt::format(", {}[l]", variable);
  statements_ += ");\n";
}

std::string Expression::evaluate(const ir::Node& node, const Position& at) {
  const ir::Value x = node.inputs[0];
  const auto& [dtype, shape, form, length] = node.types[0];
  switch (node.kind()) {
    case Kind::Iota: return let("int64", at.name + "[l]");
    case Kind::Bitcast: return load(writer_.pointer(Argument::of(x), dtype), dtype, at);
    case Kind::Transpose: {
      const Shape strides = strides_of(x.shape());
      Shape permuted;
      for (int axis : node.op.get<ir::Transpose>().permutation) permuted.push_back(strides[axis]);
      return element(x, strided(at, shape, permuted));
    }
    case Kind::Broadcast: return element(x, broadcast(at, x.shape(), shape));
    case Kind::Slice: return element(x, in_slice(node, at));
    case Kind::Concat: return concat(node, at);
    case Kind::Pad: return pad(node, at);
    case Kind::Gather: return gather(node, at);
    case Kind::GatherNd: {
      const int64_t inner = elements_after(x.shape(), node.inputs[1].dim(-1));
      const std::string slice = addressed_slice(
          node, position(fmt::format("{}[l] / {}U", at.name, inner), lanes_within(at, inner, Lanes::Same)));
      return element(
          x, position(fmt::format("({0}[l] < 0 ? 0 : {0}[l]) * {1}U + {2}[l] % {1}U", slice, inner, at.name),
                      lanes_within(at, inner, Lanes::Consecutive)));
    }
    default: return pointwise(node, at);
  }
}

std::string Expression::pointwise(const ir::Node& node, const Position& at) {
  std::vector<std::string> in;
  for (ir::Value input : node.inputs)
    in.push_back(element(input, broadcast(at, input.shape(), node.types[0].shape)));
  const std::string_view type = name_of(node.types[0].dtype);
  switch (node.kind()) {
    case Kind::Unary:
      return let(type, fmt::format("op_{}({}[l])", name_of(node.op.get<ir::Unary>().fn), in[0]));
    case Kind::Binary: {
      const ir::BinaryFn fn = node.op.get<ir::Binary>().fn;
      if (can_fail(node))
        report_unless(node, in[1] + (fn == ir::BinaryFn::Pow ? "[l] >= 0" : "[l] != 0"), at, {in[1]});
      return let(type, fmt::format("op_{}({}[l], {}[l])", name_of(fn), in[0], in[1]));
    }
    case Kind::Compare: {
      constexpr const char* kSigns[] = {"==", "!=", "<", "<=", ">", ">="};
      return let(type, fmt::format("{}[l] {} {}[l]", in[0],
                                   kSigns[static_cast<int>(node.op.get<ir::Compare>().fn)], in[1]));
    }
    case Kind::Select: return let(type, fmt::format("{}[l] ? {}[l] : {}[l]", in[0], in[1], in[2]));
    default: return let(type, fmt::format("cast<{}>({}[l])", type, in[0]));
  }
}

Expression::Position Expression::in_slice(const ir::Node& node, const Position& at) {
  const bool is_update = node.kind() == Kind::UpdateSlice;
  const Shape& steps = is_update ? node.op.get<ir::UpdateSlice>().steps : node.op.get<ir::Slice>().steps;
  const Shape &whole = node.inputs[0].shape(),
              &sizes = is_update ? node.inputs[1].shape() : node.types[0].shape;
  const Shape spacing = strides_of(whole);
  const ir::Value starts = node.inputs[is_update ? 2 : 1];
  Shape strides;
  for (size_t axis = 0; axis < whole.size(); ++axis)
    strides.push_back(sizes[axis] > 1 ? spacing[axis] * steps[axis] : 0);

  if (starts.constant()) {
    int64_t start = 0;
    for (size_t axis = 0; axis < whole.size(); ++axis)
      start += starts.constant()->data<int64_t>()[axis] * spacing[axis];
    return strided(at, sizes, strides, writer_.number(Tensor::scalar<uint32_t>(start)), start % lanes_ == 0);
  }
  std::vector<std::string> coordinates;
  std::string is_inside = "true", start = "0U";
  bool is_aligned = true;
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    const int64_t reach = (sizes[axis] - 1) * steps[axis];
    const int64_t low = std::max<int64_t>(-reach, 0), high = whole[axis] - 1 - std::max<int64_t>(reach, 0);
    if (low > high) strides[axis] = 0;  // It always fails.
    const std::string& given = coordinates.emplace_back(fixed_element(starts, static_cast<int64_t>(axis)));
    is_inside += fmt::format(" && {0}[l] >= {1} && {0}[l] <= {2}", given, low, high);
    if (low <= high)
      start += fmt::format(" + uint32(clamp<int64>({}[l], {}, {})) * {}U", given, low, high, spacing[axis]);
    is_aligned &= spacing[axis] % lanes_ == 0 || high == 0;
  }
  report_unless(node, is_inside, position("0U", Lanes::Same), coordinates);
  return strided(at, sizes, strides, start, is_aligned);
}

std::string Expression::concat(const ir::Node& node, const Position& at) {
  const int axis = node.op.get<ir::Concat>().axis;
  const DType dtype = node.types[0].dtype;
  const int64_t width = elements_after(node.types[0].shape, axis);
  std::string address;
  int64_t begin = 0;
  Lanes lanes = at.lanes;
  for (ir::Value part : node.inputs) {
    const int64_t own = elements_after(part.shape(), axis);
    if (begin + own < width) address += fmt::format("{}[l] % {}U < {} ? ", at.name, width, begin + own);
    address += fmt::format("{0} + ({1}[l] / {2}U * {3}U + {1}[l] % {2}U - {4}U){5}",
                           writer_.pointer(Argument::of(part), dtype), at.name, width, own, begin,
                           begin + own < width ? " : " : "");
    if (lanes == Lanes::Consecutive) lanes = lanes_within(at, own, lanes);
    begin += own;
  }
  const std::string pointers = let(fmt::format("const {}*", name_of(dtype)), address);
  if (lanes != Lanes::Consecutive) return let(name_of(dtype), fmt::format("*{}[l]", pointers));
  return load(pointers + "[0]", dtype, {position("0U", Lanes::Same).name, lanes});
}

std::string Expression::pad(const ir::Node& node, const Position& at) {
  const ir::Value x = node.inputs[0];
  const Shape &padded = node.types[0].shape, margins = to_integers(*node.inputs[1].constant());
  const Shape outer = strides_of(padded), inner = strides_of(x.shape());
  const ir::Pad::Mode mode = node.op.get<ir::Pad>().mode;
  int axes = x.rank();
  while (axes > 1 && padded[axes - 1] == x.dim(axes - 1)) --axes;

  std::string source = fmt::format("{}[l] % {}U", at.name, outer[axes - 1]), is_inside = "true";
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t last = x.shape()[axis] - 1, edge = mode == ir::Pad::Mode::Symmetric;
    const std::string c = let("int32", fmt::format("int32({}[l] / {}U % {}U) - {}", at.name, outer[axis],
                                                   padded[axis], margins[2 * axis]));
    const std::string kept =
        padded[axis] == last + 1 ? c + "[l]"
        : mode == ir::Pad::Mode::Constant
            ? fmt::format("clamp({}[l], 0, {})", c, last)
            : fmt::format("{0}[l] < 0 ? -{0}[l] - {1} : {0}[l] > {2} ? {3} - {0}[l] : {0}[l]", c, edge, last,
                          2 * last + edge);
    source += fmt::format(" + uint32({}) * {}U", kept, inner[axis]);
    if (padded[axis] > last + 1) is_inside += fmt::format(" && uint32({}[l]) <= {}", c, last);
  }
  std::string inside = element(x, position(source, lanes_within(at, outer[axes - 1], Lanes::Consecutive)));
  if (mode != ir::Pad::Mode::Constant) return inside;
  return let(name_of(x.dtype()),
             fmt::format("{} ? {}[l] : {}[l]", is_inside, inside, fixed_element(node.inputs[2], 0)));
}

std::string Expression::gather(const ir::Node& node, const Position& at) {
  const auto [axis, batch_dims] = node.op.get<ir::Gather>();
  const Shape& shape = node.inputs[0].shape();
  const int64_t size = shape[axis], inner = elements_after(shape, axis + 1);
  const int64_t batches = element_count(shape) / elements_after(shape, batch_dims);
  const int64_t rows = elements_after(shape, batch_dims) / (size * inner);
  const int64_t chosen = size_in_elements(node.inputs[1]) / batches;
  const Shape sizes{batches, rows, chosen, inner};

  const Position which = strided(at, sizes, {chosen, 0, 1, 0});
  const std::string index = element(node.inputs[1], which);
  const std::string is_inside = fmt::format("uint64({}[l]) < {}", index, size);
  report_unless(node, is_inside, which, {index});
  const std::string source = fmt::format(
      "{} + ({} ? uint32({}[l]) : 0) * {}U",
      offset_of(at.name + "[l]", sizes, {rows * size * inner, size * inner, 0, 1}), is_inside, index, inner);
  return element(node.inputs[0], position(source, lanes_within(at, inner, Lanes::Consecutive)));
}

std::string Expression::addressed_slice(const ir::Node& node, const Position& row) {
  const int64_t depth = node.inputs[1].dim(-1);
  std::vector<std::string> coordinates;
  std::string is_inside = "true", is_skipped = "false", slice = "0U";
  for (int axis = 0; axis < depth; ++axis) {
    const Position at = position(fmt::format("{}[l] * {}U + {}", row.name, depth, axis),
                                 row.lanes == Lanes::Same ? Lanes::Same : Lanes::Any);
    const std::string& given = coordinates.emplace_back(element(node.inputs[1], at));
    is_inside += fmt::format(" && uint64({}[l]) < {}", given, node.inputs[0].dim(axis));
    slice = fmt::format("({}) * {}U + uint32({}[l])", slice, node.inputs[0].dim(axis), given);
    if (const auto* op = node.op.get_if<ir::Scatter>(); op && op->skip_negative)
      is_skipped += fmt::format(" || {}[l] < 0", given);
  }
  report_unless(node, fmt::format("({}) || {}", is_inside, is_skipped), row, coordinates);
  return let("int32", fmt::format("{} ? int32({}) : -1", is_inside, slice));
}

}  // namespace thaw::cuda
