#include "session/classes.h"

#include <cmath>
#include <numeric>

#include "base/error.h"
#include "data/labels.h"
#include "session/session.h"

namespace thaw::session {

std::vector<std::string> labels_for(const Model& model, const std::string& output,
                                    const std::vector<std::string>& given) {
  return given.empty() ? data::labels_in(session_of(model).entry_point("").recorded_labels(output)) : given;
}

int64_t class_count(const Tensor& tensor) {
  if (tensor.rank() == 0 || tensor.size() == 0) return 0;
  const bool is_score =
      is_float(tensor.dtype()) || tensor.dtype() == DType::U8 || tensor.dtype() == DType::I8;
  const int64_t batch = tensor.rank() == 1 ? 1 : tensor.dim(0);
  return is_score && tensor.size() == batch * tensor.dim(-1) ? tensor.dim(-1) : 0;
}

std::vector<int64_t> best_classes(std::span<const double> scores, int64_t count) {
  std::vector<int64_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  const auto end = order.begin() + std::min(count, std::ssize(order));
  std::ranges::partial_sort(order, end, {}, [&](int64_t index) {
    return std::pair(std::isnan(scores[index]) ? -INFINITY : -scores[index], index);
  });
  return {order.begin(), end};
}

void fail_as_unfit(const std::string& path, size_t labels, const NamedTensors& results) {
  std::string candidates;
  for (const auto& [name, result] : results) {
    if (const int64_t classes = class_count(result))
      candidates += fmt::format("; {} has {} classes", quote(name), classes);
  }
  fail(
      "{} has {} labels, which fit no output{}\n"
      "give a line for each class and nothing else; a model may count \"background\" as its first class",
      quote(path), labels, candidates);
}

}  // namespace thaw::session
