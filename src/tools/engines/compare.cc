#include "tools/engines/compare.h"

#include <bit>
#include <cmath>
#include <complex>
#include <cstring>
#include <limits>

#include "base/convert.h"
#include "base/error.h"
#include "base/shape.h"

namespace thaw::tools {
namespace {

using Number = std::complex<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Tensors are widened a piece at a time, so comparing takes no memory to speak of.
constexpr int64_t kPiece = 1 << 14;

Tensor widened(const Tensor& tensor, int64_t first, int64_t count) {
  auto* start = const_cast<std::byte*>(tensor.bytes()) + first * size_of(tensor.dtype());
  return convert(Tensor(tensor.dtype(), {count}, std::shared_ptr<void>(tensor.storage(), start)),
                 DType::C128);
}

const Number* numbers(const Tensor& wide) { return reinterpret_cast<const Number*>(wide.bytes()); }

bool is_finite(Number x) { return std::isfinite(x.real()) && std::isfinite(x.imag()); }
bool is_nan(Number x) { return std::isnan(x.real()) || std::isnan(x.imag()); }
double magnitude(Number x) { return x.imag() == 0 ? std::abs(x.real()) : std::abs(x); }

double distance(Number a, Number b) {
  if (a == b || (is_nan(a) && is_nan(b))) return 0;
  return is_finite(a) && is_finite(b) ? magnitude(a - b) : kInfinity;
}

// A tensor's finite magnitudes, in classes that span a factor of two each.
class Magnitudes {
 public:
  explicit Magnitudes(const Tensor& tensor) : classes_(kExponents) {
    for (int64_t first = 0; first < tensor.size(); first += kPiece) {
      const Tensor piece = widened(tensor, first, std::min(kPiece, tensor.size() - first));
      for (const Number x : std::span(numbers(piece), piece.size())) {
        has_zeros_ |= x == 0.0;
        if (x == 0.0 || !std::isfinite(magnitude(x))) continue;
        Class& its = classes_[std::bit_cast<uint64_t>(magnitude(x)) >> kFractionBits];
        its = {its.count + 1, std::max(its.largest, magnitude(x))};
      }
    }
    std::erase_if(classes_, [](const Class& one) { return one.count == 0; });
  }

  double largest() const { return classes_.empty() ? 0 : classes_.back().largest; }

  // Outliers are what lies above a gap. No quantile would do, since a mask may cover nearly all of a tensor.
  double largest_without_outliers() const {
    if (has_zeros_ && classes_.size() == 1 && largest() >= kLeastOdds) return 1;
    // Small values may be the rounding errors of large ones, unless those would have errors above 1.
    const double least = largest() < 0x1p24 ? 1 : 0;
    int64_t below = 0;
    for (size_t i = 0; i + 1 < classes_.size(); ++i) {
      below += classes_[i].count;
      const double scale = std::max(classes_[i].largest, least), gap = classes_[i + 1].largest / scale;
      // By chance, n values all lie a factor of `gap` below the others once in gap^n tensors.
      if (gap >= kLeastGap && std::pow(gap, below) >= kLeastOdds) return scale;
    }
    return largest();
  }

 private:
  static constexpr int kFractionBits = 52, kExponents = 2048;
  static constexpr double kLeastGap = 16, kLeastOdds = 1000;

  struct Class {
    int64_t count = 0;
    double largest = 0;
  };

  std::vector<Class> classes_;  // Ascending.
  bool has_zeros_ = false;
};

struct Differences {
  int64_t count = 0;
  int64_t worst = 0;
  double worst_distance = 0;
  double relative_error = 0;
  bool has_values = false;
};

Differences string_differences(const Tensor& got, const Tensor& expected) {
  Differences found{.has_values = got.size() > 0};
  for (int64_t i = 0; i < got.size(); ++i) {
    if (got.data<std::string>()[i] != expected.data<std::string>()[i] && found.count++ == 0) found.worst = i;
  }
  return found;
}

Differences number_differences(const Tensor& got, const Tensor& expected, const Tolerance& tolerance) {
  const bool exact = !is_float(got.dtype()) && !is_complex(got.dtype());
  // Two 64-bit integers can differ and still be the same double.
  const bool by_bytes = exact && got.dtype() == expected.dtype();
  const size_t width = size_of(got.dtype());
  const Magnitudes magnitudes(expected);
  const double scale =
      tolerance.outliers_count ? magnitudes.largest() : magnitudes.largest_without_outliers();
  const double atol = std::max(tolerance.atol, tolerance.scaled_atol * scale);

  Differences found;
  double worst_excess = -1, error_squares = 0, expected_squares = 0;
  for (int64_t first = 0; first < got.size(); first += kPiece) {
    const int64_t count = std::min(kPiece, got.size() - first);
    const Tensor got_piece = widened(got, first, count), expected_piece = widened(expected, first, count);
    for (int64_t i = 0; i < count; ++i) {
      const Number wanted = numbers(expected_piece)[i];
      const double size = is_finite(wanted) ? magnitude(wanted) : 0;
      const double error = distance(numbers(got_piece)[i], wanted);
      found.has_values |= !is_nan(wanted);
      // This keeps the squares finite, and an outlier from outweighing the rest.
      const double unit = scale > 0 ? std::max(scale, size) : 1;
      error_squares += (error / unit) * (error / unit);
      expected_squares += (size / unit) * (size / unit);

      const double allowed = exact ? 0 : atol + tolerance.rtol * size;
      const size_t offset = (first + i) * width;
      if (by_bytes ? std::memcmp(got.bytes() + offset, expected.bytes() + offset, width) == 0
                   : error <= allowed) {
        continue;
      }
      ++found.count;
      if (error - allowed > worst_excess) {
        worst_excess = error - allowed;
        found.worst = first + i;
        found.worst_distance = error;
      }
    }
  }
  found.relative_error = error_squares == 0 ? 0 : std::sqrt(error_squares / expected_squares);
  return found;
}

std::string element_text(const Tensor& tensor, int64_t index) {
  constexpr size_t kLongestString = 60;
  if (tensor.dtype() == DType::String) {
    const std::string& text = tensor.data<std::string>()[index];
    return quote(text.substr(0, kLongestString)) + (text.size() > kLongestString ? "..." : "");
  }
  if (tensor.dtype() == DType::I64) return std::to_string(tensor.data<int64_t>()[index]);
  if (tensor.dtype() == DType::U64) return std::to_string(tensor.data<uint64_t>()[index]);
  const Number x = *numbers(widened(tensor, index, 1));
  if (is_complex(tensor.dtype())) return fmt::format("{:.7g}{:+.7g}j", x.real(), x.imag());
  return fmt::format("{:.{}g}", x.real(), size_of(tensor.dtype()) == 8 || !is_float(tensor.dtype()) ? 15 : 8);
}

std::string position_text(const Shape& shape, int64_t index) {
  Shape position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) position[axis] = index % shape[axis];
  return to_string(position);
}

bool types_agree(DType got, DType expected, const Tolerance& tolerance) {
  if (got == expected) return true;
  if (tolerance.untyped) return is_plain(got) && is_plain(expected);
  return got == DType::BF16 && expected == DType::F32;  // NumPy's files have no bfloat16.
}

}  // namespace

std::string type_text(const Tensor& tensor) {
  return fmt::format("{}{}", name_of(tensor.dtype()), to_string(tensor.shape()));
}

Comparison compare(const Tensor& got, const Tensor& expected, const Tolerance& tolerance) {
  if (got.shape() != expected.shape() || !types_agree(got.dtype(), expected.dtype(), tolerance)) {
    const std::string wanted = tolerance.untyped ? to_string(expected.shape()) : type_text(expected);
    return {.mismatch = fmt::format("got {}, expected {}", type_text(got), wanted),
            .relative_error = kInfinity};
  }
  const bool strings = got.dtype() == DType::String;
  const Differences found =
      strings ? string_differences(got, expected) : number_differences(got, expected, tolerance);
  Comparison result{.relative_error = found.relative_error,
                    .has_values = found.has_values || tolerance.only_shape};
  if (tolerance.only_shape || found.count <= tolerance.ptol * got.size()) return result;

  result.mismatch = fmt::format("{} of {} elements of {} differ; at {} got {}, expected {}", found.count,
                                got.size(), type_text(got), position_text(got.shape(), found.worst),
                                element_text(got, found.worst), element_text(expected, found.worst));
  if (!strings) result.mismatch += fmt::format(" (off by {:.2g})", found.worst_distance);
  return result;
}

Comparison compare(const NamedTensors& got, const NamedTensors& expected, const Tolerance& tolerance) {
  Comparison all;
  for (const auto& [name, wanted] : expected) {
    const auto found = got.find(name);
    const Comparison one = found == got.end()
                               ? Comparison{.mismatch = "was not computed", .relative_error = kInfinity}
                               : compare(found->second, wanted, tolerance);
    all.relative_error = std::max(all.relative_error, one.relative_error);
    all.has_values |= one.has_values;
    if (all.matches() && !one.matches()) {
      all.mismatch = fmt::format("{}: {}", quote(name), one.mismatch);
      all.output = name;
    }
  }
  return all;
}

std::vector<std::string> top_class_agreements(const NamedTensors& got, const NamedTensors& expected) {
  std::vector<std::string> lines;
  for (const auto& [name, wanted] : expected) {
    const auto found = got.find(name);
    if (found == got.end() || found->second.shape() != wanted.shape() || !is_float(found->second.dtype()) ||
        !is_plain(wanted.dtype()) || wanted.rank() == 0 || wanted.dim(-1) < 2 || wanted.size() == 0) {
      continue;
    }
    const int64_t classes = wanted.dim(-1), rows = wanted.size() / classes;
    const auto top_of = [&](const Tensor& scores, int64_t row) {
      const Tensor piece = widened(scores, row * classes, classes);
      const std::span all(numbers(piece), classes);
      return std::ranges::max_element(all, {}, [](Number score) { return score.real(); }) - all.begin();
    };
    int64_t same = 0;
    for (int64_t row = 0; row < rows; ++row) same += top_of(found->second, row) == top_of(wanted, row);
    lines.push_back(fmt::format("{}: the top class is the same in {} of {} rows", quote(name), same, rows));
  }
  return lines;
}

}  // namespace thaw::tools
