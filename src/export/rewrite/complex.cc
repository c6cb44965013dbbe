// Complex numbers, which ONNX runtimes lack, as real tensors with a last axis of two.
//
// Each rule takes its operands apart, and puts its result together, with a Bitcast. The next rule sees
// through that, so none is left unless a complex number reaches an op that has no rule.

#include "export/rewrite/rewrites.h"

namespace thaw::onnx {
namespace {

using namespace ir;

DType part_dtype(DType complex) { return complex == DType::C64 ? DType::F32 : DType::F64; }

Value pairs_of(Value z) {
  const DType part = part_dtype(z.dtype());
  return z.node->kind() == Kind::Bitcast && z.node->inputs[0].dtype() == part ? z.node->inputs[0]
                                                                              : bitcast(z, part);
}

struct Parts {
  explicit Parts(Value z) : real(take(pairs_of(z), -1, 0)), imaginary(take(pairs_of(z), -1, 1)) {}

  Value real, imaginary;
};

Value paired(Value real, Value imaginary) { return stack({real, imaginary}, -1); }
Value with_no_imaginary_part(Value real) { return paired(real, zeros_like(real)); }
Value conjugated(Value pairs) { return pairs * cast(indices({1, -1}), pairs.dtype()); }

Value product(const Parts& a, const Parts& b, FunctionRef<Value(Value, Value)> times) {
  return paired(times(a.real, b.real) - times(a.imaginary, b.imaginary),
                times(a.real, b.imaginary) + times(a.imaginary, b.real));
}

Value binary_on_pairs(BinaryFn fn, Value a, Value b) {
  if (fn == BinaryFn::Add || fn == BinaryFn::Sub) return binary(fn, pairs_of(a), pairs_of(b));
  const auto times = [](Value x, Value y) { return x * y; };
  if (fn == BinaryFn::Mul) return product(Parts(a), Parts(b), times);
  if (fn != BinaryFn::Div) return {};
  // Scaled, so that the squares do not overflow.
  Parts divisor(b);
  const Value scale = maximum(abs(divisor.real), abs(divisor.imaginary));
  divisor.real = divisor.real / scale;
  divisor.imaginary = -divisor.imaginary / scale;
  const Value norm = (divisor.real * divisor.real + divisor.imaginary * divisor.imaginary) * scale;
  return product(Parts(a), divisor, times) / expand_dims(norm, -1);
}

Value unary_on_pairs(UnaryFn fn, Value z) {
  if (fn == UnaryFn::Neg) return -pairs_of(z);
  if (fn != UnaryFn::Exp) return {};
  const Parts x(z);
  const Value size = exp(x.real);
  // ONNX Runtime's Where keeps the sign of a zero only in its last operand.
  return paired(size * unary(UnaryFn::Cos, x.imaginary),
                select(abs(x.imaginary) > 0, size * unary(UnaryFn::Sin, x.imaginary), x.imaginary));
}

// Of x[..., n, 1 or 2]. On a batch of rows, the default axis of every version of DFT is the right one. In
// float32, ONNX Runtime loses digits at a length that is no power of two.
Value transform(Value x) {
  const int last = x.rank() - 2;
  const Value rows =
      reshape(cast(x, DType::F64), make_shape({count_of(x, 0, last), shape_of(x, last, x.rank())}));
  const Value terms = emit_operator({"DFT"}, {rows}, {{DType::F64, {rows.dim(0), rows.dim(1), 2}}})[0];
  return reshape(cast(terms, x.dtype()), make_shape({shape_of(x, 0, last + 1), index(2)}));
}

// ONNX Runtime's own inverse divides in float32.
Value inverse_transform(Value terms) {
  return conjugated(transform(conjugated(terms))) / cast(size_of(terms, -2), terms.dtype());
}

// The first and the middle term are real. Rounding errors in their imaginary parts would turn a phase of pi
// into -pi.
Value real_transform(Value x) {
  const Value length = size_of(x, -1), count = length / 2 + 1, places = expand_dims(iota(count), 1);
  const Value is_zero = (equal(places, 0) | equal(places * 2, length)) & equal(indices({0, 1}), 1);
  return select(is_zero, scalar(x.dtype(), 0),
                slice_axis(transform(expand_dims(x, -1)), -2, index(0), count));
}

// The terms past the middle are the conjugates of those before it.
Value real_inverse(Value half, Value length) {
  const Value places = iota(length), mirrored = length - places;
  const Value terms = gather(half, minimum(places, mirrored), half.rank() - 2);
  return take(inverse_transform(select(expand_dims(places > mirrored, 1), conjugated(terms), terms)), -1, 0);
}

Value fourier_on_pairs(const Node& old, const Values& in) {
  switch (old.op.get<Host>().id.fn) {
    case HostFn::Fourier: return transform(pairs_of(in[0]));
    case HostFn::InverseFourier: return inverse_transform(pairs_of(in[0]));
    case HostFn::RealFourier: return real_transform(in[0]);
    case HostFn::InverseRealFourier: return real_inverse(pairs_of(in[0]), in[1]);
    default: return {};
  }
}

// The result's pairs, or the result itself if it is not complex.
Value on_pairs(const Node& old, const Values& in) {
  const auto x = [&] { return pairs_of(in[0]); };
  const auto and_then = [&](int operand, int64_t last) { return make_shape({in[operand], index(last)}); };
  const DType dtype = old.types[0].dtype;
  switch (old.kind()) {
    case Kind::Host: return fourier_on_pairs(old, in);
    case Kind::Bitcast:
      return is_complex(in[0].dtype()) && dtype == x().dtype() && x().node->kind() != Kind::Bitcast ? x()
                                                                                                    : Value();
    case Kind::Cast:
      if (!is_complex(in[0].dtype())) return with_no_imaginary_part(cast(in[0], part_dtype(dtype)));
      if (dtype == DType::Bool) return reduce(ReduceFn::Max, not_equal(x(), 0), {in[0].rank()});
      return is_complex(dtype) ? cast(x(), part_dtype(dtype)) : cast(Parts(in[0]).real, dtype);
    case Kind::Unary: return unary_on_pairs(old.op.get<Unary>().fn, in[0]);
    case Kind::Binary: return binary_on_pairs(old.op.get<Binary>().fn, in[0], in[1]);
    case Kind::Compare: {
      const CompareFn fn = old.op.get<Compare>().fn;
      const Value each = compare(fn, x(), pairs_of(in[1]));
      return reduce(fn == CompareFn::Equal ? ReduceFn::Min : ReduceFn::Max, each, {each.rank() - 1});
    }
    case Kind::Select: return select(expand_dims(in[0], -1), pairs_of(in[1]), pairs_of(in[2]));
    case Kind::MatMul:
      return product(Parts(in[0]), Parts(in[1]), [&](Value a, Value b) { return apply(old.op, {a, b}); });
    case Kind::ShapeOf: return shape_of(x(), 0, in[0].rank());
    case Kind::Reshape: return reshape(x(), and_then(1, 2));
    case Kind::Broadcast: return broadcast(x(), and_then(1, 2));
    case Kind::Transpose: {
      std::vector<int> permutation = old.op.get<Transpose>().permutation;
      permutation.push_back(in[0].rank());
      return transpose(x(), permutation);
    }
    case Kind::Slice: {
      Shape steps = old.op.get<Slice>().steps;
      steps.push_back(1);
      return slice(x(), and_then(1, 0), and_then(2, 2), steps);
    }
    case Kind::Concat: {
      Values parts;
      std::ranges::transform(in, std::back_inserter(parts), pairs_of);
      return concat(parts, old.op.get<Concat>().axis);
    }
    case Kind::Pad: {
      const Parts z(in[0]), fill(in[2]);
      return paired(apply(old.op, {z.real, in[1], fill.real}),
                    apply(old.op, {z.imaginary, in[1], fill.imaginary}));
    }
    case Kind::Gather:
    case Kind::GatherNd: return apply(old.op, {x(), in[1]});
    case Kind::Reduce: return old.op.get<Reduce>().fn == ReduceFn::Prod ? Value() : apply(old.op, {x()});
    default: return {};
  }
}

}  // namespace

Values spell_complex(const Node& old, const Values& inputs) {
  const Value result = old.types.size() == 1 ? on_pairs(old, inputs) : Value();
  if (!result) return {};
  return {is_complex(old.types[0].dtype) ? bitcast(result, old.types[0].dtype) : result};
}

}  // namespace thaw::onnx
