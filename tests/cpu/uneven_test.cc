// Images whose pixels differ vastly in size: each sum must be accurate beside its own terms.

#include <cmath>

#include "cpu/parity.h"
#include "reference/interpreter.h"

namespace thaw::cpu {
namespace {

using namespace ir;

// A small part of the sum of the magnitudes of each result's terms, and so nothing where they are all zero.
Tolerance beside_terms(const std::vector<Tensor>& arguments, Body product) {
  const GraphPtr bound = trace_for(
      arguments, [&](const Values& v) { return Values{product({abs(v[0]), abs(v[1])})[0] * 2e-5}; });
  return {0, 0, reference::run(*bound, arguments)[0]};
}

// With the filter computed, and constant.
void expect_accurate(Parity& test, const Conv& op, const Tensor& x, const Tensor& filter) {
  const auto convolution = [&](const Values& v) { return Values{ir::apply(op, v)}; };
  const Tolerance tolerance = beside_terms({x, filter}, convolution);
  test.expect_parity({x, filter}, convolution, tolerance);
  test.expect_parity({x}, [&](const Values& v) { return convolution({v[0], constant(filter)}); }, tolerance);
}

// Calls change(element) for the pixels of a random rectangle, in one channel or all.
template <class Change>
void change_patch(Draw& draw, Tensor& x, int64_t channel, Change change) {
  const int64_t height = x.dim(1), width = x.dim(2), channels = x.dim(3);
  const int64_t top = draw.between(0, height - 1), bottom = top + draw.one_of({1, 2, 8});
  const int64_t left = draw.between(0, width - 1), right = left + draw.one_of({1, 2, 8});
  float* const elements = x.data<float>();
  for (int64_t i = 0, size = x.size(); i < size; ++i) {
    const int64_t row = i / channels / width % height, column = i / channels % width;
    if (row >= top && row < bottom && column >= left && column < right &&
        (channel < 0 || i % channels == channel))
      change(elements[i]);
  }
}

Conv same_convolution() { return {{{1, 1}, {1, 1}, true}}; }

TEST_P(Parity, OutliersAndQuietWindows) {
  const Shape kernels[] = {{3, 3}, {3, 3}, {1, 3}, {3, 1}, {5, 5}, {1, 7}, {7, 1}};
  for (int seed = 0; seed < 42; ++seed) {
    SCOPED_TRACE(seed);
    Draw draw(seed);
    const Shape& kernel = kernels[seed % std::size(kernels)];
    Window window = random_window(draw, kernel, /*dilate=*/seed % 3 == 0);
    window.strides = {1, 1};
    const int64_t in = seed == 1 ? 139 : draw.one_of({32, 43}), out = draw.one_of({32, 67});
    Shape image = random_image(draw, kernel, window, in, 4);
    image = {1, image[1] + 10, image[2] + 10, in};

    // The whole image may lie where its squares underflow or overflow.
    const float size = draw.one_of({1.F, 1.F, 1.F, 1e-12F, 1e-24F, 1e24F});
    Tensor x = draw.floats(image, size);
    const float factor = draw.one_of({0.F, 0.F, 1e-6F, 0.01F, 0.03F, 30.F, 1e4F});
    change_patch(draw, x, -1, [&](float& element) { element *= factor; });
    const float no_data = draw.one_of({-9999 * size, 1000 * size, 9.97e36F, -3.4e38F, NAN, INFINITY});
    if (draw.chance(70))
      change_patch(draw, x, draw.between(0, in - 1), [&](float& element) { element = no_data; });
    expect_accurate(*this, {window}, x, draw.floats(with_channels(kernel, in, out), 0.02F));
  }
  for (const char* name :
       {"F(4x4,3x3)", "F(1x4,1x3)", "F(4x1,3x1)", "F(2x2,5x5)", "F(1x2,1x7)", "F(2x1,7x1)"})
    EXPECT_TRUE(ran(name)) << name;
}

TEST_P(Parity, AWindowOfZerosGivesExactlyTheBias) {
  Draw draw(1);
  Tensor x = Tensor::zeros(DType::F32, {2, 19, 19, 32});
  for (int i = 0; i < 6; ++i)
    change_patch(draw, x, -1, [&](float& element) { element = draw.between(1, 99); });
  const Tensor filter = draw.floats({3, 3, 32, 40}), bias = draw.floats({40}, 1e-3F);
  const auto convolution = [](const Values& v) { return Values{ir::apply(same_convolution(), v)}; };
  expect_parity(
      {x}, [&](const Values& v) { return Values{convolution({v[0], constant(filter)})[0] + constant(bias)}; },
      beside_terms({x, filter}, convolution));
  EXPECT_TRUE(ran("winograd"));
}

TEST_P(Parity, DirectSumsGetTheWholeEpilogue) {
  Draw draw(1);
  Tensor x = draw.floats({1, 30, 30, 32}, 1e-5F);
  for (int64_t i = 0; i < x.size(); i += 32 * 7) x.data<float>()[i] = 20;
  expect_parity({x, draw.floats({1, 30, 30, 70})}, [&](const Values& v) {
    const Value residual = tanh(v[1]),
                y = convolve(draw, v[0], 3, 70) * draw.weights({70}) + draw.weights({70});
    return Values{sigmoid(maximum(y + residual, -0.5))};
  });
  EXPECT_TRUE(ran("3x3) +scale +bias +residual +clamp +activation"));
}

// Such as pressure in pascals beside a temperature.
TEST_P(Parity, LargeNumbersInOneChannelHideNoOutlierInAnother) {
  Draw draw(1);
  Tensor x = draw.floats({1, 16, 16, 32}), filter = draw.floats({3, 3, 32, 32});
  for (int64_t i = 0; i < x.size(); i += 32) x.data<float>()[i] = 1e7F;
  for (int64_t i = 0; i < filter.size(); ++i) filter.data<float>()[i] *= i / 32 % 32 == 0 ? 1e-7F : 1;
  x.data<float>()[(7 * 16 + 7) * 32 + 1] = -999999;
  expect_accurate(*this, same_convolution(), x, filter);
  EXPECT_TRUE(ran("winograd"));
}

TEST_P(Parity, WhatAFilterMasksOutDoesNotReachIt) {
  Draw draw(1);
  for (bool masks_taps : {true, false}) {
    Tensor x = draw.floats({1, 16, 16, 32}), filter = draw.floats({3, 3, 32, 32});
    for (int64_t i = 0; i < filter.size(); ++i) {
      if (masks_taps ? i / (32 * 32) > 4 : i / 32 % 2 != i % 2) filter.data<float>()[i] = 0;
    }
    for (int64_t pixel = 0; pixel < 16 * 16; ++pixel) {
      if (!masks_taps || pixel / 16 % 3 == 0) x.data<float>()[pixel * 32] = 1e8F;
    }
    expect_accurate(*this, same_convolution(), x, filter);
  }
}

TEST_P(Parity, WeightsAtTheEndsOfTheRange) {
  Draw draw(1);
  for (float weight : {3e38F, INFINITY, NAN}) {
    Tensor x = draw.floats({1, 16, 16, 32}, 0.1F), filter = draw.floats({3, 3, 32, 32});
    change_patch(draw, x, -1, [](float& element) { element = 0; });
    for (int tap : {0, 1, 2}) filter.data<float>()[tap * 32 * 32 + 5] = weight;
    expect_accurate(*this, same_convolution(), x, filter);
  }
  EXPECT_TRUE(ran("winograd"));
}

// A loss that masks out missing data leaves no gradient around it.
TEST_P(Parity, GradientsAroundMissingData) {
  for (int seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    Draw draw(seed);
    const Conv op = same_convolution();
    const int64_t size = seed % 2 == 0 ? 3 : 5;
    const Tensor filter = draw.floats({size, size, 32, 40});
    Tensor x = draw.floats({2, 20, 20, 32}), dy = draw.floats({2, 20, 20, 40});
    const int64_t row = draw.between(0, 19), column = draw.between(0, 19);
    for (int64_t i = 0; i < 20 * 20 * 40; ++i) {
      if (std::max(std::abs(i / 40 / 20 - row), std::abs(i / 40 % 20 - column)) <= size / 2)
        dy.data<float>()[i] = 0;
    }
    x.data<float>()[(row * 20 + column) * 32 + 3] = draw.one_of({-999999.F, 1e15F, 1e30F});
    // A channel that is zero but in the first row reaches only some taps.
    for (int64_t pixel = 20; pixel < 2 * 20 * 20; ++pixel) x.data<float>()[pixel * 32 + 20] = 0;

    const auto of_filter = [&](const Values& v) {
      return Values{apply(ConvFilterGrad{op}, {v[0], v[1], indices(filter.shape())})};
    };
    const auto of_image = [&](const Values& v) {
      return Values{apply(ConvTranspose{op}, {v[0], v[1], indices(x.shape())})};
    };
    expect_parity({x, dy}, of_filter, beside_terms({x, dy}, of_filter));
    expect_parity({dy, filter}, of_image, beside_terms({dy, filter}, of_image));
  }
  EXPECT_TRUE(ran("winograd outer") && ran("winograd F"));
}

}  // namespace
}  // namespace thaw::cpu
