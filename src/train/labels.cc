#include "train/labels.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/error.h"
#include "base/shape.h"

namespace thaw::train {

Tensor read_labels(const Tensor& stored, const std::string& name) {
  if (stored.rank() > 2) {
    fail("the labels {} have shape {}\ngive one whole number for each example", name,
         thaw::to_string(stored.shape()));
  }
  const std::vector<double> numbers = to_doubles(stored);
  const int64_t width = stored.rank() == 2 ? stored.dim(1) : 1;
  Tensor labels(DType::I32, {stored.dim(0)});
  for (int64_t i = 0; i < labels.size(); ++i) {
    const auto row = std::span(numbers).subspan(i * width, width);
    double label = row[0];
    if (width > 1) {
      const auto hot = std::ranges::find(row, 1.0);
      if (hot == row.end() || std::ranges::count(row, 0.0) != width - 1) {
        fail("the labels {} have shape {}, but row {} is not one-hot\ngive one whole number for each example",
             name, thaw::to_string(stored.shape()), i);
      }
      label = static_cast<double>(hot - row.begin());
    }
    if (!(label >= 0 && label < kMostClasses) || label != std::floor(label)) {
      fail("label {} of example {} in {} is out of range\nlabels are whole numbers from 0 to at most {}",
           label, i, name, kMostClasses - 1);
    }
    labels.data<int32_t>()[i] = static_cast<int32_t>(label);
  }
  return labels;
}

int64_t count_classes(const Tensor& labels, const std::string& name) {
  const auto values = labels.values<int32_t>();
  const auto largest = std::ranges::max_element(values);
  const int64_t classes = *largest + 1;
  if (classes == 1) fail("every label in {} is 0\na classifier needs examples of two classes or more", name);
  std::vector<int64_t> counts(classes);
  for (const int32_t label : values) ++counts[label];

  // A stray label would silently add classes. It shows by the unused ones below it, or by being very rare.
  const int64_t occurrences = counts.back(), rarity = counts[classes - 2] == 0 ? 4 : 50;
  std::erase(counts, 0);
  std::ranges::sort(counts);
  const int64_t typical = counts[(counts.size() - 1) / 2];
  if (2 * std::ssize(counts) < classes || occurrences * rarity < typical) {
    fail(
        "label {} of example {} in {} seems out of range: {} of the {} examples have it, and {} other labels "
        "occur\ncorrect it, or confirm it with --classes {}",
        *largest, largest - values.begin(), name, occurrences, values.size(), counts.size() - 1, classes);
  }
  return classes;
}

void expect_classes(const Tensor& labels, const std::string& name, int64_t classes) {
  const auto values = labels.values<int32_t>();
  const auto stray = std::ranges::find_if(values, [&](int32_t label) { return label >= classes; });
  if (stray != values.end()) {
    fail("label {} of example {} in {} is out of range: the classes are 0 to {}", *stray,
         stray - values.begin(), name, classes - 1);
  }
}

}  // namespace thaw::train
