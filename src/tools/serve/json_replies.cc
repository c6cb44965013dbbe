#include "tools/serve/json_replies.h"

#include <charconv>
#include <cmath>

#include "base/convert.h"
#include "base/memory_limit.h"
#include "host_ops/encodings.h"

namespace thaw::serve {
namespace {

// Six digits if they read back the same, and otherwise all that it may take.
template <class Real>
void append_real(std::string& out, Real value) {
  if (!std::isfinite(value)) {
    out += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
    return;
  }
  char text[32];
  const auto spelled = [&](int digits) {
    return std::string_view(
        text, std::to_chars(text, std::end(text), value, std::chars_format::general, digits).ptr);
  };
  std::string_view spelling = spelled(6);
  Real again = 0;
  std::from_chars(spelling.begin(), spelling.end(), again);
  if (again != value) spelling = spelled(std::numeric_limits<Real>::max_digits10);
  out += spelling;
  if (spelling.find_first_of(".e") == std::string_view::npos) out += ".0";
}

template <class Append>
void append_list(std::string& out, int64_t count, Append append_item) {
  out += '[';
  for (int64_t i = 0; i < count; ++i) {
    if (i > 0) out += ", ";
    append_item(i);
  }
  out += ']';
}

// Writes a tensor's elements in order, in as many pieces as it is asked to.
class TensorWriter {
 public:
  TensorWriter(const std::string& name, const Tensor& tensor)
      : key(json_string(name)), is_encoded_(name.ends_with("_bytes")) {
    const DType dtype = tensor.dtype();
    if (is_complex(dtype))
      fail("output {} is {}, which JSON cannot hold; use gRPC", quote(name), thaw::name_of(dtype));
    // Even a tensor with no elements may be very many empty lists.
    double pieces = 1;
    for (size_t axis = 0; axis < tensor.rank() && tensor.shape()[axis] > 0; ++axis)
      pieces *= static_cast<double>(tensor.shape()[axis]);
    claim_memory(16 * pieces);
    tensor_ = dtype == DType::F16 || dtype == DType::BF16 ? convert(tensor, DType::F32)
              : is_integer(dtype) && dtype != DType::U64  ? convert(tensor, DType::I64)
              : dtype == DType::String && is_encoded_     ? host_ops::encode_base64(tensor, /*pad=*/true)
                                                          : tensor;
  }

  // The next block that spans the axes from this one on.
  void append(std::string& out, int axis) {
    if (axis < tensor_.rank())
      return append_list(out, tensor_.dim(axis), [&](int64_t) { append(out, axis + 1); });
    const int64_t i = next_++;
    switch (tensor_.dtype()) {
      case DType::F32: return append_real(out, tensor_.data<float>()[i]);
      case DType::F64: return append_real(out, tensor_.data<double>()[i]);
      case DType::I64: out += std::to_string(tensor_.data<int64_t>()[i]); return;
      case DType::U64: out += std::to_string(tensor_.data<uint64_t>()[i]); return;
      case DType::Bool: out += tensor_.data<bool>()[i] ? "true" : "false"; return;
      default: return append_text(out, tensor_.data<std::string>()[i]);
    }
  }

  const std::string key;

 private:
  void append_text(std::string& out, std::string text) const {
    if (is_encoded_) {
      std::ranges::replace(text, '-', '+');
      std::ranges::replace(text, '_', '/');
    }
    out += is_encoded_ ? R"({"b64": ")" + text + "\"}" : json_string(text);
  }

  const bool is_encoded_;
  Tensor tensor_;
  int64_t next_ = 0;
};

// The same for several tensors, in an object. One alone goes without its name.
class NamedWriter {
 public:
  explicit NamedWriter(const NamedTensors& tensors) {
    for (const auto& [name, tensor] : tensors) writers_.emplace_back(name, tensor);
  }

  void append(std::string& out, int axis) {
    if (writers_.size() == 1) return writers_[0].append(out, axis);
    out += '{';
    for (TensorWriter& writer : writers_) {
      out += (&writer == writers_.data() ? "" : ", ") + writer.key + ": ";
      writer.append(out, axis);
    }
    out += '}';
  }

 private:
  std::vector<TensorWriter> writers_;
};

int64_t common_row_count(const NamedTensors& results) {
  for (const auto& [name, result] : results) {
    if (result.rank() == 0)
      fail("Tensor name: {} has no shape information; send \"inputs\" in place of \"instances\"", name);
    if (result.dim(0) != results.begin()->second.dim(0))
      fail("Tensor name: {} has inconsistent batch size: {} expecting: {}", name, result.dim(0),
           results.begin()->second.dim(0));
  }
  return results.empty() ? 0 : results.begin()->second.dim(0);
}

}  // namespace

std::string json_string(std::string_view bytes) {
  std::string text = "\"";
  for (const char byte : bytes) {
    if (byte == '"' || byte == '\\') text += '\\';
    if (static_cast<uint8_t>(byte) < ' ') {
      text += fmt::format("\\u{:04x}", int{byte});
    } else {
      text += byte;
    }
  }
  return text + '"';
}

std::string columns_as_json(const NamedTensors& tensors) {
  std::string out;
  NamedWriter(tensors).append(out, 0);
  return out;
}

std::string predict_reply(const NamedTensors& results, bool is_in_rows) {
  NamedWriter writer(results);
  std::string out = is_in_rows ? R"({"predictions": )" : R"({"outputs": )";
  if (is_in_rows) {
    append_list(out, common_row_count(results), [&](int64_t) { writer.append(out, 1); });
  } else {
    writer.append(out, 0);
  }
  return std::move(out += "}\n");
}

std::string examples_reply(ExampleMethod method, const NamedTensors& results, int64_t examples) {
  std::string out = R"({"results": )";
  if (method == ExampleMethod::Regress) {
    TensorWriter("", regressions_in(results, examples)).append(out, 0);
  } else {
    const Classes classes(results, examples);
    TensorWriter labels("", classes.labels), scores("", classes.scores);
    const auto append_class = [&](int64_t) {
      append_list(out, 2, [&](int64_t part) { (part == 0 ? labels : scores).append(out, 2); });
    };
    append_list(out, examples, [&](int64_t) { append_list(out, classes.scores.dim(1), append_class); });
  }
  return std::move(out += "}\n");
}

std::string error_reply(const Status& status) {
  return R"({"error": )" + json_string(status.message) + "}\n";
}

}  // namespace thaw::serve
