#include <cmath>

#include "backends/cpu/simd/kernels.h"
#include "cpu/parity.h"

namespace thaw::cpu {
namespace {

using namespace ir;

Value random_epilogue(Draw& draw, Value y) {
  const Shape channels = {y.dim(-1)};
  if (draw.chance(50)) y = y + draw.weights(channels);
  if (draw.chance(40)) y = (y - draw.weights(channels)) * draw.weights(channels) + draw.weights(channels);
  if (draw.chance(40)) y = draw.weights(y.shape()) + y;
  switch (draw.between(0, 5)) {
    case 0: return maximum(y, 0);
    case 1: return minimum(maximum(y, -1), 1.5);
    case 2: return y * sigmoid(y);
    case 3: return where(y > 0, y, y * 0.2);
    default: return y;
  }
}

TEST_P(Parity, Convolution) {
  for (int seed = 0; seed < 120; ++seed) {
    Draw draw(seed);
    Shape kernel(draw.one_of({1, 2, 2, 2, 2, 3}));
    for (int64_t& size : kernel) size = draw.between(1, kernel.size() == 3 ? 3 : 5);
    const Window window = random_window(draw, kernel);
    const int64_t groups = draw.one_of({1, 1, 1, 2, 3});
    const int64_t in = draw.one_of({1, 3, 5, 16, 21}), out = draw.one_of({1, 2, 7, 16, 33, 50, 70});
    const Tensor x =
        draw.floats(random_image(draw, kernel, window, in * groups, kernel.size() == 3 ? 3 : 11));
    expect_parity({x}, [&](const Values& v) {
      return Values{random_epilogue(
          draw,
          apply(Conv{window, groups}, {v[0], draw.weights(with_channels(kernel, in, out * groups), 0.3F)}))};
    });
  }
  EXPECT_TRUE(ran("indirect gemm"));
  EXPECT_FALSE(ran("reference"));
}

TEST_P(Parity, DilationFarBeyondTheImage) {
  for (int64_t channels : {1, 48}) {
    Draw draw(1);
    const Window causal{{1, 1}, {1, 512}, false, {0, 1024}, {0, 0}};
    expect_parity({draw.floats({1, 1, 90, 48})}, [&](const Values& v) {
      return Values{apply(Conv{causal}, {v[0], draw.weights({1, 3, 48, channels})})};
    });
  }
  EXPECT_FALSE(ran("reference"));
}

TEST_P(Parity, TransposedConvolution) {
  for (int seed = 0; seed < 80; ++seed) {
    Draw draw(seed);
    Shape kernel(draw.one_of({1, 2, 2, 2, 3}));
    for (int64_t& size : kernel) size = draw.between(1, 4);
    const Conv forward{random_window(draw, kernel), draw.one_of({1, 1, 2})};
    const int64_t in = draw.one_of({1, 3, 20, 67}), out = draw.one_of({1, 5, 18}) * forward.groups;
    const Shape image =
        random_image(draw, kernel, forward.window, in * forward.groups, kernel.size() == 3 ? 3 : 14);
    const Shape gradient = output_of(image, kernel, forward.window, out);
    expect_parity({draw.floats(gradient)}, [&](const Values& v) {
      return Values{
          random_epilogue(draw, apply(ConvTranspose{forward},
                                      {v[0], draw.weights(with_channels(kernel, in, out)), indices(image)}))};
    });
  }
  EXPECT_TRUE(ran("transposed gemm"));
}

TEST_P(Parity, Winograd) {
  const Shape kernels[] = {{3, 3}, {3, 3}, {3, 3}, {1, 3}, {3, 1}, {5, 5}, {1, 7}, {7, 1}};
  for (int seed = 0; seed < 40; ++seed) {
    Draw draw(seed);
    const Shape& kernel = kernels[seed % std::size(kernels)];
    Window window = random_window(draw, kernel, /*dilate=*/seed % 3 == 0);
    window.strides = {1, 1};
    const int64_t in = draw.one_of({40, 64, 75}), out = draw.one_of({48, 67, 130});
    Shape image = random_image(draw, kernel, window, in, 6);
    for (int axis : {1, 2}) image[axis] += draw.one_of({2, 10});
    Tensor x = draw.floats(image);
    for (float special : {NAN, INFINITY, -INFINITY}) {
      if (draw.chance(25)) x.data<float>()[draw.between(0, x.size() - 1)] = special;
    }
    expect_parity({x}, [&](const Values& v) {
      return Values{random_epilogue(
          draw, apply(Conv{window}, {v[0], draw.weights(with_channels(kernel, in, out), 0.05F)}))};
    });
  }
  for (const char* name :
       {"F(4x4,3x3)", "F(1x4,1x3)", "F(4x1,3x1)", "F(2x2,5x5)", "F(1x2,1x7)", "F(2x1,7x1)"}) {
    EXPECT_TRUE(ran(name)) << name;
  }
}

TEST_P(Parity, WinogradOfVolumes) {
  for (int seed = 0; seed < 12; ++seed) {
    Draw draw(seed);
    const Shape kernel = {draw.between(1, 3), 3, 3};
    Window window = random_window(draw, kernel, /*dilate=*/seed % 3 == 0);
    window.strides[1] = window.strides[2] = 1;
    const int64_t in = draw.one_of({16, 21}), out = draw.one_of({32, 67});
    Shape image = random_image(draw, kernel, window, in, 2);
    for (int axis : {2, 3}) image[axis] += 6;
    Tensor x = draw.floats(image);
    if (seed % 2 == 0) x.data<float>()[draw.between(0, x.size() - 1)] = draw.one_of({NAN, INFINITY});
    expect_parity({x}, [&](const Values& v) {
      return Values{random_epilogue(
          draw, apply(Conv{window}, {v[0], draw.weights(with_channels(kernel, in, out), 0.05F)}))};
    });
  }
  EXPECT_TRUE(ran("winograd"));
}

TEST_P(Parity, WinogradOfSmallImages) {
  for (const Shape& image : {Shape{1, 6, 6, 96}, Shape{1, 7, 7, 96}, Shape{1, 6, 8, 96}, Shape{1, 10, 12, 96},
                             Shape{1, 14, 14, 96}}) {
    Draw draw(1);
    expect_parity({draw.floats(image)},
                  [&](const Values& v) { return Values{convolve(draw, v[0], 3, 192)}; });
  }
  EXPECT_TRUE(ran("F(2x2,3x3)"));
  EXPECT_TRUE(ran("F(2x4,3x3)"));
}

// A partial convolution counts the valid pixels under each window, and then asks whether there are any.
TEST_P(Parity, FiltersThatCountAreExact) {
  Tensor mask = Tensor::zeros(DType::F32, {1, 20, 20, 64});
  for (int64_t i = 0; i < mask.size(); ++i) mask.data<float>()[i] = i / 64 % 20 < 9 || i / (64 * 20) < 5;
  expect_parity({mask},
                [&](const Values& v) {
                  const auto sums = [&](double weight) {
                    const Value filter = broadcast(scalar(DType::F32, weight), indices({3, 3, 64, 64}));
                    return apply(Conv{plain_window()}, {v[0], filter});
                  };
                  const Value totals = matmul(v[0], broadcast(scalar(DType::F32, 41), indices({64, 8})));
                  return Values{sums(1), sums(0.1) > 0, sums(1) / 576, totals / 41};
                },
                {0, 0});
}

TEST_P(Parity, NormalisationKeepsSmallDifferencesOfLargeNumbers) {
  Draw draw(1);
  Tensor x = draw.floats({1, 4, 4, 8}, 0.05F);
  for (float& element : x.values<float>()) element += 1000;
  expect_parity({x}, [&](const Values& v) {
    return Values{(v[0] - (draw.weights({8}, 0.01F) + 1000)) * draw.weights({8}, 40)};
  });
}

TEST_P(Parity, FewChannels) {
  for (int seed = 0; seed < 30; ++seed) {
    Draw draw(seed);
    const Shape kernel = {draw.between(1, 7), draw.between(2, 7)};
    Window window = random_window(draw, kernel);
    window.strides[1] = 1;
    const int64_t in = draw.between(1, 5), out = draw.between(1, 4);
    Shape image = random_image(draw, kernel, window, in, 9);
    image[2] += draw.between(40, 200);
    expect_parity({draw.floats(image)}, [&](const Values& v) {
      return Values{
          random_epilogue(draw, apply(Conv{window}, {v[0], draw.weights(with_channels(kernel, in, out))}))};
    });
  }
  // Without vectors there is no padding to save.
  EXPECT_TRUE(ran("planar") || gemm_kernels().lanes == 1);
}

TEST_P(Parity, LongFiltersOfOneChannel) {
  for (int seed = 0; seed < 20; ++seed) {
    Draw draw(seed);
    const int64_t taps = draw.between(64, 130);
    const Window window{{1, draw.between(1, 3)}, {1, 1}, seed % 2 == 0, {0, 3}, {0, 70}};
    expect_parity({draw.floats({2, 1, draw.between(130, 300), 1})}, [&](const Values& v) {
      return Values{random_epilogue(draw, apply(Conv{window}, {v[0], draw.weights({1, taps, 1, 1})}))};
    });
  }
  EXPECT_TRUE(ran("signal filter"));
}

TEST_P(Parity, Depthwise) {
  for (int seed = 0; seed < 100; ++seed) {
    Draw draw(seed);
    const Shape kernel = {draw.between(1, 5), draw.one_of({1, 2, 3, 3, 5, 5, 7})};
    const Window window = random_window(draw, kernel);
    const int64_t channels = draw.one_of({2, 7, 16, 35, 130});
    expect_parity(
        {draw.floats(random_image(draw, kernel, window, channels, draw.one_of({3, 24})))},
        [&](const Values& v) {
          return Values{random_epilogue(
              draw, apply(Conv{window, channels}, {v[0], draw.weights(with_channels(kernel, 1, channels))}))};
        });
  }
  EXPECT_TRUE(ran("depthwise"));
  EXPECT_FALSE(ran("gemm"));
}

TEST_P(Parity, PoolingAndDilation) {
  for (int seed = 0; seed < 120; ++seed) {
    Draw draw(seed);
    const Shape kernel = {draw.between(1, 4), draw.one_of({1, 2, 3, 3, 5})};
    const bool dilates = seed % 4 == 0, padded = seed % 4 == 1;
    Window window = random_window(draw, kernel, dilates);
    const int64_t channels = draw.one_of({1, 7, 16, 35});
    if (padded) window = {window.strides, window.dilations, false, {0, 0}, {0, 0}};
    Tensor x = draw.floats(random_image(draw, kernel, window, channels, 20));
    if (draw.chance(30)) x.data<float>()[draw.between(0, x.size() - 1)] = NAN;
    expect_parity({x}, [&](const Values& v) {
      if (dilates)
        return Values{apply(Dilate{window}, {v[0], draw.weights({kernel[0], kernel[1], channels})})};
      const Tensor paddings =
          Tensor::of<int64_t>({4, 2}, {0, 0, draw.between(0, 3), 1, draw.between(0, 3), 2, 0, 0});
      const Value image = padded ? pad(v[0], constant(paddings), scalar(DType::F32, 0)) : v[0];
      const ReduceFn fn = draw.one_of({ReduceFn::Max, ReduceFn::Mean, ReduceFn::Sum});
      return Values{random_epilogue(draw, apply(Pool{fn, kernel, window}, {image}))};
    });
  }
  EXPECT_TRUE(ran("pool") && ran("dilation"));
  EXPECT_FALSE(ran("copy") || ran("reference"));
}

TEST_P(Parity, TheAverageOfOnesIsOne) {
  const Tensor ones = Tensor::of<float>({1, 1, 41, 1}, std::vector<float>(41, 1));
  expect_parity(
      {ones},
      [](const Values& v) { return Values{apply(Pool{ReduceFn::Mean, {1, 41}, plain_window()}, {v[0]})}; },
      {0, 0});
}

TEST_P(Parity, MatrixProducts) {
  for (int seed = 0; seed < 100; ++seed) {
    Draw draw(seed);
    const MatMul how{draw.chance(25), draw.chance(40)};
    const int64_t m = draw.one_of({1, 2, 5, 13, 50}), n = draw.one_of({1, 10, 64, 97, 200});
    const int64_t k = seed % 10 == 0 ? 2500 : draw.one_of({1, 3, 64, 300});
    const bool fixed = draw.chance(50);
    Shape a = draw.one_of({Shape{}, Shape{2}, Shape{2, 1}}),
          b = fixed ? Shape{} : draw.one_of({Shape{}, Shape{2}});
    a = how.transpose_a ? with_channels(a, k, m) : with_channels(a, m, k);
    b = how.transpose_b ? with_channels(b, n, k) : with_channels(b, k, n);
    expect_parity({draw.floats(a), draw.floats(b, 0.1F)}, [&](const Values& v) {
      return Values{random_epilogue(draw, matmul(v[0], fixed ? draw.weights(b, 0.1F) : v[1], how))};
    });
  }
  EXPECT_TRUE(ran("gemm +") && ran("packed for each call"));
  EXPECT_FALSE(ran("reference"));
}

TEST_P(Parity, OneRowTimesALargeMatrix) {
  for (bool finite : {true, false}) {
    Draw draw(finite);
    Tensor weights = draw.floats({1501, 1111}, 0.05F);
    Tensor x = draw.floats({1, 1501});
    x.data<float>()[0] = -1;
    if (!finite) weights.data<float>()[7] = INFINITY;
    expect_parity({x}, [&](const Values& v) {
      return Values{random_epilogue(draw, matmul(maximum(v[0], 0), constant(weights)))};
    });
  }
  EXPECT_TRUE(ran("vector product"));
}

TEST_P(Parity, ComputedFilters) {
  Draw draw(1);
  for (int64_t groups : {1, 24}) {
    expect_parity({draw.floats({2, 12, 12, 24}), draw.floats({3, 3, 24 / groups, 24})},
                  [&](const Values& v) { return Values{ir::apply(Conv{plain_window(), groups}, v)}; });
  }
  EXPECT_TRUE(ran("packed for each call"));
}

TEST_P(Parity, ChainsOfLayers) {
  for (int seed = 0; seed < 6; ++seed) {
    Draw draw(seed);
    const Shape image = {draw.one_of({1, 1, 3}), draw.between(90, 110), draw.between(60, 70), 8};
    expect_parity({draw.floats(image)}, [&](const Values& v) {
      const int64_t stride = 1 + seed % 2;
      Value y = maximum(convolve(draw, v[0], 1, 72), 0);
      y = random_epilogue(draw, convolve(draw, y, draw.one_of({3, 5}), 72, stride, 72));
      if (seed == 2) y = apply(Pool{ReduceFn::Max, {2, 2}, plain_window()}, {y});
      y = convolve(draw, y, 1, 8);
      return Values{y.shape() == image ? y + v[0] : y};
    });
  }
  EXPECT_TRUE(ran("> depthwise"));
  EXPECT_TRUE(ran("> gemm +residual"));
}

}  // namespace
}  // namespace thaw::cpu
