#include "io/values.h"

#include <strings.h>
#include <unistd.h>

#include <charconv>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/convert.h"
#include "base/error.h"
#include "io/file.h"
#include "io/foreign_files.h"
#include "io/generators.h"
#include "io/image.h"
#include "io/image_input.h"
#include "io/json_value.h"
#include "io/npy.h"
#include "io/sound_input.h"
#include "io/table.h"
#include "io/wav.h"

namespace thaw::io {
namespace {

using Json = nlohmann::json;

// One string is also a batch of one.
Tensor single_string(std::string text, const ExpectedValue& expected) {
  const Tensor scalar = Tensor::scalar(std::move(text));
  return expected.shape ? scalar.reshaped(Shape(expected.shape->size(), 1)) : scalar;
}

Shape generated_shape(std::string_view generator, std::string_view text, const ExpectedValue& expected) {
  if (text.empty()) {
    Shape shape = expected.shape.value_or(Shape(2, kUnknown));
    if (!shape.empty() && shape[0] == kUnknown) shape[0] = 1;
    if (!is_static(shape)) {
      fail("{0} needs a shape, because the model leaves it open{1}\ngive one, as in {0}[1,8]", generator,
           expected.shape ? ": " + to_string(*expected.shape) : "");
    }
    return shape;
  }
  Shape shape;
  for (std::string_view rest = text;;) {
    rest.remove_prefix(std::min(rest.find_first_not_of(":[](),x "), rest.size()));
    if (rest.empty()) return shape;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), shape.emplace_back());
    if (error != std::errc() || shape.back() < 0)
      fail("{} is not a shape\nwrite it as in {}[1,8]", quote(text), generator);
    rest.remove_prefix(end - rest.data());
  }
}

std::string_view before_shape(std::string_view text) { return text.substr(0, text.find_first_of("[(:")); }

Tensor generate(std::string_view text, const ExpectedValue& expected) {
  const std::string_view name = before_shape(text);
  const Shape shape = generated_shape(name, text.substr(name.size()), expected);
  const DType dtype = expected.dtype.value_or(DType::F32);
  if (name == "zeros") return Tensor::zeros(dtype, shape);
  if (dtype == DType::String)
    fail("{} gives numbers, but the model takes strings\ngive '\"text\"' or @FILE", name);
  if (name == "ramp") return ramp(dtype, shape);
  // Integer inputs are mostly pixels or indices, and small indices fit any table.
  if (dtype == DType::U8) return convert(random_integers(shape, 0, 256), dtype);
  if (dtype == DType::Bool || is_integer(dtype)) {
    return convert(random_integers(shape, 0, dtype == DType::Bool ? 2 : 10), dtype);
  }
  return convert(random_uniform(shape), dtype);
}

Tensor from_file(const std::string& path, const ExpectedValue& expected, const ValueOptions& options) {
  if (is_table_name(path)) return read_table(path, expected, options);
  const Bytes file = Bytes::of_file(path);
  if (is_npy(file.view())) return parse_npy(file, path);
  if (image_format(file.view()) != ImageFormat::Unknown) {
    if (expected.dtype == DType::String) return single_string(std::string(file.view()), expected);
    return image_as_input(file.view(), path, expected, options);
  }
  if (is_wav(file.view())) {
    if (expected.dtype == DType::String) return single_string(std::string(file.view()), expected);
    return sound_as_input(file.view(), path, expected, options);
  }
  reject_stand_in(path, file.view());
  if (has_extension(path, ".npz")) fail("{} is an archive of arrays\ngive it with --feeds", quote(path));
  fail(
      "{} is not a .npy, .csv, JPEG, PNG, WebP or WAV file\nconvert it or, to feed its bytes as a string, "
      "write "
      "@{}",
      quote(path), path);
}

Tensor read_untyped(std::string_view text, const ExpectedValue& expected, const ValueOptions& options) {
  if (text.starts_with('@')) return single_string(read_file(std::string(text.substr(1))), expected);
  if (const Json literal = Json::parse(text, nullptr, false); !literal.is_discarded()) {
    return literal.is_string() ? single_string(literal.get<std::string>(), expected)
                               : from_json(literal, expected.dtype);
  }
  if (names_generator(text)) return generate(text, expected);
  const std::string path(text);
  if (access(path.c_str(), F_OK) == 0) return from_file(path, expected, options);
  if (text.starts_with('['))
    fail("{} is not valid JSON\nwrite a list as [[1,2.5],[3,4]] or '[\"a\",\"b\"]'", quote(text));
  if (expected.dtype == DType::String) {
    fail("{} is neither a file nor a JSON string\nfor text, keep the quotes from the shell: NAME='\"text\"'",
         quote(text));
  }
  fail("there is no file {}\ngive a .npy, .csv or image file, a JSON literal, @FILE, ramp, random or zeros",
       quote(text));
}

}  // namespace

Tensor read_value(std::string_view text, const ExpectedValue& expected, const ValueOptions& options) {
  return as_expected(read_untyped(text, expected, options), expected);
}

Tensor as_expected(const Tensor& value, const ExpectedValue& expected) {
  const bool serves_as_column =
      value.rank() <= 1 && (expected.shape == Shape{kUnknown, 1} || expected.shape == Shape{value.size(), 1});
  const Tensor shaped = serves_as_column ? value.reshaped({value.size(), 1}) : value;
  return convert_losslessly(shaped, expected.dtype.value_or(value.dtype()));
}

bool names_generator(std::string_view text) {
  const std::string_view name = before_shape(text);
  return name == "ramp" || name == "random" || name == "zeros";
}

Tensor convert_losslessly(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  if (!is_plain(tensor.dtype()) || !is_plain(dtype) || (is_complex(tensor.dtype()) && !is_complex(dtype))) {
    const bool got_text = tensor.dtype() == DType::String;
    fail("the value holds {}, but the model takes {}\ngive {}",
         got_text ? "strings" : name_of(tensor.dtype()), name_of(dtype),
         dtype == DType::String ? "text, as in NAME='\"text\"', or @FILE" : "real numbers");
  }
  const Tensor result = convert(tensor, dtype);
  const Tensor before = convert(tensor, DType::F64);
  const Tensor after = convert(result, DType::F64);
  // Doubles cannot tell long integers apart, so those must also survive the way back.
  const Tensor back = is_integer(tensor.dtype()) ? convert(result, tensor.dtype()) : tensor;
  const bool may_round = !is_integer(tensor.dtype()) && (is_float(dtype) || is_complex(dtype));
  const size_t width = size_of(tensor.dtype());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const double old_value = before.data<double>()[i], new_value = after.data<double>()[i];
    const bool kept = may_round ? std::isfinite(new_value) || !std::isfinite(old_value)
                                : old_value == new_value && std::memcmp(tensor.bytes() + i * width,
                                                                        back.bytes() + i * width, width) == 0;
    if (!kept) {
      fail("{}{} cannot be held exactly by {}, which the model takes\ngive {} values", old_value,
           tensor.size() > 1 ? fmt::format(" (element {})", i) : "", name_of(dtype), name_of(dtype));
    }
  }
  return result;
}

bool has_extension(const std::string& path, std::string_view extension) {
  return path.size() > extension.size() &&
         strncasecmp(path.c_str() + path.size() - extension.size(), extension.data(), extension.size()) == 0;
}

}  // namespace thaw::io
