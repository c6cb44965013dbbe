#include "train/dataset/labels.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/convert.h"
#include "base/error.h"
#include "base/shape.h"
#include "host_ops/unicode.h"

namespace thaw::train {
namespace {

constexpr const char* kRegressionAdvice = "to predict numbers, add --loss mse or --loss mae";

// int32[n] from whole numbers of shape [n] or [n,1], or from one-hot rows.
Tensor read_classes(const Tensor& stored, const std::string& source) {
  if (stored.rank() > 2) {
    fail("the labels {} have shape {}\ngive one whole number for each example; {}", source,
         thaw::to_string(stored.shape()), kRegressionAdvice);
  }
  const std::vector<double> numbers = to_doubles(stored);
  const int64_t width = stored.rank() == 2 ? stored.dim(1) : 1;
  const bool are_flags = std::ranges::all_of(numbers, [](double x) { return x == 0 || x == 1; });
  Tensor labels(DType::I32, {stored.dim(0)});
  for (int64_t i = 0; i < labels.size(); ++i) {
    const auto row = std::span(numbers).subspan(i * width, width);
    double label = row[0];
    if (width > 1) {
      const auto hot = std::ranges::find(row, 1.0);
      if (hot == row.end() || std::ranges::count(row, 0.0) != width - 1) {
        fail("the loss is for one class in each example, but in the labels {}, row {} is not one-hot\n{}",
             source, i,
             are_flags ? "for several labels at once, add --loss binary-cross-entropy" : kRegressionAdvice);
      }
      label = static_cast<double>(hot - row.begin());
    }
    if (std::isnan(label)) fail("the label of example {} in {} is missing: it is a NaN", i, source);
    if (!(label >= 0 && label < kMostClasses) || label != std::floor(label)) {
      fail(
          "the loss is for classes, which are whole numbers from 0 to at most {}, and label {} of example {} "
          "in {} "
          "is none\n{}",
          kMostClasses - 1, label, i, source, kRegressionAdvice);
    }
    labels.data<int32_t>()[i] = static_cast<int32_t>(label);
  }
  return labels;
}

// One more than the largest label. Throws if that label looks like a fault and not like a class.
int64_t count_classes(const Tensor& labels, const std::string& source) {
  const auto values = labels.values<int32_t>();
  const auto largest = std::ranges::max_element(values);
  const int64_t classes = *largest + 1;
  if (classes == 1)
    fail("every label in {} is 0\na classifier needs examples of two classes or more", source);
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
        "occur\ncorrect it, or confirm it with --classes {}; {}",
        *largest, largest - values.begin(), source, occurrences, values.size(), counts.size() - 1, classes,
        kRegressionAdvice);
  }
  return classes;
}

// A slip of the keyboard would silently add a class.
void expect_distinct(const std::vector<std::string>& names, const std::string& source) {
  const Tensor folded = host_ops::normalize(Tensor::vector(names), host_ops::NormalForm::Folded);
  std::map<std::string, std::string> spellings;
  for (size_t i = 0; std::string plain : folded.values<std::string>()) {
    plain.erase(plain.find_last_not_of(". ") + 1);
    const auto [earlier, is_new] = spellings.emplace(plain, names[i]);
    if (!is_new) {
      fail("the classes {} and {} in {} seem to be one\nspell them alike, or confirm both with --classes {}",
           quote(earlier->second), quote(names[i]), source, names.size());
    }
    ++i;
  }
}

// So would what R, pandas, a spreadsheet or a database writes for no value.
void expect_none_missing(std::span<const std::string> labels, const std::string& source, size_t classes) {
  constexpr std::string_view kMarks[] = {"NA",  "N/A", "n/a",  "#N/A", "<NA>",
                                         "NaN", "nan", "NULL", "null", "?"};
  const auto missing = std::ranges::find_first_of(labels, kMarks);
  if (missing == labels.end()) return;
  fail(
      "the label of example {} in {} seems to be missing: it is {}\n"
      "label or remove such examples, or confirm that class with --classes {}",
      missing - labels.begin(), source, quote(*missing), classes);
}

// float32[n, width].
Tensor read_values(const Tensor& stored, const std::string& source, Loss loss) {
  const int64_t width = stored.size() / stored.dim(0);
  Tensor labels = convert(stored, DType::F32).reshaped({stored.dim(0), width});
  for (const float& value : labels.values<float>()) {
    const int64_t example = (&value - labels.data<float>()) / width;
    if (!std::isfinite(value))
      fail("a label of example {} in {} is {}\nlabels must be finite float32 numbers", example, source,
           value);
    if (loss == Loss::BinaryCrossEntropy && (value < 0 || value > 1)) {
      fail(
          "the binary cross-entropy takes labels from 0 to 1, but example {} in {} has {}\n"
          "give a column for each label, or for one class in each example, leave out --loss",
          example, source, value);
    }
  }
  return labels;
}

// Of two classes only the second needs a column.
Tensor as_flags(const Tensor& classes, int64_t width) {
  Tensor flags = Tensor::zeros(DType::F32, {classes.size(), width});
  for (int64_t i = 0; i < classes.size(); ++i) {
    const int32_t column = classes.data<int32_t>()[i] - (width == 1);
    if (column >= 0) flags.data<float>()[i * width + column] = 1;
  }
  return flags;
}

}  // namespace

LabelReader::LabelReader(const Tensor& training, const std::string& source, Loss loss, int64_t classes)
    : loss_(loss), width_(classes) {
  if (classes == 1 || classes > kMostClasses)
    fail("there must be from 2 to {} classes, not {}", kMostClasses, classes);
  if (training.dtype() != DType::String) {
    if (loss != Loss::CrossEntropy) width_ = training.size() / training.dim(0);
    if (width_ == 0) width_ = count_classes(read_classes(training, source), source);
    return;
  }
  if (is_regression(loss))
    fail("--loss {} is for numbers, but the labels of {} are names of classes\nleave out --loss",
         name_of(loss), source);
  const auto texts = training.values<std::string>();
  const std::set<std::string> names(texts.begin(), texts.end());
  names_.assign(names.begin(), names.end());
  if (names_.size() == 1)
    fail("every label in {} is {}\na classifier needs examples of two classes or more", source,
         quote(names_[0]));
  if (classes == 0) {
    expect_distinct(names_, source);
    expect_none_missing(texts, source, names_.size());
  }
  if (classes != 0 && classes != kMostClasses && classes != std::ssize(names_))
    fail("{} names {} classes, not {}\nleave out --classes", source, names_.size(), classes);
  width_ = loss == Loss::BinaryCrossEntropy && names_.size() == 2 ? 1 : std::ssize(names_);
}

std::vector<std::string> LabelReader::class_names() const {
  return {names_.end() - std::min(width_, std::ssize(names_)), names_.end()};
}

Tensor LabelReader::numbered(const Tensor& names, const std::string& source) const {
  if (names.size() != names.dim(0))
    fail("the labels {} have shape {}\ngive one name for each example", source,
         thaw::to_string(names.shape()));
  std::vector<int32_t> classes;
  for (const std::string& name : names.values<std::string>()) {
    if (name.empty()) fail("the label of example {} in {} is missing: it is empty", classes.size(), source);
    const auto found = std::ranges::lower_bound(names_, name);
    if (found == names_.end() || *found != name)
      fail("{} has the class {}, of which there is no example to train on", source, quote(name));
    classes.push_back(static_cast<int32_t>(found - names_.begin()));
  }
  return Tensor::vector(classes);
}

Tensor LabelReader::read(const Tensor& stored, const std::string& source) const {
  if ((stored.dtype() == DType::String) == names_.empty())
    fail("the labels {} are {}, unlike those to train on", source, names_.empty() ? "names" : "numbers");
  if (loss_ == Loss::CrossEntropy) {
    Tensor labels = names_.empty() ? read_classes(stored, source) : numbered(stored, source);
    expect_classes(labels, source, width_);
    return labels;
  }
  Tensor labels =
      names_.empty() ? read_values(stored, source, loss_) : as_flags(numbered(stored, source), width_);
  if (labels.dim(1) != width_)
    fail("{} has {} labels for each example, but the training part has {}", source, labels.dim(1), width_);
  return labels;
}

void expect_classes(const Tensor& labels, const std::string& source, int64_t classes) {
  const auto values = labels.values<int32_t>();
  const auto stray = std::ranges::find_if(values, [&](int32_t label) { return label >= classes; });
  if (stray != values.end()) {
    fail("label {} of example {} in {} is out of range: the classes are 0 to {}", *stray,
         stray - values.begin(), source, classes - 1);
  }
}

}  // namespace thaw::train
