#include "ir/composites.h"

#include "base/error.h"
#include "ir/build.h"

namespace thaw::ir {
namespace {

// Half-precision inputs are worked on in float32, and rounded once.
Value normalize(CompositeFn fn, Value logits, Value (*finish)(Value shifted)) {
  return composite(fn, {logits}, [&](const Values& in) -> Values {
    const DType dtype = in[0].dtype();
    const Value x = dtype == DType::F16 || dtype == DType::BF16 ? cast(in[0], DType::F32) : in[0];
    return {cast(finish(x - reduce(ReduceFn::Max, x, {-1}, true)), dtype)};
  })[0];
}

Value sum_last(Value x) { return reduce(ReduceFn::Sum, x, {-1}, true); }

// `definition` takes x and the int64 margins.
Value with_blocks(CompositeFn fn, Value x, const Shape& block, Value margins,
                  FunctionRef<Value(Value, Value)> definition) {
  const int64_t axes = std::ssize(block);
  if (x.rank() <= axes || std::ranges::any_of(block, [](int64_t size) { return size < 1; })) {
    fail("{} cannot be split into blocks of {}", to_string(x.type()), thaw::to_string(block));
  }
  if (margins.rank() != 2 || !is_integer(margins.dtype()) ||
      !covers(margins.type(), {margins.dtype(), {axes, 2}})) {
    fail("blocks of {} need paddings or crops of shape [{},2], not {}", thaw::to_string(block), axes,
         to_string(margins.type()));
  }
  return composite(fn, {x, indices(block), cast(margins, DType::I64)}, [&](const Values& in) -> Values {
    return {definition(in[0], reshape(in[2], indices({axes, 2})))};
  })[0];
}

}  // namespace

Value softmax(Value x) {
  return normalize(CompositeFn::Softmax, x, [](Value shifted) {
    const Value powers = exp(shifted);
    return powers / sum_last(powers);
  });
}

Value log_softmax(Value x) {
  return normalize(CompositeFn::LogSoftmax, x,
                   [](Value shifted) { return shifted - log(sum_last(exp(shifted))); });
}

Value space_to_batch(Value x, const Shape& block, Value paddings) {
  return with_blocks(CompositeFn::SpaceToBatch, x, block, paddings, [&](Value input, Value margins) {
    const int axes = static_cast<int>(block.size()), rank = input.rank();
    const auto unpadded = [](int count) { return constant(Tensor::zeros(DType::I64, {count, 2})); };
    const Value padded =
        pad(input, concat({unpadded(1), margins, unpadded(rank - axes - 1)}, 0), scalar(input.dtype(), 0));

    // [n, tiles, block, tiles, block, ..., rest] becomes [blocks..., n, tiles..., rest].
    Values split{size_of(input, 0)}, merged{split[0] * index(element_count(block))};
    std::vector<int> order(rank + axes);
    order[axes] = 0;
    for (int i = 0; i < axes; ++i) {
      const Value size = size_of(padded, i + 1);
      if (padded.dim(i + 1) != kUnknown && padded.dim(i + 1) % block[i] != 0) {
        fail("the padded size {} is not a multiple of the block size {}", padded.dim(i + 1), block[i]);
      }
      merged.push_back(size / index(block[i]));
      split.insert(split.end(), {merged.back(), index(block[i])});
      order[i] = 2 * i + 2;
      order[axes + 1 + i] = 2 * i + 1;
    }
    for (int i = 2 * axes + 1; i < rank + axes; ++i) order[i] = i;
    split.push_back(shape_of(input, axes + 1, rank));
    merged.push_back(split.back());
    const Value tiles = transpose(reshape(padded, make_shape(split)), order);
    return reshape(tiles, make_shape(merged));
  });
}

Value batch_to_space(Value x, const Shape& block, Value crops) {
  return with_blocks(CompositeFn::BatchToSpace, x, block, crops, [&](Value input, Value margins) {
    const int axes = static_cast<int>(block.size()), rank = input.rank();
    if (input.dim(0) != kUnknown && input.dim(0) % element_count(block) != 0) {
      fail("a batch of {} is not a multiple of the block {}", input.dim(0), thaw::to_string(block));
    }
    // [blocks..., n, tiles..., rest] becomes [n, tiles, block, tiles, block, ..., rest].
    const Value batch = size_of(input, 0) / index(element_count(block));
    std::vector<int> order{axes};
    for (int i = 0; i < axes; ++i) order.insert(order.end(), {axes + 1 + i, i});
    for (int i = 2 * axes + 1; i < rank + axes; ++i) order.push_back(i);
    const Value tiles =
        transpose(reshape(input, make_shape({indices(block), batch, shape_of(input, 1, rank)})), order);

    const Value spatial = shape_of(input, 1, axes + 1) * indices(block),
                rest = shape_of(input, axes + 1, rank);
    const Value whole = reshape(tiles, make_shape({batch, spatial, rest}));
    const Value before = take(margins, 1, 0), after = take(margins, 1, 1);
    const Value starts = make_shape({index(0), before, indices(Shape(rank - axes - 1))});
    return slice(whole, starts, make_shape({batch, spatial - before - after, rest}));
  });
}

}  // namespace thaw::ir
