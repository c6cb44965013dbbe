#include "frontends/tensorflow/files/slices.h"

#include <charconv>

#include "base/error.h"
#include "base/shape.h"
#include "io/wire.h"

namespace thaw::tf {
namespace {

constexpr int64_t kWholeAxis = -1;

Slice parse_extents(std::string_view message) {
  Slice slice;
  for (std::string_view extent : io::repeated_field(message, 1)) {
    slice.starts.push_back(0);
    slice.sizes.push_back(kWholeAxis);
    for (io::Fields field(extent); field.next();) {
      if (field.number() == 1) slice.starts.back() = field.integer();
      if (field.number() == 2) slice.sizes.back() = field.integer();
    }
  }
  return slice;
}

Slice bounded(Slice slice, const Shape& shape) {
  bool inside = slice.sizes.size() == shape.size();
  for (size_t axis = 0; inside && axis < shape.size(); ++axis) {
    int64_t& size = slice.sizes[axis];
    if (size == kWholeAxis) size = shape[axis];
    inside = slice.starts[axis] >= 0 && size >= 0 && size <= shape[axis] - slice.starts[axis];
  }
  if (!inside) {
    fail("the slice of size {} at {} does not fit the shape {}", to_string(slice.sizes),
         to_string(slice.starts), to_string(shape));
  }
  return slice;
}

// Big-endian in the fewest bytes that leave room for their count, as that many leading bits inverted.
void append_ordered(int64_t value, std::string& key) {
  int count = 1;
  while (count < 10 && (value < 0 ? ~value : value) >> (7 * count - 1) != 0) ++count;
  for (int byte = 0; byte < count; ++byte) {
    const int inverted_bits = std::clamp(count - 8 * byte, 0, 8);
    key += static_cast<char>((value >> std::min(8 * (count - 1 - byte), 63)) ^ (0xFF00 >> inverted_bits));
  }
}

Slice intersection(const Slice& a, const Slice& b) {
  Slice common = a;
  for (size_t axis = 0; axis < a.sizes.size(); ++axis) {
    const int64_t end = std::min(a.starts[axis] + a.sizes[axis], b.starts[axis] + b.sizes[axis]);
    common.starts[axis] = std::max(a.starts[axis], b.starts[axis]);
    common.sizes[axis] = std::max<int64_t>(end - common.starts[axis], 0);
  }
  return common;
}

// Where row number `row` of `part` begins, in a tensor that holds `slice`.
int64_t row_offset(int64_t row, const Slice& part, const Slice& slice) {
  int64_t offset = part.starts.back() - slice.starts.back();
  int64_t stride = slice.sizes.back();
  for (size_t axis = part.sizes.size() - 1; axis-- > 0;) {
    offset += (part.starts[axis] - slice.starts[axis] + row % part.sizes[axis]) * stride;
    row /= part.sizes[axis];
    stride *= slice.sizes[axis];
  }
  return offset;
}

void copy_part(const Slice& part, const Tensor& from, const Slice& from_slice, Tensor& to,
               const Slice& to_slice) {
  const int64_t length = part.sizes.back();
  const size_t width = size_of(to.dtype());
  for (int64_t row = 0, rows = element_count(part.sizes) / length; row < rows; ++row) {
    const int64_t source = row_offset(row, part, from_slice);
    const int64_t target = row_offset(row, part, to_slice);
    if (to.dtype() == DType::String) {
      std::copy_n(from.data<std::string>() + source, length, to.data<std::string>() + target);
    } else {
      std::copy_n(from.bytes() + source * width, length * width, to.bytes() + target * width);
    }
  }
}

}  // namespace

Slice parse_slice_message(std::string_view message, const Shape& shape) {
  return bounded(parse_extents(message), shape);
}

Slice parse_slice_text(std::string_view text, const Shape& shape) {
  if (text.empty()) return Slice::whole(shape);
  std::string_view rest = text;
  const auto skip = [&](char separator) {
    const bool found = rest.starts_with(separator);
    rest.remove_prefix(found);
    return found;
  };
  const auto number = [&] {
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value);
    if (error != std::errc()) fail("{} is not a shape and a slice", quote(text));
    rest.remove_prefix(end - rest.data());
    return value;
  };

  Shape claimed;
  while (rest.find(' ') != std::string_view::npos) {
    claimed.push_back(number());
    skip(' ');
  }
  if (claimed != shape)
    fail("it has the shape {}, but the graph expects {}", to_string(shape), to_string(claimed));
  Slice slice;
  do {
    const bool is_whole = skip('-');
    slice.starts.push_back(is_whole ? 0 : number());
    slice.sizes.push_back(!is_whole && skip(',') ? number() : kWholeAxis);
  } while (skip(':'));
  return bounded(slice, shape);
}

std::string slice_key(std::string_view name, std::string_view message) {
  using namespace std::string_view_literals;
  std::string key(1, '\0');
  for (char byte : name) {
    key += byte;
    if (byte == '\0' || byte == '\xFF') key += static_cast<char>(~byte);
  }
  key += "\0\1"sv;
  const Slice slice = parse_extents(message);
  if (!slice.sizes.empty()) key += '\1';  // The length of the rank, which is at most 254.
  key += static_cast<char>(slice.sizes.size());
  for (size_t axis = 0; axis < slice.sizes.size(); ++axis) {
    append_ordered(slice.starts[axis], key);
    append_ordered(slice.sizes[axis], key);
  }
  return key;
}

Tensor assemble(DType dtype, const Slice& wanted, const std::vector<Slice>& stored,
                FunctionRef<Tensor(size_t)> read) {
  if (const auto exact = std::ranges::find(stored, wanted); exact != stored.end()) {
    return read(exact - stored.begin());
  }
  int64_t missing = element_count(wanted.sizes);
  for (const Slice& slice : stored)
    missing -= missing < 0 ? 0 : element_count(intersection(wanted, slice).sizes);
  if (missing != 0) fail("its stored parts do not add up to the shape {}", to_string(wanted.sizes));

  Tensor result = Tensor::zeros(dtype, wanted.sizes);
  for (size_t index = 0; index < stored.size(); ++index) {
    const Slice part = intersection(wanted, stored[index]);
    if (element_count(part.sizes) > 0) copy_part(part, read(index), stored[index], result, wanted);
  }
  return result;
}

}  // namespace thaw::tf
