#include "io/npy.h"

#include <charconv>
#include <climits>
#include <cstring>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "base/function_ref.h"
#include "base/limits.h"
#include "base/memory_limit.h"
#include "base/shape.h"
#include "io/foreign_files.h"
#include "io/input_stream.h"
#include "io/rows.h"
#include "io/wire.h"
#include "io/zip.h"

namespace thaw::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// ml_dtypes' bfloat16 is saved as two opaque bytes.
constexpr std::pair<std::string_view, DType> kCodes[] = {
    {"b1", DType::Bool}, {"i1", DType::I8},  {"i2", DType::I16}, {"i4", DType::I32},   {"i8", DType::I64},
    {"u1", DType::U8},   {"u2", DType::U16}, {"u4", DType::U32}, {"u8", DType::U64},   {"f2", DType::F16},
    {"f4", DType::F32},  {"f8", DType::F64}, {"c8", DType::C64}, {"c16", DType::C128}, {"V2", DType::BF16},
};

struct Header {
  DType dtype = DType::String;
  size_t item_size = 0;
  size_t word_size = 1;  // The unit of byte order. A string's is 4 if it is Unicode.
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

// The header is a Python dictionary. This gives the text from the key's value on.
std::string_view header_value(std::string_view text, std::string_view key) {
  const size_t colon = text.find(':', text.find(key));
  const size_t start = colon == std::string_view::npos ? colon : text.find_first_not_of(' ', colon + 1);
  if (start == std::string_view::npos) fail("its header has no {}", key);
  return text.substr(start);
}

int64_t take_size(std::string_view& text) {
  int64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error != std::errc() || size < 0) fail("its header has a bad size");
  text.remove_prefix(end - text.data());
  return size;
}

void parse_descr(std::string_view value, Header& header) {
  if (value.starts_with('[')) unsupported("it holds records\nsave each field as an array of its own");
  take_bytes(value, 1);
  header.big_endian = take_bytes(value, 1) == ">";
  std::string_view code = value.substr(0, value.find_first_of("'\""));
  if (code.starts_with('O')) {
    unsupported(
        "it holds pickled objects, which are never loaded\nsave strings with astype(\"S\") or astype(\"U\")");
  }
  if (code.starts_with('S') || code.starts_with('U')) {
    header.word_size = take_bytes(code, 1) == "U" ? 4 : 1;
    header.item_size = std::min<int64_t>(take_size(code), INT_MAX) * header.word_size;
    return;
  }
  const auto* known = std::ranges::find(kCodes, code, &std::pair<std::string_view, DType>::first);
  if (known == std::end(kCodes))
    unsupported("its dtype is {}\nsave numbers, booleans or strings", quote(code));
  header.dtype = known->second;
  header.item_size = size_of(header.dtype);
  header.word_size = header.item_size / (is_complex(header.dtype) ? 2 : 1);
}

// `take` gives the next bytes after the magic word.
Header take_header(FunctionRef<std::string(size_t)> take) {
  const size_t length_size = take(2)[0] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, take(length_size).data(), length_size);
  const std::string text = take(length);

  Header header;
  parse_descr(header_value(text, "descr"), header);
  header.fortran_order = header_value(text, "fortran_order").starts_with("True");
  std::string_view sizes = header_value(text, "shape");
  while (true) {
    sizes.remove_prefix(std::min(sizes.find_first_not_of("(, L"), sizes.size()));  // Python 2 wrote "3L".
    if (sizes.starts_with(')')) return header;
    header.shape.push_back(take_size(sizes));
  }
}

std::string to_row_major_little_endian(std::string_view data, const Header& header) {
  std::string result(data);
  if (header.fortran_order && !data.empty()) {
    const Shape strides = strides_of(header.shape);
    for (size_t item = 0; item < data.size() / header.item_size; ++item) {
      size_t target = 0;
      for (size_t axis = 0, rest = item; axis < strides.size(); rest /= header.shape[axis++]) {
        target += rest % header.shape[axis] * strides[axis];
      }
      data.copy(&result[target * header.item_size], header.item_size, item * header.item_size);
    }
  }
  if (header.big_endian) {
    for (auto word = result.begin(); word != result.end(); word += header.word_size) {
      std::reverse(word, word + header.word_size);
    }
  }
  return result;
}

std::string utf32_to_utf8(std::string_view words) {
  std::string text;
  while (!words.empty()) {
    const uint32_t point = take_fixed32(words);
    if (point > 0x10FFFF) fail("a string is not Unicode");
    const int tail = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    text += static_cast<char>(tail == 0 ? point : 0xFF80 >> tail | point >> 6 * tail);
    for (int byte = tail; byte-- > 0;) text += static_cast<char>(0x80 | (point >> 6 * byte & 0x3F));
  }
  return text;
}

// `data` is a part of `bytes`.
Tensor parse_elements(const Bytes& bytes, std::string_view data, const Header& header) {
  const uint64_t count = element_count(header.shape);
  if (header.item_size > 0 && count > data.size() / header.item_size) {
    fail("it is too short for its shape {}", to_string(header.shape));
  }
  data = data.substr(0, count * header.item_size);
  Bytes owner = bytes;
  if (header.fortran_order || header.big_endian) {
    owner = Bytes(to_row_major_little_endian(data, header));
    data = owner.view();
  }
  if (header.dtype != DType::String) return owner.tensor(data, header.dtype, header.shape);

  Tensor tensor(DType::String, header.shape);
  for (std::string& element : tensor.values<std::string>()) {
    const std::string_view item = take_bytes(data, header.item_size);
    element = header.word_size == 4 ? utf32_to_utf8(item) : item;
    element.erase(element.find_last_not_of('\0') + 1);
  }
  return tensor;
}

// Adds the array's name to the errors of `parse`.
void naming_errors(const std::string& origin, FunctionRef<void()> parse) {
  try {
    parse();
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::Unsupported) fail("cannot read {}: {}", quote(origin), error.what());
    fail_as_damaged(origin, error.what());
  }
}

void expect_npy(std::string_view start, const std::string& origin) {
  if (is_npy(start)) return;
  reject_stand_in(origin, start);
  fail("{} is not a NumPy array\nwrite it with np.save", quote(origin));
}

// Visits each array with the archive at its entry, until told to stop.
void for_each_array(const std::string& path, FunctionRef<bool(const std::string&, ZipReader&)> visit) {
  const Bytes file = Bytes::of_file(path);
  reject_stand_in(path, file.view());
  if (!file.view().starts_with("PK")) fail("{} is not a .npz archive\nwrite it with np.savez", quote(path));
  if (file.view().starts_with("PK\5\6")) return;  // minizip cannot open an archive with no entries.
  for (ZipReader archive(path, file); archive.next();) {
    std::string name = archive.name();
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    if (!visit(name, archive)) return;
  }
}

// A file's contents: `head`, then the elements of `tail`, if there is one.
struct Encoded {
  std::string head;
  Tensor tail;

  std::string_view tail_bytes() const {
    return {reinterpret_cast<const char*>(tail.bytes()), tail.defined() ? tail.byte_size() : 0};
  }
};

Encoded encode(const Tensor& tensor) {
  if (tensor.dtype() == DType::BF16) return encode(convert(tensor, DType::F32));
  if (tensor.dtype() == DType::List)
    unsupported("a tensor list cannot be saved\nfetch the tensor that stacks it");
  const bool is_text = tensor.dtype() == DType::String;
  size_t width = 1;
  if (is_text) {
    for (const std::string& element : tensor.values<std::string>()) width = std::max(width, element.size());
  }
  std::string head = npy_header(tensor.dtype(), tensor.shape(), width);
  if (!is_text) return {head, tensor};
  for (const std::string& element : tensor.values<std::string>())
    head.append(element).append(width - element.size(), 0);
  return {head};
}

bool has_trailing_zeros(const Tensor& tensor) {
  return tensor.dtype() == DType::String &&
         std::ranges::any_of(tensor.values<std::string>(),
                             [](const std::string& text) { return text.ends_with('\0'); });
}

Tensor lengths_of(const Tensor& strings) {
  Tensor lengths(DType::I64, strings.shape());
  std::ranges::transform(strings.values<std::string>(), lengths.data<int64_t>(), &std::string::size);
  return lengths;
}

void restore_trailing_zeros(Tensor& strings, const Tensor& lengths, const std::string& path) {
  if (lengths.shape() != strings.shape())
    fail_as_damaged(path, "the strings and their lengths differ in shape");
  const int64_t* length = lengths.data<int64_t>();
  for (std::string& element : strings.values<std::string>()) {
    if (*length < std::ssize(element) || *length > INT_MAX)
      fail_as_damaged(path, "a string has a wrong length");
    claim_memory(static_cast<double>(*length));
    element.resize(*length++);
  }
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Tensor parse_npy(const Bytes& bytes, const std::string& origin) {
  expect_npy(bytes.view(), origin);
  Tensor tensor;
  naming_errors(origin, [&] {
    std::string_view rest = bytes.view().substr(kMagic.size());
    const Header header = take_header([&](size_t size) { return std::string(take_bytes(rest, size)); });
    tensor = parse_elements(bytes, rest, header);
  });
  return tensor;
}

std::string npy_header(DType dtype, const Shape& shape, size_t width) {
  std::string descr = fmt::format("|S{}", width);
  for (const auto& [code, coded] : kCodes) {
    if (coded == dtype) descr = (size_of(dtype) == 1 ? "|" : "<") + std::string(code);
  }
  std::string sizes;
  for (int64_t size : shape) sizes += fmt::format("{}, ", size);

  constexpr size_t kPreamble = kMagic.size() + 4;
  std::string text = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}", descr, sizes);
  text.resize(round_up(kPreamble + text.size() + 1, 64) - kPreamble - 1, ' ');
  text += '\n';
  std::string head(kMagic);
  head += {1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8)};
  return head + text;
}

Tensor read_npy(const std::string& path) { return parse_npy(Bytes::of_file(path), path); }

void write_npy(const std::string& path, const Tensor& tensor) {
  if (has_trailing_zeros(tensor))
    fail("a .npy file would drop a string's trailing zero bytes\nsave to a .npz file");
  const Encoded encoded = encode(tensor);
  write_file(path, std::string(encoded.head).append(encoded.tail_bytes()));
}

std::map<std::string, Tensor> read_npz(const std::string& path) {
  std::map<std::string, Tensor> arrays;
  for_each_array(path, [&](const std::string& name, ZipReader& archive) {
    arrays[name] = parse_npy(archive.unpack(), path + ":" + name);
    return true;
  });
  for (auto& [name, tensor] : arrays) {
    if (const auto lengths = arrays.extract(name + std::string(kLengthsSuffix))) {
      restore_trailing_zeros(tensor, lengths.mapped(), path);
    }
  }
  return arrays;
}

void write_npz(const std::string& path, const std::map<std::string, Tensor>& arrays) {
  ZipWriter archive(path);
  const auto add = [&](const std::string& name, const Tensor& tensor) {
    const Encoded encoded = encode(tensor);
    archive.add(name + ".npy", {encoded.head, encoded.tail_bytes()});
  };
  for (const auto& [name, tensor] : arrays) {
    add(name, tensor);
    if (has_trailing_zeros(tensor)) add(name + std::string(kLengthsSuffix), lengths_of(tensor));
  }
  archive.commit();
}

std::vector<std::string> npz_names(const std::string& path) {
  std::vector<std::string> names;
  for_each_array(path, [&](const std::string& name, ZipReader&) {
    if (!name.ends_with(kLengthsSuffix)) names.push_back(name);
    return true;
  });
  return names;
}

ArrayStream ArrayStream::of_npy(const std::string& path) {
  const auto file = std::make_shared<InputStream>(path);
  return {path, file->size(), [file](std::span<char> part) { file->read_exactly(part); }};
}

ArrayStream ArrayStream::of_npz(const std::string& path, const std::string& name) {
  const auto open = [&](const std::string& wanted) {
    std::optional<ArrayStream> found;
    for_each_array(path, [&](const std::string& entry, ZipReader& archive) {
      if (entry != wanted) return true;
      const auto owned = std::make_shared<ZipReader>(std::move(archive));
      found = {path + ":" + entry, owned->unpacked_size(),
               [owned](std::span<char> part) { owned->read(part); }};
      return false;
    });
    return found;
  };
  std::optional<ArrayStream> array = open(name);
  if (!array) fail("{} has no array {}", quote(path), quote(name));
  if (const std::optional<ArrayStream> lengths = open(name + std::string(kLengthsSuffix))) {
    array->next_ = [path, strings = array->next_, lengths = lengths->next_](int64_t rows) {
      Tensor next = strings(rows);
      restore_trailing_zeros(next, lengths(rows), path);
      return next;
    };
  }
  return *array;
}

ArrayStream::ArrayStream(const std::string& origin, uint64_t size,
                         std::function<void(std::span<char>)> fill) {
  const auto take = [left = std::make_shared<uint64_t>(size), fill = std::move(fill)](uint64_t count) {
    if (count > *left) fail("it is cut short");
    *left -= count;
    claim_memory(static_cast<double>(count));
    std::string bytes(count, '\0');
    fill(bytes);
    return bytes;
  };
  expect_npy(take(std::min<uint64_t>(size, kMagic.size())), origin);
  Header header;
  naming_errors(origin, [&] {
    header = take_header(take);
    if (header.item_size > 0 && element_count(header.shape) > size / header.item_size)
      fail("it is too short for its shape {}", to_string(header.shape));
  });
  shape_ = header.shape;
  const auto take_array = [origin, take](const Header& part) {
    Tensor tensor;
    naming_errors(origin, [&] {
      const Bytes bytes(take(element_count(part.shape) * part.item_size));
      tensor = parse_elements(bytes, bytes.view(), part);
    });
    return tensor;
  };
  if (shape_.empty()) {
    next_ = [scalar = take_array(header)](int64_t rows) { return repeat_rows(scalar.reshaped({1}), rows); };
  } else if (header.fortran_order) {
    next_ = [whole = take_array(header), first = int64_t{0}](int64_t rows) mutable {
      return slice_rows(whole, std::exchange(first, first + rows), rows);
    };
  } else {
    next_ = [header, take_array](int64_t rows) mutable {
      header.shape[0] = rows;
      return take_array(header);
    };
  }
}

}  // namespace thaw::io
