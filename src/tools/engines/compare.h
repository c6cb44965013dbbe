#pragma once

// Comparing tensors within a tolerance.

#include <string>

#include "thaw/model.h"

namespace thaw::tools {

// A float matches if |got - expected| <= max(atol, scaled_atol * scale) + rtol * |expected|. The scale is
// the largest expected magnitude that is no outlier, such as a logit that is masked with -1e9.
// NaN matches NaN. Shapes, types, integers, booleans and strings match exactly.
struct Tolerance {
  double rtol = 1e-4;
  double atol = 0;
  double scaled_atol = 1e-4;
  bool outliers_count = false;  // The scale is the largest expected magnitude of all.
  double ptol = 0;              // The fraction of each tensor's elements that may differ.
  bool only_shape = false;
  bool untyped = false;  // The expected values were read from text, which does not tell their type.
};

struct Comparison {
  std::string mismatch;       // What differs, in one line; empty if nothing does.
  std::string output;         // The first tensor that differs, where several were compared.
  double relative_error = 0;  // The norm of the difference over the norm of what was expected; the worst one.
  bool has_values = false;    // Whether anything was expected but NaNs and empty tensors.

  bool matches() const { return mismatch.empty(); }
  bool is_vacuous() const { return matches() && !has_values; }
};

inline constexpr const char* kVacuousComparison =
    "made-up feeds gave only NaNs or empty tensors; give real ones with -i or --feeds";

Comparison compare(const Tensor& got, const Tensor& expected, const Tolerance& tolerance);

// Every expected tensor with its namesake.
Comparison compare(const NamedTensors& got, const NamedTensors& expected, const Tolerance& tolerance);

// For each float output with a last axis of classes: `"logits": the top class is the same in 9 of 10 rows`.
std::vector<std::string> top_class_agreements(const NamedTensors& got, const NamedTensors& expected);

// "float32[1,1000]".
std::string type_text(const Tensor& tensor);

}  // namespace thaw::tools
