#include "frontends/tflite/files/tensors.h"

#include <cmath>

#include "base/error.h"
#include "base/limits.h"
#include "frontends/tflite/files/sparsity.h"
#include "io/wire.h"

namespace thaw::tflite {
namespace {

struct StoredType {
  std::optional<DType> dtype;
  int packed_bits = 0;  // If several elements share a byte, the first has its lowest bits.
};

// By their codes. The two without a dtype are a handle and a list.
constexpr StoredType kStoredTypes[] = {
    {DType::F32}, {DType::F16}, {DType::I32}, {DType::U8},    {DType::I64},  {DType::String}, {DType::Bool},
    {DType::I16}, {DType::C64}, {DType::I8},  {DType::F64},   {DType::C128}, {DType::U64},    {},
    {},           {DType::U32}, {DType::U16}, {DType::I8, 4}, {DType::BF16}, {DType::I8, 2},  {DType::U8, 4},
};

bool is_type_code(int64_t code) { return code >= 0 && code < std::ssize(kStoredTypes); }

// A count, the offset of each string and of the end, and then the strings.
Tensor unpack_strings(std::string_view bytes) {
  std::string_view header = bytes;
  const uint32_t count = io::take_fixed32(header);
  if (count > header.size() / sizeof(uint32_t)) fail("it cannot hold {} strings", count);
  Tensor strings(DType::String, {count});
  for (size_t start = io::take_fixed32(header); std::string & text : strings.values<std::string>()) {
    const size_t end = io::take_fixed32(header);
    if (end < start || end > bytes.size()) fail("a string leads outside its buffer");
    text = bytes.substr(start, end - start);
    start = end;
  }
  return strings;
}

Tensor unpack_bits(std::string_view bytes, DType dtype, int bits) {
  const int per_byte = 8 / bits;
  Tensor result(dtype, {std::ssize(bytes) * per_byte});
  for (std::byte* out = result.bytes(); const char byte : bytes) {
    for (int i = 1; i <= per_byte; ++i) {
      const auto leading = static_cast<uint8_t>(static_cast<uint8_t>(byte) << (8 - i * bits));
      *out++ =
          static_cast<std::byte>((dtype == DType::I8 ? static_cast<int8_t>(leading) : leading) >> (8 - bits));
    }
  }
  return result;
}

// Packed elements end with their byte, and some writers pad a buffer.
Tensor first_elements(const Tensor& elements, const Shape& shape) {
  const int64_t count = element_count(shape);
  if (count == elements.size()) return elements.reshaped(shape);
  if (count > elements.size() || !is_plain(elements.dtype()))
    fail("the shape {} takes {} elements, but its buffer has {}", to_string(shape), count, elements.size());
  return {elements.dtype(), shape, elements.storage()};
}

Quantization quantization_of(io::FlatTable table, const Shape& shape, DType dtype) {
  Quantization result{table.numbers<float>(2), table.numbers<int64_t>(3), table.scalar<int32_t>(6)};
  const int64_t count = std::ssize(result.scales);
  // That is how old converters say "not quantised".
  if (count == 0 || (count == 1 && result.scales[0] == 0)) return {};
  if (result.zero_points.size() <= 1)
    result.zero_points.resize(count, result.zero_points.empty() ? 0 : result.zero_points[0]);
  if (std::ssize(result.zero_points) != count)
    fail("it has {} scales, but {} zero points", count, result.zero_points.size());
  if (shape.size() == 1) result.axis = 0;  // A bias may have been given its filter's.
  if (count > 1 && (result.axis < 0 || result.axis >= std::ssize(shape) || shape[result.axis] != count))
    fail("it has {} scales for axis {} of {}", count, result.axis, to_string(shape));
  for (const float scale : result.scales) {
    if (!std::isfinite(scale) || scale < 0) fail("it has the scale {}", scale);
  }
  const int64_t span = int64_t{1} << std::min<size_t>(8 * size_of(dtype), 32);
  const int64_t lowest = is_signed_integer(dtype) ? -span / 2 : 0;
  for (const int64_t zero : result.zero_points) {
    if (zero < lowest || zero >= lowest + span)
      fail("{} cannot have the zero point {}", name_of(dtype), zero);
  }
  return result;
}

}  // namespace

std::optional<DType> dtype_from_code(int64_t code) {
  return is_type_code(code) ? kStoredTypes[code].dtype : std::nullopt;
}

std::string_view TensorReader::span_of(uint64_t offset, uint64_t size) const {
  const std::string_view all = file_.view();
  if (offset > all.size() || size > all.size() - offset) fail("a buffer ends after the file");
  return all.substr(offset, size);
}

std::string_view TensorReader::bytes_of(uint32_t buffer) const {
  if (buffer == 0 && buffers_.empty()) return {};
  if (buffer >= buffers_.size()) fail("there is no buffer {}", buffer);
  const io::FlatTable table = buffers_[buffer];
  const auto offset = table.scalar<uint64_t>(1);  // 1 is a placeholder, for a buffer that is empty.
  return offset > 1 ? span_of(offset, table.scalar<uint64_t>(2)) : table.bytes(0);
}

Tensor TensorReader::elements_in(std::string_view bytes, int type) {
  Tensor& elements = decoded_[{bytes.data(), bytes.size(), type}];
  if (elements.defined()) return elements;
  buffer_.charge(bytes.size());
  const DType dtype = *kStoredTypes[type].dtype;
  if (dtype == DType::String) return elements = unpack_strings(bytes);
  if (const int bits = kStoredTypes[type].packed_bits) return elements = unpack_bits(bytes, dtype, bits);
  const size_t count = bytes.size() / size_of(dtype);
  return elements =
             file_.tensor(bytes.substr(0, count * size_of(dtype)), dtype, {static_cast<int64_t>(count)});
}

TensorInfo TensorReader::read(io::FlatTable table) {
  const int type = table.scalar<uint8_t>(1);
  const Shape shape = table.numbers<int32_t, int64_t>(0), signature = table.numbers<int32_t, int64_t>(7);
  TensorInfo info{table.text(3), dtype_from_code(type), signature.empty() ? shape : signature};
  if (std::max(shape.size(), signature.size()) > kMaxRank) fail("its rank is over {}", kMaxRank);
  if (std::ranges::any_of(info.shape, [](int64_t size) { return size < kUnknown; }))
    fail("it has the shape {}", to_string(info.shape));

  const io::FlatTable quantization = table.table(4);
  if (!is_type_code(type)) info.refusal = fmt::format("the element type {}", type);
  if (quantization.scalar<uint8_t>(4) != 0) info.refusal = "quantisation by blocks or of a custom kind";
  if (table.scalar<uint32_t>(10) != 0) info.refusal = "its values in another file";
  if (!info.dtype || !info.refusal.empty()) return info;
  if (is_integer(*info.dtype)) info.quantization = quantization_of(quantization, shape, *info.dtype);

  info.is_state = table.scalar<uint8_t>(5) != 0;
  const std::string_view bytes = bytes_of(table.scalar<uint32_t>(2));
  const io::FlatTable sparsity = table.table(6);
  if (!info.is_state && bytes.empty() && !sparsity) return info;
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
    fail("it has the shape {}", to_string(shape));
  info.shape = shape;
  // Real weights are at most 99% zeros, and a state is far smaller than its weights.
  constexpr int kMostExpansion = 64;
  if (info.is_state || sparsity) buffer_.charge(element_count(shape) / kMostExpansion);
  if (info.is_state) return info;
  const Tensor elements = elements_in(bytes, type);
  info.value = sparsity ? densify(sparsity, elements, shape) : first_elements(elements, shape);
  return info;
}

}  // namespace thaw::tflite
