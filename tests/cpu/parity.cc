#include "cpu/parity.h"

#include <cmath>
#include <cstring>

#include "backends/cpu/device.h"
#include "base/convert.h"
#include "reference/interpreter.h"

namespace thaw::cpu {
namespace {

constexpr const char* kSetNames[] = {"baseline", "avx2", "avx512"};

std::vector<InstructionSet> available_instruction_sets() {
  std::vector<InstructionSet> sets = {InstructionSet::Baseline, InstructionSet::Avx2, InstructionSet::Avx512};
  sets.resize(static_cast<int>(best_instruction_set()) + 1);
  return sets;
}

}  // namespace

testing::AssertionResult close(const Tensor& got, const Tensor& expected, const Tolerance& tolerance) {
  if (ir::type_of(got) != ir::type_of(expected)) {
    return testing::AssertionFailure()
           << to_string(ir::type_of(got)) << " is not " << to_string(ir::type_of(expected));
  }
  const std::vector<double> left = to_doubles(got), right = to_doubles(expected);
  const double *a = left.data(), *b = right.data();
  const int64_t size = got.size();
  const float* each = tolerance.each.defined() ? tolerance.each.data<float>() : nullptr;
  double largest = 0;
  for (int64_t i = 0; i < size; ++i)
    largest = __builtin_fabs(b[i]) < 1e38 && __builtin_fabs(b[i]) > largest ? __builtin_fabs(b[i]) : largest;
  for (int64_t i = 0; i < size; ++i) {
    if (a[i] == b[i] || (a[i] != a[i] && b[i] != b[i])) continue;
    const double allowed = tolerance.relative * __builtin_fabs(b[i]) + tolerance.of_largest * largest +
                           (each ? each[i] : 0) + 1e-37;
    if (is_float(got.dtype()) && __builtin_isfinite(b[i]) && __builtin_fabs(a[i] - b[i]) <= allowed) continue;
    return testing::AssertionFailure()
           << "element " << i << " of " << to_string(got.shape()) << " is " << a[i] << ", not " << b[i];
  }
  if (is_integer(got.dtype()) && to_integers(got) != to_integers(expected))
    return testing::AssertionFailure() << "integers differ in bits that a double lacks";
  return testing::AssertionSuccess();
}

Tensor Draw::floats(const Shape& shape, float scale) {
  Tensor tensor(DType::F32, shape);
  float* values = tensor.data<float>();
  auto state = static_cast<uint32_t>(random_());
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
    state = state * 1664525 + 1013904223;
    values[i] = static_cast<float>(static_cast<int32_t>(state)) * 0x1p-31F * scale;
  }
  return tensor;
}

void Parity::SetUp() { current_instruction_set() = GetParam(); }

void Parity::TearDown() { current_instruction_set() = best_instruction_set(); }

void Parity::expect_parity(const std::vector<Tensor>& arguments, ir::Body body, const Tolerance& tolerance) {
  expect_parity(trace_for(arguments, body), arguments, tolerance);
}

void Parity::expect_parity(const ir::GraphPtr& graph, const std::vector<Tensor>& arguments,
                           const Tolerance& tolerance) {
  const std::vector<Tensor> expected = reference::run(*graph, arguments);
  for (int threads : thread_counts_) {
    const auto device = make_device(threads, precision_);
    const auto plan = device->compile(graph);
    Profile profile;
    const std::vector<Tensor> first = plan->run(arguments, &profile);
    const std::vector<Tensor> second = plan->run(arguments, nullptr);
    std::string steps;
    for (const StepProfile& step : profile) steps += *algorithms_.insert(step.algorithm).first + "\n";
    ASSERT_EQ(first.size(), expected.size());
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_TRUE(close(first[i], expected[i], tolerance))
          << "result " << i << ", " << threads << " threads\n"
          << to_string(*graph) << steps;
      ASSERT_EQ(std::memcmp(first[i].bytes(), second[i].bytes(), first[i].byte_size()), 0)
          << "a second run differs\n"
          << steps;
    }
  }
}

bool Parity::ran(std::string_view algorithm) const {
  return std::ranges::any_of(algorithms_,
                             [&](const std::string& text) { return text.find(algorithm) != text.npos; });
}

ir::GraphPtr trace_for(const std::vector<Tensor>& arguments, ir::Body body) {
  std::vector<ir::Type> types;
  for (const Tensor& argument : arguments) types.push_back(ir::type_of(argument));
  return ir::trace(types, reference::folding(), body);
}

ir::Window plain_window(int axes) {
  return {Shape(axes, 1), Shape(axes, 1), false, Shape(axes, 0), Shape(axes, 0)};
}

ir::Window random_window(Draw& draw, const Shape& kernel, bool dilate) {
  ir::Window window = plain_window(static_cast<int>(kernel.size()));
  window.same = draw.chance(40);
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    window.strides[axis] = draw.one_of({1, 1, 2, 2, 3});
    if (dilate) window.dilations[axis] = draw.one_of({1, 1, 1, 2, 3});
    if (window.same) continue;
    window.pad_before[axis] = draw.between(0, kernel[axis] - 1);
    window.pad_after[axis] = draw.between(0, kernel[axis] - 1);
  }
  return window;
}

Shape random_image(Draw& draw, const Shape& kernel, const ir::Window& window, int64_t channels,
                   int64_t slack) {
  Shape shape = {draw.between(1, 2)};
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    shape.push_back((window.same ? 1 : (kernel[axis] - 1) * window.dilations[axis] + 1) +
                    draw.between(0, slack));
  }
  shape.push_back(channels);
  return shape;
}

Shape output_of(Shape image, const Shape& kernel, const ir::Window& window, int64_t channels) {
  for (int axis = 0; axis < std::ssize(kernel); ++axis)
    image[axis + 1] = window.extent(axis, image[axis + 1], kernel[axis]).output;
  image.back() = channels;
  return image;
}

Shape with_channels(Shape kernel, int64_t in, int64_t out) {
  kernel.insert(kernel.end(), {in, out});
  return kernel;
}

ir::Value convolve(Draw& draw, ir::Value x, int64_t size, int64_t channels, int64_t stride, int64_t groups) {
  ir::Window window = plain_window();
  window.strides = {stride, stride};
  window.same = true;
  const int64_t depth = x.dim(3) / groups;
  const float scale = std::sqrt(3.0F / static_cast<float>(size * size * depth));
  return ir::apply(ir::Conv{window, groups}, {x, draw.weights({size, size, depth, channels}, scale)});
}

INSTANTIATE_TEST_SUITE_P(Cpu, Parity, testing::ValuesIn(available_instruction_sets()),
                         [](const auto& set) { return kSetNames[static_cast<int>(set.param)]; });

}  // namespace thaw::cpu
