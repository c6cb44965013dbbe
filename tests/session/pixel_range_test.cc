// What a graph shows of its pixels' range. tests/tensorflow/test_pictures.py has whole models.

#include "session/pixel_range.h"

#include <gtest/gtest.h>

#include "ir/build.h"
#include "reference/interpreter.h"

namespace thaw::ir {
namespace {

Value channels(const std::vector<float>& values) { return constant(Tensor::vector(values)); }

Value mean_of_image(Value x) { return reduce(ReduceFn::Mean, x, {1, 2, 3}, true); }

Value deviation_of_image(Value x) {
  const Value centred = x - mean_of_image(x);
  return sqrt(mean_of_image(centred * centred));
}

TEST(PixelRange, IsTakenOnlyFromAStepThatIsMadeForIt) {
  const std::pair<Value (*)(Value), const char*> cases[] = {
      {[](Value x) { return x * 0.00392 + 0; }, "0..255"},
      {[](Value x) { return x / 127.5 - 1; }, "0..255"},
      {[](Value x) { return (reverse(x, 3) - channels({103.9, 116.8, 123.7})); }, "0..255"},
      {[](Value x) { return x * channels({0.017, 0.018, 0.017}) + channels({-2.1, -2, -1.8}); }, "0..255"},
      {[](Value x) { return (x / 255 - 0.5) * 2; }, "0..255"},
      {[](Value x) { return cast(cast(maximum(x, 0), DType::U8), DType::F32); }, "0..255"},
      {[](Value x) { return (x - mean_of_image(x)) / maximum(deviation_of_image(x), 0.07); }, "0..255"},
      {[](Value x) { return select(mean_of_image(x) > 0, reverse(x, 2), x) / 255; }, "0..255"},
      {[](Value x) { return x * 2 - 1; }, "0..1"},
      {[](Value x) { return 255 * x / 127.5 - 1; }, "0..1"},
      {[](Value x) { return (x - channels({0.485, 0.456, 0.406})) / channels({0.229, 0.224, 0.225}); },
       "0..1"},
      {[](Value x) { return (x + 1) * 127.5; }, "-1..1"},
      {[](Value x) { return x * 0.5 + 0.5; }, "-1..1"},
      {[](Value x) { return x; }, ""},
      {[](Value x) { return x * 0; }, ""},
      {[](Value x) { return x / 65535; }, ""},
      {[](Value x) { return 255 / x; }, ""},
      {[](Value x) { return log(x + 1); }, ""},
      {[](Value x) { return (x - 0.13) / 0.31; }, ""},
      {[](Value x) { return tanh(x) * 255; }, ""},
      {[](Value x) { return x / 255 + x * 255; }, ""},
      {[](Value x) { return x - mean_of_image(x); }, ""},
      {[](Value x) { return x / deviation_of_image(x); }, ""},
      {[](Value x) { return (x - mean_of_image(x)) / (deviation_of_image(x) + 1); }, ""},
  };
  for (const auto& one : cases) {
    const Type images{DType::F32, {1, 8, 8, 3}};
    const GraphPtr graph = trace({&images, 1}, reference::folding(),
                                 [&](const Values& in) { return Values{tanh(one.first(in[0]))}; });
    EXPECT_EQ(session::evident_pixel_range(*graph, graph->params[0]), one.second) << to_string(*graph);
  }
}

}  // namespace
}  // namespace thaw::ir
