#include "host_ops/examples.h"

#include "io/example.h"

namespace thaw::host_ops {
namespace {

using io::Feature;
using Layout = FeatureRequest::Layout;

// One request's feature in each example, or at each step of each example. Null where it is missing.
using Column = std::vector<const Feature*>;

Feature::Kind kind_for(const FeatureRequest& request) {
  switch (request.dtype) {
    case DType::String: return Feature::Kind::Bytes;
    case DType::F32: return Feature::Kind::Float;
    case DType::I64: return Feature::Kind::Int64;
    default: fail("the feature {} cannot be {}", quote(request.key), name_of(request.dtype));
  }
}

// Null for a feature that holds no list.
const Feature* checked(const Feature& feature, const FeatureRequest& request, int64_t example) {
  if (feature.kind == Feature::Kind::None) return nullptr;
  if (feature.kind != kind_for(request)) {
    const std::string_view held = feature.kind == Feature::Kind::Bytes   ? "bytes"
                                  : feature.kind == Feature::Kind::Float ? "floats"
                                                                         : "integers";
    fail("the feature {} of example {} holds {}, but should be {}", quote(request.key), example, held,
         name_of(request.dtype));
  }
  return &feature;
}

int64_t length_of(const Feature* feature) {
  if (feature == nullptr) return 0;
  return std::ssize(feature->bytes) + std::ssize(feature->floats) + std::ssize(feature->integers);
}

void store(const Feature* feature, Tensor& values, int64_t position) {
  if (feature == nullptr) return;
  if (feature->kind == Feature::Kind::Bytes) {
    std::ranges::transform(feature->bytes, values.data<std::string>() + position, claimed);
  } else if (feature->kind == Feature::Kind::Float) {
    std::copy(feature->floats.begin(), feature->floats.end(), values.data<float>() + position);
  } else {
    std::copy(feature->integers.begin(), feature->integers.end(), values.data<int64_t>() + position);
  }
}

// A column's values, end to end.
struct Flattened {
  Flattened(const Column& column, DType dtype) {
    for (const Feature* feature : column) {
      splits.push_back(splits.back() + length_of(feature));
      longest = std::max(longest, length_of(feature));
    }
    values = Tensor(dtype, {splits.back()});
    for (size_t i = 0; i < column.size(); ++i) store(column[i], values, splits[i]);
  }

  Tensor values;
  Integers splits = {0};
  int64_t longest = 0;
};

// The batch's shape, followed by `rest`.
Shape batched(const Tensor& serialized, Shape rest) {
  rest.insert(rest.begin(), serialized.shape().begin(), serialized.shape().end());
  return rest;
}

Tensor fixed_length_feature(const Tensor& serialized, const Column& column, const FeatureRequest& request) {
  const int64_t width = element_count(request.shape);
  const bool has_fallback = request.fallback.size() > 0;
  if (has_fallback) expect_shape(request.fallback, request.shape, "the default of " + quote(request.key));
  Tensor values(request.dtype, batched(serialized, request.shape));
  for (int64_t i = 0; i < std::ssize(column); ++i) {
    if (column[i] == nullptr) {
      if (!has_fallback) fail("example {} lacks the feature {}, which has no default", i, quote(request.key));
      copy_elements(request.fallback, 0, width, values, i * width);
    } else if (length_of(column[i]) != width) {
      fail("the feature {} of example {} has {} value(s), but its shape is {}", quote(request.key), i,
           length_of(column[i]), to_string(request.shape));
    }
    store(column[i], values, i * width);
  }
  return values;
}

Tensor padded_feature(const Tensor& serialized, const Column& column, const FeatureRequest& request) {
  if (request.fallback.size() != 1) fail("the padding of {} must be one value", quote(request.key));
  const int64_t width = element_count(std::span(request.shape).subspan(1));
  int64_t longest = 0;
  for (int64_t i = 0; i < std::ssize(column); ++i) {
    const int64_t length = length_of(column[i]);
    if (length > 0 && (width <= 0 || length % width != 0)) {
      fail("the feature {} of example {} has {} value(s), but its shape is {}", quote(request.key), i, length,
           to_string(request.shape));
    }
    longest = std::max(longest, length);
  }
  Shape shape = request.shape;
  shape[0] = longest == 0 ? 0 : longest / width;
  Tensor values(request.dtype, batched(serialized, shape));
  for (int64_t i = 0; i < values.size(); ++i) copy_elements(request.fallback, 0, 1, values, i);
  for (int64_t i = 0; i < std::ssize(column); ++i) store(column[i], values, i * longest);
  return values;
}

Tensors feature_tensors(const Tensor& serialized, const Column& column, const FeatureRequest& request) {
  if (request.layout == Layout::Dense) {
    if (request.fallback.dtype() != request.dtype)
      fail("the default of {} has another type", quote(request.key));
    const bool is_padded = !request.shape.empty() && request.shape[0] == kUnknown;
    return {(is_padded ? padded_feature : fixed_length_feature)(serialized, column, request)};
  }
  const Flattened flat(column, request.dtype);
  if (request.layout == Layout::Ragged) return {flat.values, integer_vector(flat.splits)};
  Integers indices;
  for (int64_t i = 0; i < std::ssize(column); ++i) {
    for (int64_t k = 0; k < length_of(column[i]); ++k) {
      if (serialized.rank() == 1) indices.push_back(i);
      indices.push_back(k);
    }
  }
  return {integer_tensor(indices, {flat.values.size(), serialized.rank() + 1}), flat.values,
          integer_vector(batched(serialized, {flat.longest}))};
}

// One feature list's steps, for the whole batch.
struct Steps {
  Column column;
  Integers splits = {0};
  int64_t longest = 0;
};

Steps steps_of(const std::vector<io::SequenceExample>& examples, const FeatureRequest& request) {
  Steps steps;
  for (int64_t i = 0; i < std::ssize(examples); ++i) {
    const auto found = examples[i].feature_lists.find(request.key);
    if (found != examples[i].feature_lists.end()) {
      for (const Feature& step : found->second) steps.column.push_back(checked(step, request, i));
      steps.longest = std::max(steps.longest, std::ssize(found->second));
    } else if (request.layout == Layout::Dense && !request.may_be_missing) {
      fail("example {} lacks the feature list {}", i, quote(request.key));
    }
    steps.splits.push_back(std::ssize(steps.column));
  }
  return steps;
}

Tensors dense_list(const Tensor& serialized, const Steps& steps, const FeatureRequest& request) {
  Shape shape = request.shape;
  shape.insert(shape.begin(), steps.longest);
  Tensor values = Tensor::zeros(request.dtype, batched(serialized, shape));
  const int64_t width = element_count(request.shape);
  Integers lengths;
  for (int64_t i = 0; i < serialized.size(); ++i) {
    lengths.push_back(steps.splits[i + 1] - steps.splits[i]);
    for (int64_t step = 0; step < lengths.back(); ++step) {
      const Feature* feature = steps.column[steps.splits[i] + step];
      if (length_of(feature) != width) {
        fail("step {} of the feature list {} of example {} has {} value(s), but its shape is {}", step,
             quote(request.key), i, length_of(feature), to_string(request.shape));
      }
      store(feature, values, (i * steps.longest + step) * width);
    }
  }
  return {values, integer_tensor(lengths, serialized.shape())};
}

Tensors list_tensors(const Tensor& serialized, const Steps& steps, const FeatureRequest& request) {
  if (request.layout == Layout::Dense) return dense_list(serialized, steps, request);
  const Flattened flat(steps.column, request.dtype);
  if (request.layout == Layout::Ragged) {
    return {flat.values, integer_vector(steps.splits), integer_vector(flat.splits)};
  }
  Integers indices;
  for (int64_t i = 0; i < serialized.size(); ++i) {
    for (int64_t step = steps.splits[i]; step < steps.splits[i + 1]; ++step) {
      for (int64_t k = 0; k < length_of(steps.column[step]); ++k) {
        if (serialized.rank() == 1) indices.push_back(i);
        indices.push_back(step - steps.splits[i]);
        indices.push_back(k);
      }
    }
  }
  return {integer_tensor(indices, {flat.values.size(), serialized.rank() + 2}), flat.values,
          integer_vector(batched(serialized, {steps.longest, flat.longest}))};
}

// A plain example is a sequence example that has only a context.
std::vector<Tensors> collect(const Tensor& serialized, const std::vector<io::SequenceExample>& examples,
                             std::span<const FeatureRequest> context, std::span<const FeatureRequest> lists) {
  if (serialized.rank() > 1) expect_rank(serialized, 1, "the serialised examples");
  std::vector<Tensors> results;
  for (const FeatureRequest& request : context) {
    Column column;
    for (const io::SequenceExample& example : examples) {
      const auto found = example.context.find(request.key);
      const bool is_missing = found == example.context.end();
      column.push_back(is_missing ? nullptr : checked(found->second, request, std::ssize(column)));
    }
    results.push_back(feature_tensors(serialized, column, request));
  }
  for (const FeatureRequest& request : lists) {
    results.push_back(list_tensors(serialized, steps_of(examples, request), request));
  }
  return results;
}

}  // namespace

std::vector<Tensors> parse_examples(const Tensor& serialized, std::span<const FeatureRequest> features) {
  std::vector<io::SequenceExample> examples;
  for (const std::string& bytes : serialized.values<std::string>()) {
    examples.push_back({.context = io::parse_example(claimed(bytes))});
  }
  return collect(serialized, examples, features, {});
}

std::vector<Tensors> parse_sequence_examples(const Tensor& serialized,
                                             std::span<const FeatureRequest> context,
                                             std::span<const FeatureRequest> lists) {
  std::vector<io::SequenceExample> examples;
  for (const std::string& bytes : serialized.values<std::string>()) {
    examples.push_back(io::parse_sequence_example(claimed(bytes)));
  }
  return collect(serialized, examples, context, lists);
}

}  // namespace thaw::host_ops
