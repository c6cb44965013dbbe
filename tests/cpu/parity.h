#pragma once

// Compares the CPU back end with the reference interpreter on seeded random graphs.

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "backends/cpu/simd/instruction_set.h"
#include "ir/build.h"
#include "thaw/options.h"

namespace thaw::cpu {

class Draw {
 public:
  explicit Draw(int seed) : random_(seed) {}

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  bool chance(int percent) { return between(0, 99) < percent; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

  // Uniform in [-scale, scale].
  Tensor floats(const Shape& shape, float scale = 1);
  ir::Value weights(const Shape& shape, float scale = 1) { return ir::constant(floats(shape, scale)); }

 private:
  std::mt19937 random_;
};

struct Tolerance {
  double relative = 0;
  double of_largest = 2e-5;  // Times the largest finite magnitude expected.
  Tensor each = {};          // If defined, what each element is allowed besides.
};

testing::AssertionResult close(const Tensor& got, const Tensor& expected, const Tolerance& tolerance);

// Runs once for each instruction set that the machine has.
class Parity : public testing::TestWithParam<InstructionSet> {
 public:
  // Runs the graph twice with each of the thread counts. NaNs and infinities must be in the same places.
  void expect_parity(const std::vector<Tensor>& arguments, ir::Body body, const Tolerance& tolerance = {});
  void expect_parity(const ir::GraphPtr& graph, const std::vector<Tensor>& arguments,
                     const Tolerance& tolerance = {});

  // Whether some step's algorithm has contained the text, so that a test knows that it reached its kernel.
  bool ran(std::string_view algorithm) const;

 protected:
  void SetUp() override;
  void TearDown() override;

  std::vector<int> thread_counts_ = {1, 3};
  Precision precision_ = Precision::Float32;

 private:
  std::set<std::string> algorithms_;
};

ir::GraphPtr trace_for(const std::vector<Tensor>& arguments, ir::Body body);

// VALID padding for `axes` spatial axes, with strides and dilations of 1.
ir::Window plain_window(int axes = 2);

ir::Window random_window(Draw& draw, const Shape& kernel, bool dilate = true);

// A batch of images that the window fits into.
Shape random_image(Draw& draw, const Shape& kernel, const ir::Window& window, int64_t channels,
                   int64_t slack);

Shape output_of(Shape image, const Shape& kernel, const ir::Window& window, int64_t channels);

Shape with_channels(Shape kernel, int64_t in, int64_t out);

// A SAME convolution of an image with random weights.
ir::Value convolve(Draw& draw, ir::Value x, int64_t size, int64_t channels, int64_t stride = 1,
                   int64_t groups = 1);

}  // namespace thaw::cpu
