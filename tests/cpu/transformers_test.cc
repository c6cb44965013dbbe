// Attention and the norms, in the ways that they are written.

#include "cpu/parity.h"
#include "ir/composites.h"

namespace thaw::cpu {
namespace {

using namespace ir;

TEST_P(Parity, AttentionHoweverItIsSpelled) {
  for (int seed = 0; seed < 60; ++seed) {
    Draw draw(seed);
    const int64_t batch = draw.between(1, 2), heads = draw.one_of({1, 3}), depth = draw.one_of({1, 8, 21});
    const int64_t queries = draw.one_of({1, 5, 50}),
                  keys = draw.one_of({int64_t{1}, queries, int64_t{37}, int64_t{530}});
    const int64_t key_heads = draw.one_of({int64_t{1}, heads});
    const Shape mask = draw.one_of({Shape{batch, 1, 1, keys}, Shape{queries, keys}, Shape{heads, queries, 1},
                                    Shape{batch, heads, queries, keys}});
    Tensor memory = draw.floats({batch, keys, 2 * key_heads * depth}, 2);
    if (draw.chance(20)) memory.data<float>()[draw.between(0, memory.size() - 1)] = NAN;
    SCOPED_TRACE(seed);
    expect_parity(
        {draw.floats({batch, queries, heads * depth}, 2), memory, draw.floats(mask)}, [&](const Values& v) {
          const auto by_head = [&](Value x) {
            return transpose(reshape(x, indices({batch, x.dim(1), -1, depth})), {0, 2, 1, 3});
          };
          const auto half = [&](int64_t i) {
            return by_head(slice_axis(v[1], 2, index(i * key_heads * depth), index(key_heads * depth)));
          };
          const Value query = by_head(v[0]), key = half(0);
          Value scores = seed % 3 == 0   ? matmul(query, key, {false, true})
                         : seed % 3 == 1 ? matmul(query, move_axis(key, 2, 3))
                                         : move_axis(matmul(key, query, {false, true}), 2, 3);
          if (seed % 4 == 1) scores = scores / 3 + v[2];
          if (seed % 4 == 2) scores = where(v[2] > -0.5, tanh(scores), -1e9);
          if (seed % 4 == 3)
            scores = reshape(reshape(scores, indices({-1, keys})) * 0.5, indices(scores.shape()));
          const Value context = matmul(softmax(scores), half(1));
          return Values{reshape(transpose(context, {0, 2, 1, 3}), indices({batch, queries, -1}))};
        });
  }
  EXPECT_TRUE(ran("attention"));
  EXPECT_FALSE(ran("softmax") || ran("gemm"));
}

TEST_P(Parity, AttentionWhoseWeightsAreWantedToo) {
  Draw draw(0);
  expect_parity({draw.floats({2, 9, 3, 8})}, [](const Values& v) {
    const Value x = transpose(v[0], {0, 2, 1, 3});
    const Value weights = softmax(matmul(x, transpose(v[0], {0, 2, 3, 1})));
    return Values{weights, matmul(weights, x)};
  });
  EXPECT_FALSE(ran("attention"));
}

TEST_P(Parity, NormsHoweverTheyAreSpelled) {
  for (int seed = 0; seed < 50; ++seed) {
    Draw draw(seed);
    const int64_t width = draw.one_of({3, 16, 100, 2000}),
                  rows = draw.one_of({int64_t{1}, int64_t{7}, std::min<int64_t>(width, 100)});
    SCOPED_TRACE(seed);
    expect_parity({draw.floats({rows, width}, 3), draw.floats({width})}, [&](const Values& v) {
      const auto mean = [](Value x) { return reduce(ReduceFn::Mean, x, {-1}, true); };
      const Value x = v[0], gamma = draw.weights({width}), beta = v[1];
      if (seed % 5 == 0) {
        const Value centre = mean(x), gap = x - centre, factor = rsqrt(mean(gap * gap) + 1e-3) * gamma;
        return Values{x * factor + (beta - centre * factor)};
      }
      if (seed % 5 == 1) return Values{x / sqrt(mean(x * x) + 1e-3) * gamma};
      if (seed % 5 == 2) {
        const Value planes = reshape(x, indices({1, rows, width, 1}));
        const Value gap = planes - reduce(ReduceFn::Mean, planes, {0, 2, 3}, true);
        const Value scaled = gap * rsqrt(reduce(ReduceFn::Mean, gap * gap, {0, 2, 3}, true) + 1e-3);
        return Values{reshape(scaled, indices({rows, width})) * gamma + beta};
      }
      if (seed % 5 == 3)
        return Values{reduce(ReduceFn::Sum, exp(x - expand_dims(reduce(ReduceFn::Max, x, {1}), 1)), {1})};
      // With as many rows as columns, each row's sum may be meant for a column.
      const Value sums = reduce(ReduceFn::Sum, x * beta, {1});
      return Values{x + (rows == width ? sums : expand_dims(sums, 1)), sums * 2};
    });
  }
  EXPECT_TRUE(ran("by rows"));
  EXPECT_FALSE(ran("reduce"));
}

}  // namespace
}  // namespace thaw::cpu
