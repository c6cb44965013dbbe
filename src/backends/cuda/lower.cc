#include "backends/cuda/lower.h"

#include <map>

#include "backends/cuda/fault.h"
#include "backends/cuda/fusion.h"
#include "backends/cuda/geometry.h"
#include "base/error.h"
#include "ir/build.h"
#include "reference/interpreter.h"

namespace thaw::cuda {
namespace {

using namespace ir;

constexpr int64_t kMaxTrips = 2048;
constexpr int64_t kMaxUnrolledNodes = 200'000;
constexpr int64_t kMaxJoinedParts = 32;  // In one kernel.
constexpr int64_t kMaxSortedRow = 1 << 14;

bool is_empty(Value value) { return size_in_elements(value) == 0; }

class Lowering {
 public:
  explicit Lowering(Precision precision, int64_t max_nodes = INT64_MAX)
      : precision_(precision), nodes_left_(max_nodes) {}

  std::optional<Values> operator()(const Node& old, const Values& in) const {
    if (--nodes_left_ < 0) unsupported("the loop is too long to unroll");
    switch (old.kind()) {
      case Kind::Composite: return replay(*old.regions[0], in, *this);
      case Kind::While: return unroll(old, in);
      case Kind::If: {
        const int taken = decide(in[0], "the branch depends on data") ? 0 : 1;
        return run_region(old, taken, {}, in);
      }
      case Kind::Concat: return Values{join(in, old.op.get<Concat>().axis)};
      case Kind::Check: return is_empty(in[0]) ? std::optional(Values()) : std::nullopt;
      default: break;
    }
    if (!std::ranges::all_of(old.types, &Type::is_static) ||
        !std::ranges::all_of(in, &Type::is_static, &Value::type)) {
      return {};
    }
    Value result = without_empty_operands(old, in);
    if (!result && is_product(old)) result = lower_product(old, in);
    if (!result && old.kind() == Kind::Scatter) result = lower_scatter(old, in);
    return result ? std::optional(Values{result}) : std::nullopt;
  }

 private:
  static bool decide(Value condition, std::string_view otherwise) {
    if (!condition.constant()) unsupported("{}", otherwise);
    return condition.constant()->item<bool>();
  }

  Values run_region(const Node& old, int region, Values arguments, const Values& in) const {
    const auto first = in.begin() + (old.captures(region).data() - old.inputs.data());
    arguments.insert(arguments.end(), first, first + old.regions[region]->capture_count);
    return replay(*old.regions[region], arguments, *this);
  }

  Values unroll(const Node& loop, const Values& in) const {
    Values values(in.begin(), in.begin() + std::ssize(loop.types));
    for (int64_t trips = 0;
         decide(run_region(loop, 0, values, in)[0], "the number of the loop's iterations depends on data");) {
      if (++trips > kMaxTrips) unsupported("the loop has more than {} iterations", kMaxTrips);
      values = run_region(loop, 1, values, in);
    }
    return values;
  }

  static Value join(Values parts, int axis) {
    if (!std::ranges::all_of(parts, is_empty)) std::erase_if(parts, is_empty);
    if (parts.size() <= kMaxJoinedParts) return concat(parts, axis);
    Values joined;
    for (auto first = parts.begin(); first != parts.end();) {
      const auto last = first + std::min(kMaxJoinedParts, parts.end() - first);
      joined.push_back(concat({first, last}, axis));
      first = last;
    }
    return join(joined, axis);
  }

  static Value without_empty_operands(const Node& old, const Values& in) {
    const auto filled = [&](Value element) { return broadcast(element, indices(old.types[0].shape)); };
    if (old.kind() == Kind::UpdateSlice && is_empty(in[1])) return in[0];
    if (old.kind() == Kind::Scatter && is_empty(in[1]) && is_empty(in[2])) return in[0];
    if (old.kind() == Kind::Pad && is_empty(in[0])) return filled(in[2]);
    if (old.kind() == Kind::Reduce && is_empty(in[0])) {
      const Value nothing = constant(Tensor(in[0].dtype(), {0}));
      return filled(constant(*reduce(old.op.get<Reduce>().fn, nothing, {0}).constant()));
    }
    const bool sums_nothing = is_product(old) && (is_empty(in[0]) || is_empty(in[1]));
    return sums_nothing ? filled(scalar(in[0].dtype(), 0)) : Value();
  }

  // Once for all the products that read it.
  Value convert(Value x, DType dtype) const {
    Value& converted = conversions_[{x.id(), dtype}];
    if (!converted) converted = cast(x, dtype);
    return converted;
  }

  Value lower_product(const Node& old, Values in) const {
    const DType dtype = in[0].dtype();
    DType working = dtype == DType::BF16 ? DType::F32 : dtype;
    if (is_integer(dtype) && size_of(dtype) < 4) working = DType::I32;
    if (dtype == DType::F32 && precision_ == Precision::Float16) working = DType::F16;
    for (int i : {0, 1}) {
      in[i] = convert(in[i], working);
      if (old.kind() != Kind::MatMul) continue;
      // The kernels repeat a single matrix, but no other batch.
      Shape full = old.types[0].shape;
      std::copy_n(in[i].shape().end() - 2, 2, full.end() - 2);
      const int64_t count = size_in_elements(in[i]);
      if (count != in[i].dim(-1) * in[i].dim(-2) && count != element_count(full))
        in[i] = broadcast(in[i], indices(full));
    }
    return cast(ir::apply(old.op, in), dtype);
  }

  static Value lower_scatter(const Node& old, const Values& in) {
    const DType dtype = in[0].dtype();
    if (!old.op.get<Scatter>().combine || (dtype != DType::F16 && dtype != DType::BF16)) return {};
    return cast(ir::apply(old.op, {cast(in[0], DType::F32), in[1], cast(in[2], DType::F32)}), dtype);
  }

  Precision precision_;
  mutable int64_t nodes_left_;
  mutable std::map<std::pair<int, DType>, Value> conversions_;
};

std::string type_objection(const Type& type) {
  if (!type.is_static()) return type.is_list() ? "it has no lists" : "a shape depends on data";
  if (!is_plain(type.dtype) || is_complex(type.dtype))
    return fmt::format("it has no {} tensors", name_of(type.dtype));
  if (element_count(type.shape) > kMaxElements) return fmt::format("{} is too large", to_string(type));
  return "";
}

// For a node that has been through Lowering.
std::string kernel_objection(const Node& node) {
  const Kind kind = node.kind();
  if (kind == Kind::Const || kind == Kind::Param) return "";
  if (kind == Kind::NonZero || kind == Kind::Unique || (!is_primitive(kind) && kind != Kind::Check))
    return kind == Kind::Host ? "only the host does that"
                              : fmt::format("it has no kernel for {}", name_of(kind));
  for (const Type& type : node.types) {
    if (std::string reason = type_objection(type); !reason.empty()) return reason;
  }
  if (kind != Kind::Check && is_empty(node.result())) return "";
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (access_to(node, i) == Access::None) continue;
    if (std::string reason = type_objection(node.inputs[i].type()); !reason.empty()) return reason;
    const bool has_no_coordinates = (kind == Kind::GatherNd || kind == Kind::Scatter) && i == 1;
    if (is_empty(node.inputs[i]) && !has_no_coordinates) return "an operand is empty";
  }
  if (is_heavy(kind) && kind != Kind::MatMul && !geometry_of(node))
    return "the window has more than three axes, or is too large";
  if (kind == Kind::PoolGrad && !is_float(node.types[0].dtype)) return "it has no integer gradients";
  if (kind == Kind::Pad && !node.inputs[1].constant()) return "the padding depends on data";
  if (kind == Kind::Sort && node.inputs[0].dim(-1) > kMaxSortedRow)
    return fmt::format("it sorts rows of at most {} elements", kMaxSortedRow);
  if (const auto* op = node.op.get_if<Scatter>();
      op && op->combine && can_fail_on_integers(*op->combine) && is_integer(node.types[0].dtype)) {
    return "it does not divide integers in a scatter";
  }
  return can_fail(node) && !evidence_fits(node) ? "an error would have too many details" : "";
}

}  // namespace

GraphPtr lower(const Graph& graph, Precision precision) {
  std::vector<Type> params;
  for (Value param : graph.params) params.push_back(param.type());
  const bool keeps_nodes =
      std::ranges::any_of(graph.nodes, [](const auto& node) { return !node->known.empty(); });
  const Lowering lowering(precision);
  return trace(params, reference::folding(keeps_nodes),
               [&](const Values& arguments) { return replay(graph, arguments, lowering); });
}

std::string objection(const Node& node) {
  if (node.kind() == Kind::Param || node.kind() == Kind::Const) return "";
  if (!is_primitive(node.kind()) && node.regions.empty()) return kernel_objection(node);
  // The node is lowered alone, to see what becomes of it. Only the integers that steer it are kept constant.
  const auto steers = [](Value input) {
    return input.constant() && (!is_float(input.dtype()) || size_in_elements(input) == 1);
  };
  std::vector<Type> params, crossing = node.types;
  for (Value input : node.inputs) {
    if (!steers(input)) params.push_back(input.type());
    if (input.node->kind() != Kind::Const) crossing.push_back(input.type());
  }
  for (const Type& type : crossing) {
    if (std::string reason = type_objection(type); !reason.empty()) return reason;
  }
  try {
    const Lowering lowering(Precision::Float32, kMaxUnrolledNodes);
    const GraphPtr alone =
        trace(params, reference::folding(!node.known.empty()), [&](const Values& arguments) {
          Values inputs;
          auto next = arguments.begin();
          for (Value input : node.inputs)
            inputs.push_back(steers(input) ? constant(*input.constant()) : *next++);
          const std::optional<Values> lowered = lowering(node, inputs);
          return lowered ? *lowered : emit(node.op, inputs);
        });
    for (const auto& lowered : alone->nodes) {
      if (std::string reason = kernel_objection(*lowered); !reason.empty()) return reason;
    }
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace thaw::cuda
