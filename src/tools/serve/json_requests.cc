#include "tools/serve/json_requests.h"

#include "base/convert.h"
#include "base/memory_limit.h"
#include "io/example_writer.h"
#include "io/file.h"
#include "io/rows.h"
#include "tools/serve/json_values.h"

namespace thaw::serve {
namespace {

using Visitor = FunctionRef<void(std::string_view key, json::value value)>;

void for_each_field(json::object object, Visitor visit) {
  for (json::field field : object) {
    const std::string_view key = field.unescaped_key();
    visit(key, field.value());
  }
}

// The body's object, which can be gone through more than once.
class Body {
 public:
  explicit Body(std::string text) : text_(std::move(text)) {
    constexpr double kMostBytesPerCharacter =
        24;  // "0," is two tokens, a spelling in a growing list, and an element.
    claim_memory(kMostBytesPerCharacter * static_cast<double>(text_.size()));
    // TensorFlow Serving ignores what follows the object, such as the zero that ends a C string.
    if (const size_t last = text_.rfind('}'); last != std::string::npos) text_.resize(last + 1);
    text_.reserve(text_.size() + simdjson::SIMDJSON_PADDING);
  }

  void for_each_field(Visitor visit) {
    const std::string_view text = io::without_byte_order_mark(text_);
    if (const size_t start = text.find_first_not_of(" \t\r\n");
        start == std::string_view::npos || text[start] != '{')
      fail("the body is not a JSON object");
    try {
      if (std::exchange(is_parsed_, true)) {
        document_.rewind();
      } else {
        document_ = parser_.iterate(text, text.size() + simdjson::SIMDJSON_PADDING);
      }
      serve::for_each_field(document_.get_object(), visit);
    } catch (const simdjson::simdjson_error& error) {
      fail("the body is not valid JSON: {}", error.what());
    }
  }

 private:
  std::string text_;
  json::parser parser_;
  json::document document_;
  bool is_parsed_ = false;
};

bool is_object(json::value value) { return value.raw_json_token().starts_with('{'); }
bool is_list(json::value value) { return value.raw_json_token().starts_with('['); }
bool is_text(json::value value) { return value.raw_json_token().starts_with('"'); }

std::string signature_key_in(json::value value) {
  if (!is_text(value)) fail("\"signature_name\" must be a string");
  return std::string(value.get_string().value());
}

// Gathers a row of each input from each instance. The columnar form is read as a single instance.
class Instances {
 public:
  Instances(const Signature& signature, bool ignores_other_keys)
      : signature_(signature), ignores_other_keys_(ignores_other_keys) {
    const auto needed = std::ranges::count(signature.inputs, false, &TensorSpec::optional);
    for (const TensorSpec& input : signature.inputs) {
      if (signature.inputs.size() == 1 || (needed == 1 && !input.optional)) sole_ = &input;
    }
  }

  void add(json::value instance) {
    if (is_object(instance)) {
      for_each_field(instance.get_object(), [&](std::string_view key, json::value value) {
        if (sole_ && key == "b64" && is_text(value))
          return reader_of(*sole_).add_encoded_row(value.get_string());
        if (!ignores_other_keys_ || find_input(signature_, key))
          reader_of(input_of(signature_, key)).add_row(value);
      });
    } else if (sole_) {
      reader_of(*sole_).add_row(instance);
    } else {
      fail("the signature has {} inputs, so they must be named in an object", signature_.inputs.size());
    }
    ++count_;
    for (const auto& [input, reader] : readers_) {
      if (reader.rows() != count_) fail("input {} must be given once in each instance", quote(input->name));
    }
  }

  int64_t count() const { return count_; }

  NamedTensors take() {
    NamedTensors feeds;
    for (auto& [input, reader] : readers_) feeds[input->name] = reader.take();
    return feeds;
  }

 private:
  TensorReader& reader_of(const TensorSpec& input) {
    if (const auto found = readers_.find(&input); found != readers_.end()) return found->second;
    if (!input.dtype)
      refuse(Code::Unimplemented, "input {} has a type that JSON cannot hold", quote(input.name));
    return readers_.try_emplace(&input, "input " + quote(input.name), *input.dtype).first->second;
  }

  const Signature& signature_;
  const bool ignores_other_keys_;
  const TensorSpec* sole_ = nullptr;
  std::map<const TensorSpec*, TensorReader> readers_;
  int64_t count_ = 0;
};

// By its spelling: 1 is an integer, and 1.0 a float.
DType feature_dtype_of(json::value value) {
  if (is_text(value) || is_object(value)) return DType::String;
  const std::string_view spelling = spelling_of(value);
  if (spelling == "true" || spelling == "false") return DType::Bool;
  return spelling.find_first_of(".eENI") == std::string_view::npos ? DType::I64 : DType::F32;
}

// Undefined for an empty list.
Tensor read_feature(std::string_view name, json::value feature) {
  std::optional<TensorReader> reader;
  DType kind{};
  const auto add = [&](json::value value) {
    if (is_list(value)) fail("feature {} has a list in a list", quote(name));
    if (!reader) reader.emplace("feature " + quote(name), kind = feature_dtype_of(value));
    if (feature_dtype_of(value) != kind)
      fail("feature {} mixes types; write 1.0 for a float, and 1 for an integer", quote(name));
    reader->add_row(value);
  };
  if (is_list(feature)) {
    for (const json::value value : feature.get_array()) add(value);
  } else {
    add(feature);
  }
  if (!reader) return {};
  return kind == DType::Bool ? convert(reader->take(), DType::I64) : reader->take();
}

std::string read_example(json::value object) {
  if (!is_object(object)) fail("an example or a context must be an object of features");
  io::ExampleWriter example;
  for_each_field(object.get_object(), [&](std::string_view name, json::value feature) {
    if (const Tensor values = read_feature(name, feature); values.defined())
      example.add(name, io::as_row(values), 0);
  });
  return example.serialized();
}

}  // namespace

PredictRequest parse_predict_request(std::string text, SignatureFinder find) {
  Body body(std::move(text));
  std::string signature_key;
  int forms = 0;
  body.for_each_field([&](std::string_view key, json::value value) {
    if (key == "signature_name") signature_key = signature_key_in(value);
    forms += key == "instances" || key == "inputs";
  });
  if (forms != 1) fail(R"(the body must have exactly one of "instances" and "inputs")");

  PredictRequest request{{&find(signature_key)}};
  body.for_each_field([&](std::string_view key, json::value value) {
    if (key != "instances" && key != "inputs") return;
    request.is_in_rows = key == "instances";
    Instances instances(*request.query.signature, !request.is_in_rows);
    if (!request.is_in_rows) {
      instances.add(value);
    } else if (is_list(value)) {
      for (const json::value instance : value.get_array()) instances.add(instance);
    }
    if (instances.count() == 0) fail("\"instances\" must be a list that is not empty");
    request.query.feeds = instances.take();
    if (request.is_in_rows) return;
    for (auto& [name, feed] : request.query.feeds) feed = io::row_of(feed, 0);
  });
  return request;
}

ExamplesRequest parse_examples_request(std::string text) {
  ExamplesRequest request;
  Body(std::move(text)).for_each_field([&](std::string_view key, json::value value) {
    if (key == "signature_name") request.signature = signature_key_in(value);
    if (key == "context") request.context = read_example(value);
    if (key != "examples" || !is_list(value)) return;
    for (const json::value example : value.get_array()) request.examples.push_back(read_example(example));
  });
  if (request.examples.empty()) fail("the body must have \"examples\", as a list that is not empty");
  return request;
}

}  // namespace thaw::serve
