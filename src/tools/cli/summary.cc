#include "tools/cli/summary.h"

#include <cmath>

#include "base/complex.h"
#include "base/convert.h"
#include "base/error.h"
#include "base/shape.h"
#include "session/classes.h"
#include "tools/cli/command.h"

namespace thaw::cli {
namespace {

constexpr int64_t kMostShownInFull = 64;
constexpr int64_t kShownAtEachEnd = 4;
constexpr size_t kLongestShownString = 200;
constexpr size_t kLineWidth = 100;

Tensor element_of(const Tensor& tensor, int64_t index) {
  auto* address = const_cast<std::byte*>(tensor.bytes()) + index * size_of(tensor.dtype());
  return Tensor(tensor.dtype(), {}, std::shared_ptr<void>(tensor.storage(), address));
}

// Floats get the fewest digits that identify them.
std::string element_text(const Tensor& tensor, int64_t index) {
  const Tensor element = element_of(tensor, index);
  switch (element.dtype()) {
    case DType::Bool: return element.item<bool>() ? "true" : "false";
    case DType::U64: return fmt::format("{}", element.item<uint64_t>());
    case DType::F16:
    case DType::BF16: return fmt::format("{:.5}", to_doubles(element)[0]);
    case DType::F32: return fmt::format("{}", element.item<float>());
    case DType::F64: return fmt::format("{}", element.item<double>());
    case DType::C64:
    case DType::C128: {
      const std::complex<double> value = convert(element, DType::C128).item<std::complex<double>>();
      return fmt::format("{:.7}{:+.7}j", value.real(), value.imag());
    }
    case DType::String: {
      const std::string& text = element.item<std::string>();
      if (text.size() <= kLongestShownString) return quote(text);
      return fmt::format("{}... ({} bytes)", quote(text.substr(0, kLongestShownString)), text.size());
    }
    case DType::List: return fmt::format("a list of {} tensors", element.item<TensorList>().items.size());
    default: return fmt::format("{}", to_integers(element)[0]);
  }
}

// Nested lists, with each row on a line of its own.
std::string all_values(const Tensor& tensor) {
  std::string text = "  " + std::string(tensor.rank(), '[');
  const Shape strides = strides_of(tensor.shape());
  size_t line_start = 0;
  for (int64_t index = 0; index < tensor.size(); ++index) {
    const std::string value = element_text(tensor, index);
    if (index > 0) {
      const size_t closed = std::count_if(strides.begin(), strides.end() - 1,
                                          [&](int64_t stride) { return index % stride == 0; });
      text += std::string(closed, ']') + ',';
      if (closed > 0 || text.size() - line_start + value.size() > kLineWidth) {
        line_start = text.size();
        text += '\n' + std::string(2 + tensor.rank() - closed, ' ') + std::string(closed, '[');
      } else {
        text += ' ';
      }
    }
    text += value;
  }
  return text + std::string(tensor.rank(), ']') + '\n';
}

std::string both_ends(const Tensor& tensor) {
  std::string text = " ";
  for (int64_t index = 0; index < kShownAtEachEnd; ++index) text += ' ' + element_text(tensor, index) + ',';
  text += " ...";
  for (int64_t back = kShownAtEachEnd; back > 0; --back)
    text += ", " + element_text(tensor, tensor.size() - back);
  return text + '\n';
}

std::string statistics(const Tensor& tensor) {
  const Tensor wide = convert(tensor, DType::F64);
  const double* values = wide.data<double>();
  int64_t lowest = -1, highest = -1, nans = 0;
  double sum = 0;
  for (int64_t index = 0; index < wide.size(); ++index) {
    if (std::isnan(values[index])) {
      ++nans;
      continue;
    }
    if (lowest < 0 || values[index] < values[lowest]) lowest = index;
    if (highest < 0 || values[index] > values[highest]) highest = index;
    sum += values[index];
  }
  if (nans == wide.size()) return "  all NaN\n";
  return fmt::format("  min {}, max {} (element {}), mean {:.7}{}\n", element_text(tensor, lowest),
                     element_text(tensor, highest), highest, sum / (wide.size() - nans),
                     nans > 0 ? fmt::format(", {} NaN", nans) : "");
}

}  // namespace

std::string summarize(const Tensor& tensor) {
  if (tensor.size() == 0) return "  empty\n";
  if (tensor.size() <= kMostShownInFull) return all_values(tensor);
  const bool is_ordered = is_plain(tensor.dtype()) && !is_complex(tensor.dtype());
  return both_ends(tensor) + (is_ordered ? statistics(tensor) : "");
}

std::string top_classes(const Tensor& scores, const std::vector<std::string>& labels, int count) {
  const std::vector<double> values = to_doubles(scores);
  const size_t examples = values.size() / labels.size();
  std::string text;
  for (size_t example = 0; example < examples; ++example) {
    const double* row = &values[example * labels.size()];
    if (examples > 1) text += fmt::format("  example {}\n", example);
    for (const int64_t index : session::best_classes({row, labels.size()}, count)) {
      text += fmt::format("  {:>10.4f}  {} ({})\n", row[index], printable(labels[index]), index);
    }
  }
  return text;
}

}  // namespace thaw::cli
