#pragma once

// Reading and checking labels.

#include <string>
#include <vector>

#include "thaw/tensor.h"
#include "train/loss.h"

namespace thaw::train {

inline constexpr int64_t kMostClasses = 1 << 20;

// Brings each part's labels to the form that a loss takes. `source` names them in messages.
class LabelReader {
 public:
  // With 0 `classes`, the training labels tell how many there are. With kMostClasses, a model does later.
  LabelReader(const Tensor& training, const std::string& source, Loss loss, int64_t classes);

  // These three are as in Dataset.
  int64_t width() const { return width_; }
  std::vector<std::string> class_names() const;
  std::string unlabelled_class() const { return std::ssize(names_) > width_ ? names_[0] : ""; }

  Tensor read(const Tensor& stored, const std::string& source) const;

 private:
  Tensor numbered(const Tensor& names, const std::string& source) const;

  Loss loss_;
  int64_t width_;
  std::vector<std::string> names_;  // Sorted. Empty if the labels are numbers.
};

void expect_classes(const Tensor& labels, const std::string& source, int64_t classes);

}  // namespace thaw::train
