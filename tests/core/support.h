#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "base/convert.h"
#include "base/error.h"
#include "ir/build.h"
#include "ir/text.h"
#include "reference/interpreter.h"
#include "support/errors.h"

namespace thaw::test {

using namespace ir;
using Tensors = std::vector<Tensor>;
using Types = std::vector<Type>;

inline Type f32(Shape shape = {}) { return {DType::F32, std::move(shape)}; }
inline Type i32(Shape shape = {}) { return {DType::I32, std::move(shape)}; }
inline Type i64(Shape shape = {}) { return {DType::I64, std::move(shape)}; }
inline Type flag() { return {DType::Bool}; }

inline Tensor tensor(const Type& type, const std::vector<double>& values) {
  return convert(Tensor::of(type.shape, values), type.dtype);
}

// Every graph that a test builds is verified.
inline GraphPtr build(const Types& params, Body body, Folding folding = reference::folding()) {
  GraphPtr graph = trace(params, folding, body);
  verify(*graph);
  return graph;
}

inline int count(const Graph& graph, Kind kind) {
  int total = 0;
  for (const auto& node : graph.nodes) {
    total += node->kind() == kind;
    for (const GraphPtr& region : node->regions) total += count(*region, kind);
  }
  return total;
}

inline const Node& first(const Graph& graph, Kind kind) {
  for (const auto& node : graph.nodes) {
    if (node->kind() == kind) return *node;
  }
  throw std::logic_error("no " + std::string(name_of(kind)) + " in\n" + to_string(graph));
}

inline testing::AssertionResult fails_with(std::string_view part, FunctionRef<void()> action) {
  const std::string message = error_of(action);
  if (message.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "expected an error with \"" << part << "\", but got \"" << message
                                     << '"';
}

inline testing::AssertionResult matches(const Tensor& actual, const Tensor& expected, double tolerance = 0) {
  bool same = type_of(actual) == type_of(expected);
  if (same && actual.dtype() == DType::String) {
    same = std::ranges::equal(actual.values<std::string>(), expected.values<std::string>());
  } else if (same && is_float(actual.dtype())) {
    same = std::ranges::equal(to_doubles(actual), to_doubles(expected), [&](double a, double b) {
      return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) < tolerance * (1 + std::abs(b));
    });
  } else if (same) {
    same = std::equal(actual.bytes(), actual.bytes() + actual.byte_size(), expected.bytes());
  }
  if (same) return testing::AssertionSuccess();
  return testing::AssertionFailure() << to_string(type_of(actual)) << ' ' << summarize(actual) << " is not "
                                     << to_string(type_of(expected)) << ' ' << summarize(expected);
}

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  uint64_t bits() { return engine_(); }
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(bits() % (high - low + 1)); }
  bool one_in(int odds) { return between(1, odds) == 1; }
  template <class T>
  T pick(const std::vector<T>& options) {
    return options[bits() % options.size()];
  }

  Tensor floats(const Shape& shape) {
    Tensor result(DType::F32, shape);
    for (float& element : result.values<float>()) element = static_cast<float>(between(-1000, 1000)) / 1000;
    return result;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace thaw::test
