// Random graphs of ops other than layers, where one step's view or reuse of memory may upset another's.

#include <numeric>

#include "base/convert.h"
#include "cpu/parity.h"
#include "ir/composites.h"

namespace thaw::cpu {
namespace {

using namespace ir;

// Floats go through no op that would magnify a rounding.
class Mixture {
 public:
  Mixture(int seed, Values pool) : draw_(seed), pool_(std::move(pool)) {}

  Values grow(int64_t nodes) {
    while (nodes-- > 0) {
      const Value made = draw_.chance(45) ? move(any()) : compute(any());
      if (element_count(made.shape()) <= 40000 && made.rank() > 0 && made.rank() < 6) pool_.push_back(made);
    }
    return {pool_.back(), any()};
  }

 private:
  Value any() { return pool_[draw_.chance(75) ? pool_.size() - 1 : draw_.between(0, std::ssize(pool_) - 1)]; }
  int axis_of(Value x) { return static_cast<int>(draw_.between(0, x.rank() - 1)); }
  static Value bounded(Value x, int64_t terms) {
    return is_float(x.dtype()) ? x / static_cast<double>(terms) : x;
  }

  // Of the given shape, by way of the ops that a kernel may see through.
  Value shaped(const Shape& shape) {
    for (const Value x : pool_) {
      if (x.shape() == shape && draw_.chance(50)) return x;
    }
    Shape own = shape;
    const int axis = static_cast<int>(draw_.between(0, std::ssize(shape) - 1));
    const int64_t way = draw_.between(0, 4), margin = draw_.between(1, 3);
    if (way == 0) own[axis] = 1;
    if (way == 1) own[axis] += margin;
    if (way == 2) std::swap(own[axis], own.back());
    const Value source = flatten(pool_[draw_.between(0, std::ssize(pool_) - 1)]);
    const Value x =
        reshape(gather(source, floor_mod(iota(index(element_count(own))), size_of(source))), indices(own));
    if (way == 1) return slice_axis(x, axis, index(draw_.between(0, margin)), index(shape[axis]));
    std::vector<int> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[axis], order.back());
    return way == 2 ? transpose(x, order) : broadcast(x, indices(shape));
  }

  Value partner(Value x) {
    Shape shape(x.shape().begin() + (draw_.chance(30) ? axis_of(x) : 0), x.shape().end());
    if (draw_.chance(30)) shape[draw_.between(0, std::ssize(shape) - 1)] = 1;
    return shaped(shape);
  }

  Value positions(const Shape& shape, int64_t limit) {
    Tensor numbers(DType::I64, shape);
    for (int64_t& number : numbers.values<int64_t>()) number = draw_.between(0, limit - 1);
    return constant(numbers);
  }

  Value move(Value x) {
    const int axis = axis_of(x);
    const int64_t size = x.dim(axis), start = draw_.between(0, size - 1);
    Shape shape = x.shape();
    switch (draw_.between(0, 8)) {
      case 0: return move_axis(x, axis, axis_of(x));
      case 1: return slice_axis(x, axis, index(start), index(draw_.between(1, size - start)));
      case 2:
        shape[axis] = std::gcd(size, draw_.between(1, 6));
        shape.insert(shape.begin() + axis + draw_.between(0, 1), size / shape[axis]);
        return reshape(x, indices(shape));
      case 3:
        if (axis > 0) shape[axis - 1] *= size, shape.erase(shape.begin() + axis);
        return reshape(x, indices(shape));
      case 4:
        shape.insert(shape.begin() + axis, draw_.between(2, 9));
        return broadcast(expand_dims(x, axis), indices(shape));
      case 5: return concat({x, x * partner(x)}, draw_.chance(70) ? -1 : axis);
      case 6: return gather(x, positions({draw_.between(1, 2 * size)}, size), axis);
      case 7: {
        const Value updates = gather(shaped(shape), positions({start + 1}, x.dim(0)));
        return scatter(x, positions({start + 1, 1}, x.dim(0)), updates,
                       draw_.one_of({Scatter{}, Scatter{BinaryFn::Max}}));
      }
      default: return reverse(x, axis);
    }
  }

  Value product(Value x, int64_t columns) {
    if (x.rank() < 2 || element_count(x.shape()) * columns > 400000) return x;
    const MatMul how{draw_.chance(30), draw_.chance(50)};
    const int64_t depth = x.dim(how.transpose_a ? -2 : -1);
    Shape shape(x.shape().begin() + draw_.between(0, x.rank() - 2), x.shape().end());
    shape.end()[-2] = how.transpose_b ? columns : depth;
    shape.back() = how.transpose_b ? depth : columns;
    return matmul(x, bounded(shaped(shape), depth), how);
  }

  Value attention(Value x) {
    Value scores = product(x, draw_.one_of({int64_t{1}, int64_t{19}, x.dim(std::max(x.rank() - 2, 0))}));
    for (int64_t i = draw_.between(0, 2); i > 0; --i)
      scores = draw_.chance(60) ? scores + partner(scores) : move_axis(scores, axis_of(scores), -1);
    return product(softmax(scores), draw_.one_of({1, 5, 20}));
  }

  Value compute(Value x) {
    const bool is_real = is_float(x.dtype());
    const int axis = draw_.chance(50) ? x.rank() - 1 : axis_of(x);
    const ReduceFn fn = draw_.one_of({ReduceFn::Mean, ReduceFn::Max, ReduceFn::Min});
    switch (draw_.between(0, 10)) {
      case 0: return bounded(x + partner(x), 2);
      case 1: return x * partner(x);
      case 2: return is_real ? tanh(x * 3) : floor_mod(x, 7);
      case 3: return bounded(minimum(maximum(2 - x * 3, 1), 4), 4) * partner(x);
      case 4: return bounded(x - reduce(fn, x, {axis}, true), 2);
      case 5: return reduce(fn, x, axis > 0 ? std::vector{0, axis} : std::vector{0}, draw_.chance(50));
      case 6:
        return bounded(apply(Cumulative{ReduceFn::Sum, axis, draw_.chance(50), draw_.chance(50)}, {x}),
                       x.dim(axis));
      case 7: return emit(Sort{draw_.chance(50)}, {x, index(draw_.between(1, x.dim(-1)))})[0];
      case 8: return product(x, draw_.one_of({1, 3, 40}));
      case 9: return is_real ? attention(x) : cast(apply(ArgReduce{draw_.chance(50), axis}, {x}), x.dtype());
      default: return is_real ? maximum(x, partner(x)) : select(x < partner(x), x, partner(x));
    }
  }

  Draw draw_;
  Values pool_;
};

TEST_P(Parity, MixturesOfViewsReductionsAndProducts) {
  for (int seed = 0; seed < 40; ++seed) {
    Draw draw(seed);
    using enum DType;
    const DType dtype = draw.one_of({F32, F32, F32, F32, F32, F64, I32, I64, I8, U16});
    const Shape shape = {draw.one_of({1, 2, 6}), draw.one_of({1, 12, 30}), draw.one_of({1, 12, 30, 70})};
    const auto numbers = [&] { return convert(draw.floats(shape, is_float(dtype) ? 1 : 100), dtype); };
    const int64_t nodes = draw.between(3, 14);
    SCOPED_TRACE(seed);
    expect_parity({numbers(), numbers()}, [&](const Values& v) {
      Values results = Mixture(seed, v).grow(nodes);
      // Errors are small beside the operands, though perhaps not beside a result.
      for (Value& result : results) result = concat({flatten(result), flatten(v[0] * 0 + 1)}, 0);
      return results;
    });
  }
}

}  // namespace
}  // namespace thaw::cpu
