#include "host_ops/examples.h"

#include <tsl/robin_map.h>

#include "io/example.h"
#include "io/wire.h"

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

int64_t length_of(const Feature* feature) { return feature ? feature->size : 0; }

void store(const Feature* feature, Tensor& values, int64_t position) {
  if (feature == nullptr) return;
  const auto copy = [&](const auto& pool, auto* out) {
    std::copy_n(pool.begin() + feature->first, feature->size, out + position);
  };
  if (feature->kind == Feature::Kind::Bytes) return copy(feature->values->bytes, values.data<std::string>());
  if (feature->kind == Feature::Kind::Float) return copy(feature->values->floats, values.data<float>());
  copy(feature->values->integers, values.data<int64_t>());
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

using FeatureList = std::optional<std::vector<Feature>>;

// One feature list's steps, for the whole batch.
struct Steps {
  Column column;
  Integers splits = {0};
  int64_t longest = 0;
};

Steps steps_of(std::span<const FeatureList> examples, const FeatureRequest& request) {
  Steps steps;
  for (int64_t i = 0; i < std::ssize(examples); ++i) {
    if (examples[i]) {
      for (const Feature& step : *examples[i]) steps.column.push_back(checked(step, request, i));
      steps.longest = std::max(steps.longest, std::ssize(*examples[i]));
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

// What each example holds under each of the names that are asked for.
template <class Item>
class Found {
 public:
  Found(std::span<const FeatureRequest> requests, int64_t examples) {
    claim_memory(static_cast<double>(requests.size()) * static_cast<double>(examples) * sizeof(Item));
    for (const FeatureRequest& request : requests) columns_[request.key].resize(examples);
  }

  // Null for a name that nobody wants.
  Item* place(std::string_view name, int64_t example) {
    const auto found = columns_.find(name);
    return found == columns_.end() ? nullptr : &found.value()[example];
  }

  std::span<const Item> operator[](const FeatureRequest& request) const { return columns_.at(request.key); }

 private:
  tsl::robin_map<std::string_view, std::vector<Item>> columns_;
};

// A plain example is a sequence example that has only a context.
std::vector<Tensors> parse(const Tensor& serialized, std::span<const FeatureRequest> context,
                           std::optional<std::span<const FeatureRequest>> lists) {
  if (serialized.rank() > 1) expect_rank(serialized, 1, "the serialised examples");
  const int64_t count = serialized.size();
  Found<Feature> features(context, count);
  Found<FeatureList> feature_lists(lists.value_or(context.first(0)), count);
  std::vector<std::unique_ptr<io::FeatureValues>> pools(count);  // By the first example of a range.
  for_each_range(count, 200.0 * std::ssize(context), [&](int64_t i, int64_t end) {
    io::FeatureValues& pool = *(pools[i] = std::make_unique<io::FeatureValues>());
    const auto read_feature = [&](std::string_view name, std::string_view message) {
      if (Feature* const feature = features.place(name, i)) *feature = {message, pool};
    };
    const auto read_list = [&](std::string_view name, std::string_view message) {
      FeatureList* const list = feature_lists.place(name, i);
      if (!list) return;
      list->emplace();
      for (const std::string_view step : io::repeated_field(message, 1)) (*list)->emplace_back(step, pool);
    };
    for (; i < end; ++i) {
      const std::string& example = claimed(serialized.data<std::string>()[i]);
      lists ? io::for_each_feature(example, read_feature, read_list)
            : io::for_each_feature(example, read_feature);
    }
  });

  std::vector<Tensors> results(context.size());
  for_each_range(std::ssize(context), 30.0 * count, [&](int64_t i, int64_t end) {
    for (Column column; i < end; ++i, column.clear()) {
      for (const Feature& feature : features[context[i]])
        column.push_back(checked(feature, context[i], std::ssize(column)));
      results[i] = feature_tensors(serialized, column, context[i]);
    }
  });
  for (const FeatureRequest& request : lists.value_or(context.first(0)))
    results.push_back(list_tensors(serialized, steps_of(feature_lists[request], request), request));
  return results;
}

}  // namespace

std::vector<Tensors> parse_examples(const Tensor& serialized, std::span<const FeatureRequest> features) {
  return parse(serialized, features, std::nullopt);
}

std::vector<Tensors> parse_sequence_examples(const Tensor& serialized,
                                             std::span<const FeatureRequest> context,
                                             std::span<const FeatureRequest> lists) {
  return parse(serialized, context, lists);
}

}  // namespace thaw::host_ops
