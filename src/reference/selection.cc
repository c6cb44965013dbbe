// The ops that pick out elements. No plan knows their results' sizes, so these are the only kernels they
// have.

#include <tsl/robin_map.h>

#include <cmath>
#include <cstring>

#include "base/convert.h"
#include "base/word_hash.h"
#include "reference/kernels.h"

namespace thaw::reference {
namespace {

// `key_of` gives nothing for a row that equals no other.
template <class Key, class Hash, class KeyOf>
std::vector<Tensor> number_rows(int64_t rows, KeyOf key_of) {
  tsl::robin_map<Key, int64_t, Hash, std::equal_to<>, std::allocator<std::pair<Key, int64_t>>, true> seen;
  Shape firsts;
  Tensor places(DType::I64, {rows});
  int64_t* const place = places.data<int64_t>();
  for (int64_t row = 0; row < rows; ++row) {
    place[row] = std::ssize(firsts);
    if (const std::optional<Key> key = key_of(row))
      place[row] = seen.try_emplace(*key, place[row]).first->second;
    if (place[row] == std::ssize(firsts)) firsts.push_back(row);
  }
  return {Tensor::vector(firsts), places};
}

std::vector<Tensor> unique_strings(const Tensor& x, int64_t width) {
  const std::string* const items = x.data<std::string>();
  std::vector<std::string> joined(width == 1 ? 0 : x.dim(0));
  return number_rows<std::string_view, std::hash<std::string_view>>(
      x.dim(0), [&](int64_t row) -> std::string_view {
        if (width == 1) return items[row];
        for (const std::string& item : std::span(items + row * width, width))
          joined[row].append(std::to_string(item.size())).append(1, ':').append(item);
        return joined[row];
      });
}

}  // namespace

Tensor non_zero(const Tensor& mask) {
  const auto* flag = reinterpret_cast<const uint8_t*>(mask.bytes());
  const int rank = mask.rank();
  Tensor result(DType::I64, {mask.size() - std::count(flag, flag + mask.size(), 0), rank});
  if (result.size() == 0) return result;

  constexpr int64_t kBlock = 256;
  int64_t* out = result.data<int64_t>();
  Shape row(rank - 1);
  for (const uint8_t* const end = flag + mask.size(); flag < end; flag += mask.dim(-1)) {
    for (int64_t first = 0, length = mask.dim(-1); first < length; first += kBlock) {
      // Without a branch, which a mask of scattered flags would defeat.
      int64_t columns[kBlock], count = 0;
      for (int64_t i = first; i < std::min(first + kBlock, length); ++i) {
        columns[count] = i;
        count += flag[i] != 0;
      }
      for (int axis = 0; axis + 1 < rank; ++axis) {
        for (int64_t i = 0, coordinate = row[axis]; i < count; ++i) out[i * rank + axis] = coordinate;
      }
      for (int64_t i = 0; i < count; ++i, out += rank) out[rank - 1] = columns[i];
    }
    for (int axis = rank - 2; axis >= 0 && ++row[axis] == mask.dim(axis); --axis) row[axis] = 0;
  }
  return result;
}

std::vector<Tensor> unique(const Tensor& x) {
  const int64_t rows = x.dim(0), width = rows == 0 ? 0 : x.size() / rows;
  if (x.dtype() == DType::String) return unique_strings(x, width);

  // Numbers are compared as words of 64 bits.
  const bool is_real = is_float(x.dtype()) || is_complex(x.dtype());
  Tensor words = convert(x, is_complex(x.dtype()) ? DType::C128 : is_real ? DType::F64 : DType::I64);
  const size_t bytes = width * size_of(words.dtype());
  std::vector<bool> has_nan(rows);
  if (is_real) {
    words = writable(std::move(words));
    auto* const parts = reinterpret_cast<double*>(words.bytes());
    for (size_t i = 0; i < words.byte_size() / sizeof(double); ++i) {
      parts[i] += 0.0;  // Minus zero becomes zero.
      if (std::isnan(parts[i])) has_nan[i * sizeof(double) / bytes] = true;
    }
  }
  const auto* const first = reinterpret_cast<const char*>(words.bytes());
  if (bytes == sizeof(uint64_t)) {
    return number_rows<uint64_t, WordHash>(rows, [&](int64_t row) {
      uint64_t word;
      std::memcpy(&word, first + row * sizeof word, sizeof word);
      return has_nan[row] ? std::nullopt : std::optional(word);
    });
  }
  return number_rows<std::string_view, std::hash<std::string_view>>(rows, [&](int64_t row) {
    return has_nan[row] ? std::nullopt : std::optional(std::string_view(first + row * bytes, bytes));
  });
}

}  // namespace thaw::reference
