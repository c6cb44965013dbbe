// A core op stops at operands that its counterpart in ONNX would wrap around, crop or trap on. This spells
// those conditions as checks, except where they evidently hold.

#include <set>

#include "base/convert.h"
#include "export/rewrite/rewrites.h"

namespace thaw::onnx {
namespace {

using namespace ir;

bool suppresses(const Node& host) {
  return is_host(host, HostFn::NonMaxSuppression) || is_host(host, HostFn::PaddedSuppression);
}

// The integers of a graph and its regions that cannot be negative, such as counters and found positions.
class Naturals {
 public:
  explicit Naturals(const Graph& graph) { find(graph); }

  bool has(Value x) const { return found_.contains({x.node, x.index}); }

 private:
  void add(Value x) { found_.emplace(x.node, x.index); }

  void find(const Graph& graph) {
    for (const auto& node : graph.nodes) {
      for (const Value result : results_of(*node)) {
        if (is_integer(result.dtype()) && follows(result)) add(result);
      }
      for (int i = 0; i < node->regions.size(); ++i) {
        const Graph& region = *node->regions[i];
        auto param = region.params.end() - region.capture_count;
        for (const Value capture : node->captures(i)) {
          if (has(capture)) add(*param);
          ++param;
        }
        if (node->kind() == Kind::While && i == 1) find_counters(*node);
        find(region);
      }
    }
  }

  void find_counters(const Node& loop) {
    const Graph& body = *loop.regions[1];
    for (size_t i = 0; i < loop.types.size(); ++i) {
      for (const auto& [same, step] : operands_of(body.results[i], BinaryFn::Add)) {
        if (same == body.params[i] && number_in(step) >= 0 && has(loop.inputs[i])) add(same);
      }
    }
  }

  bool follows(Value x) const {
    if (const Tensor* known = x.constant())
      return std::ranges::all_of(to_integers(*known), [](int64_t element) { return element >= 0; });
    const Values& in = x.node->inputs;
    const auto all = [&] { return std::ranges::all_of(in, [&](Value input) { return has(input); }); };
    switch (x.node->kind()) {
      using enum Kind;
      case Iota:
      case ShapeOf:
      case ArgReduce:
      case NonZero:
      case Unique:
      case ListLength: return true;
      case Sort: return x.index == 1;
      case Host: return suppresses(*x.node);
      case Cast: return has(in[0]) && size_of(x.dtype()) >= 4;
      case Reshape:
      case Transpose:
      case Broadcast:
      case Slice:
      case Gather:
      case GatherNd: return has(in[0]);
      case Concat: return all();
      case Reduce: return x.node->op.get<ir::Reduce>().fn != ReduceFn::Max && all();
      case Select: return has(in[1]) && has(in[2]);
      case Binary: {
        const BinaryFn fn = x.node->op.get<ir::Binary>().fn;
        if (fn == BinaryFn::Max) return has(in[0]) || has(in[1]);
        return (fn == BinaryFn::Add || fn == BinaryFn::Mul || fn == BinaryFn::Min) && all();
      }
      default: return false;
    }
  }

  std::set<std::pair<const Node*, int>> found_;
};

void expect_below(Value positions, Value limit) {
  check(cast(positions, DType::I64) < limit, "an index is out of range");
}

// Runtimes check the upper bound of a single coordinate, but these are merged into one.
void check_batches(const Gather& op, Value x, Value positions) {
  if (op.batch_dims == 0) return;
  expect_below(positions, size_of(x, op.axis));
  check(equal(shape_of(x, 0, op.batch_dims), shape_of(positions, 0, op.batch_dims)),
        "the batch axes of the tensor and of its indices differ");
}

void check_scatter(Value x, Value positions, Value updates) {
  const int depth = x.rank() + positions.rank() - 1 - updates.rank();
  expect_below(positions, shape_of(x, 0, depth));
  check(equal(shape_of(updates), make_shape({shape_of(positions, 0, -1), shape_of(x, depth, x.rank())})),
        "the updates have another shape than the indices address");
}

void check_update_slice(const UpdateSlice& op, Value x, Value update, Value first) {
  const Value last = first + (shape_of(update) - 1) * indices(op.steps);
  check(((minimum(first, last) >= 0) & (maximum(first, last) < shape_of(x))) | equal(size_of(update), 0),
        "the slice lies outside the tensor");
}

void check_mirror(Pad::Mode mode, Value x, Value paddings) {
  if (mode == Pad::Mode::Constant) return;
  const Value room = shape_of(x) - (mode == Pad::Mode::Reflect ? 1 : 0);
  check((paddings <= expand_dims(room, 1)) | equal(paddings, 0), "an axis is too short to mirror");
}

// The export crops or pads whatever the runtime gives to the size that is asked for.
void check_transposed(const Window& window, Value dy, Value filter, Value shape) {
  const int axes = dy.rank() - 2;
  const Value last = slice_axis(shape, 0, index(1), index(axes)) - 1;
  const Value reach = (shape_of(filter, 0, axes) - 1) * indices(window.dilations);
  const Value room =
      window.same ? last : last + indices(window.pad_before) + indices(window.pad_after) - reach;
  const Value expected = make_shape({take(shape, 0, 0), floor_div(room, indices(window.strides)) + 1});
  check(equal(shape_of(dy, 0, -1), expected),
        "the input of a transposed convolution does not fit its output's size");
}

// Returns a divisor with no zeros, since a runtime may divide before it comes to the check.
Value checked_divisor(Value dividend, Value divisor) {
  const Value is_zero = equal(divisor, 0);
  check(~is_zero | equal(size_of(dividend), 0), "integer division by zero");
  return where(is_zero, 1, divisor);
}

}  // namespace

GraphPtr with_preconditions(const Graph& graph) {
  const Naturals naturals(graph);
  return rebuild(graph, [&](const Node& old, const Values& in) -> std::optional<Values> {
    const auto expect_natural = [&](std::string_view what, int operand = 1) {
      if (!naturals.has(old.inputs[operand])) check(in[operand] >= 0, std::string(what) + " is negative");
    };
    switch (old.kind()) {
      case Kind::Gather: check_batches(old.op.get<Gather>(), in[0], in[1]); [[fallthrough]];
      case Kind::GatherNd:
      case Kind::ListGet:
      case Kind::ListSet: expect_natural("an index"); break;
      case Kind::Scatter:
        if (!old.op.get<Scatter>().skip_negative) expect_natural("an index");
        check_scatter(in[0], in[1], in[2]);
        break;
      case Kind::UpdateSlice: check_update_slice(old.op.get<UpdateSlice>(), in[0], in[1], in[2]); break;
      case Kind::ConvTranspose:
        check_transposed(old.op.get<ConvTranspose>().forward.window, in[0], in[1], in[2]);
        break;
      case Kind::Pad:
        expect_natural("a padding");
        check_mirror(old.op.get<Pad>().mode, in[0], in[1]);
        break;
      case Kind::Binary: {
        const BinaryFn fn = old.op.get<Binary>().fn;
        if (!is_integer(in[0].dtype())) break;
        if (fn == BinaryFn::Pow) expect_natural("an integer's exponent");
        if (divides(fn)) return Values{binary(fn, in[0], checked_divisor(in[0], in[1]))};
        break;
      }
      case Kind::Host:
        if (suppresses(old)) expect_natural("the number of boxes to keep", 2);
        break;
      default: break;
    }
    return {};
  });
}

}  // namespace thaw::onnx
