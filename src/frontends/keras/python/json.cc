#include "frontends/keras/python/json.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/convert.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "host_ops/encodings.h"
#include "io/file.h"

namespace thaw::keras {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::pair<std::string_view, double> kNonFinite[] = {
    {"NaN", std::numeric_limits<double>::quiet_NaN()}, {"Infinity", kInfinity}, {"-Infinity", -kInfinity}};

// The parser is strict, so those three words become strings that start with a zero byte.
std::string with_non_finite_quoted(std::string_view text) {
  std::string result;
  for (bool is_in_string = false; !text.empty();) {
    const auto starts_here = [&](const auto& entry) { return text.starts_with(entry.first); };
    const auto* word = is_in_string ? std::end(kNonFinite) : std::ranges::find_if(kNonFinite, starts_here);
    if (word != std::end(kNonFinite)) {
      result.append("\"\\u0000").append(word->first) += '"';
      text.remove_prefix(word->first.size());
      continue;
    }
    const size_t length = text[0] == '\\' && text.size() > 1 ? 2 : 1;
    is_in_string ^= text[0] == '"';
    result += text.substr(0, length);
    text.remove_prefix(length);
  }
  return result;
}

Object revived(const Object& spelled) {
  const Object &kind = spelled["class_name"], &config = spelled["config"];
  if (kind.equals("__tuple__") || kind.equals("TensorShape"))
    return spelled["items"].otherwise(config["value"]).otherwise(config);
  if (kind.equals("__ellipsis__")) return Ellipsis{};
  if (kind.equals("__slice__")) return Object::range(config["start"], config["stop"], config["step"]);
  if (kind.equals("__bytes__")) return config["value"];
  if (kind.equals("__numpy__") || kind.equals("__tensor__")) {
    const std::optional<Tensor> array = array_of(config["value"]);
    return array ? Object(convert(*array, dtype_named(config["dtype"]))) : config["value"];
  }
  return spelled;
}

class ObjectBuilder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  Object result() const { return open_[0].items.at(0); }

  bool null() override { return add({}); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override {
    return add(value > INT64_MAX ? Object(static_cast<double>(value)) : Object(static_cast<int64_t>(value)));
  }
  bool number_float(double value, const std::string&) override { return add(value); }
  bool binary(binary_t&) override { return false; }

  bool string(std::string& text) override {
    for (const auto& [word, value] : kNonFinite) {
      if (text.starts_with('\0') && std::string_view(text).substr(1) == word) return add(value);
    }
    return add(std::move(text));
  }

  bool start_array(size_t) override { return start(); }
  bool end_array() override { return add(finish().items); }

  bool start_object(size_t) override { return start(); }
  bool key(std::string& key) override {
    open_.back().keys.push_back(std::move(key));
    return true;
  }
  bool end_object() override {
    Open object = finish();
    Dict entries;
    for (size_t i = 0; i < object.keys.size(); ++i)
      entries[std::move(object.keys[i])] = std::move(object.items[i]);
    return add(revived(std::move(entries)));
  }

  bool parse_error(size_t, const std::string&, const nlohmann::json::exception& error) override {
    constexpr size_t kLongestCause = 200;
    const std::string_view what = error.what();
    fail("its JSON has a {}", printable(what.substr(what.find("] ") + 2, kLongestCause)));
  }

 private:
  struct Open {
    std::vector<std::string> keys;
    List items;
  };

  bool add(Object value) {
    open_.back().items.push_back(std::move(value));
    return true;
  }

  bool start() {
    if (open_.size() > kMaxNesting) fail("its JSON is nested more than {} deep", kMaxNesting);
    open_.emplace_back();
    return true;
  }

  Open finish() {
    Open last = std::move(open_.back());
    open_.pop_back();
    return last;
  }

  std::vector<Open> open_{1};
};

}  // namespace

Object parse_json(std::string_view text) {
  if (text.size() > kMaxJsonBytes)
    unsupported("has over {} MB of JSON, which is the limit", kMaxJsonBytes >> 20);
  ObjectBuilder builder;
  const std::string strict = with_non_finite_quoted(io::without_byte_order_mark(text));
  nlohmann::json::sax_parse(strict, &builder);
  return builder.result();
}

std::string from_base64(std::string_view text) {
  std::string for_urls;
  for (const char c : text) {
    if (c != '\n' && c != '\r' && c != ' ') for_urls += c == '+' ? '-' : c == '/' ? '_' : c;
  }
  return host_ops::decode_base64(Tensor::scalar(for_urls)).item<std::string>();
}

}  // namespace thaw::keras
