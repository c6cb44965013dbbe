#include "tools/serve/json_values.h"

#include <charconv>

#include "base/convert.h"
#include "base/limits.h"
#include "base/parallel.h"
#include "host_ops/encodings.h"
#include "io/file.h"
#include "tools/serve/status.h"

namespace thaw::serve {
namespace {

bool holds(DType dtype, int64_t value) {
  const size_t bits = 8 * size_of(dtype) - is_signed_integer(dtype);
  return dtype == DType::I64 || (value >> bits) == (value < 0 && is_signed_integer(dtype) ? -1 : 0);
}

// Either alphabet will do, and the line breaks that the base64 command adds.
std::string decoded_base64(std::string_view text, const std::string& name) {
  std::string digits(text);
  std::erase_if(digits, [](char digit) { return digit == '\n' || digit == '\r' || digit == ' '; });
  for (char& digit : digits) digit = digit == '+' ? '-' : digit == '/' ? '_' : digit;
  try {
    return std::move(*host_ops::decode_base64(Tensor::scalar(std::move(digits))).data<std::string>());
  } catch (const Error&) {
    fail("{} has a \"b64\" that is not Base64", name);
  }
}

}  // namespace

std::string_view spelling_of(json::value value) { return io::trimmed(value.raw_json_token()); }

TensorReader::TensorReader(std::string name, DType dtype) : name_(std::move(name)), dtype_(dtype) {
  if (is_complex(dtype))
    refuse(Code::Unimplemented, "{} is {}, which JSON cannot hold; use gRPC", name_, thaw::name_of(dtype));
}

void TensorReader::add_row(json::value value) {
  read(value, 0);
  ++rows_;
}

void TensorReader::add_encoded_row(std::string_view text) {
  if (dtype_ != DType::String) reject("{");
  note_element(0);
  strings_.push_back(decoded_base64(text, name_));
  ++rows_;
}

void TensorReader::read(json::value value, size_t depth) {
  const std::string_view token = value.raw_json_token();
  if (!token.starts_with('[')) {
    note_element(depth);
    return read_element(value, token);
  }
  if (depth == sizes_.size()) {
    if (has_elements_) reject_as_ragged();
    if (depth + 1 >= kMaxRank) fail("{} has lists nested over {} deep", name_, kMaxRank - 1);
    sizes_.push_back(kUnknown);
  }
  int64_t count = 0;
  for (auto item : value.get_array()) {
    // A picture is nearly all floats in its innermost lists, so they do without the call.
    const std::string_view spelling = item.raw_json_token();
    if (is_float(dtype_) && has_elements_ && depth + 1 == sizes_.size() && !spelling.starts_with('[')) {
      spellings_.emplace_back(spelling.data(), spelling.size());
    } else {
      read(item.value_unsafe(), depth + 1);
    }
    ++count;
  }
  if (sizes_[depth] != kUnknown && sizes_[depth] != count) reject_as_ragged();
  sizes_[depth] = count;
}

void TensorReader::note_element(size_t depth) {
  if (depth != sizes_.size()) reject_as_ragged();
  has_elements_ = true;
}

void TensorReader::read_element(json::value value, std::string_view token) {
  if (is_float(dtype_)) {
    spellings_.push_back(token);
  } else if (dtype_ == DType::U64) {
    uint64_t integer = 0;
    if (value.get_uint64().get(integer)) reject(token);
    integers_.push_back(static_cast<int64_t>(integer));
  } else if (is_integer(dtype_)) {
    int64_t integer = 0;
    if (value.get_int64().get(integer) || !holds(dtype_, integer)) reject(token);
    integers_.push_back(integer);
  } else if (dtype_ == DType::Bool) {
    bool truth = false;
    if (value.get_bool().get(truth)) reject(token);
    integers_.push_back(truth);
  } else if (token.starts_with('"')) {
    strings_.emplace_back(value.get_string().value());
  } else if (token.starts_with('{')) {
    const size_t before = strings_.size();
    for (json::field field : value.get_object()) {
      if (strings_.size() > before || field.unescaped_key().value() != "b64") reject(token);
      strings_.push_back(decoded_base64(field.value().get_string(), name_));
    }
    if (strings_.size() == before) reject(token);
  } else {
    reject(token);
  }
}

void TensorReader::reject(std::string_view token) const {
  constexpr size_t kLongestShown = 40;
  const std::string_view object =
      dtype_ == DType::String ? R"(an object other than {"b64": TEXT})" : "an object";
  fail("{} takes {}, but is given {}", name_, thaw::name_of(dtype_),
       token.starts_with('{') ? object : io::trimmed(token).substr(0, kLongestShown));
}

void TensorReader::reject_as_ragged() const {
  fail("{} is ragged: lists at one depth must be of one length", name_);
}

// By way of a double, as in TensorFlow Serving. from_chars() knows NaN and Infinity too.
void TensorReader::convert_reals(int64_t first, int64_t end, Tensor& tensor) const {
  std::vector<double> reals(end - first);
  for (int64_t i = first; i < end; ++i) {
    const std::string_view token = spellings_[i];
    const auto [rest, error] = std::from_chars(token.begin(), token.end(), reals[i - first]);
    if (error == std::errc::result_out_of_range) reals[i - first] = std::strtod(token.data(), nullptr);
    if (error == std::errc::invalid_argument ||
        (rest != token.end() && !io::trimmed({rest, token.end()}).empty()))
      reject(token);
  }
  convert_elements(DType::F64, reals.data(), dtype_, tensor.bytes() + first * size_of(dtype_), end - first);
}

Tensor TensorReader::take() {
  Shape shape = sizes_;
  shape.insert(shape.begin(), rows_);
  Tensor tensor(dtype_, std::move(shape));
  if (dtype_ == DType::String) {
    std::ranges::move(strings_, tensor.data<std::string>());
  } else if (is_float(dtype_)) {
    constexpr double kCyclesPerNumber = 80;
    for_each_range(tensor.size(), kCyclesPerNumber,
                   [&](int64_t first, int64_t end) { convert_reals(first, end, tensor); });
  } else if (tensor.size() > 0) {
    convert_elements(DType::I64, integers_.data(), dtype_, tensor.bytes(), tensor.size());
  }
  return tensor;
}

}  // namespace thaw::serve
