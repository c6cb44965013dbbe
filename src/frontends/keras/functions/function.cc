#include "frontends/keras/functions/function.h"

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "base/convert.h"
#include "base/stop.h"
#include "base/text.h"

namespace thaw::keras {
namespace {

// A short Lambda could otherwise split and join tensors into a graph of any size.
constexpr int64_t kMaxFunctionValues = 4'000'000;

bool is_listed(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// "tensorflow.keras.backend.sum" is "K.sum", and "tf.math.abs" is "tf.abs". Empty for another library.
std::string short_name(std::string_view name) {
  const std::vector<std::string> parts = split(name, '.');
  if (parts.size() < 2) return "";
  if (name.starts_with("tensorflow.python.ops.")) return "tf." + parts.back();
  std::string library;
  for (const std::string& part : std::span(parts).first(parts.size() - 1)) {
    const bool is_root = &part == parts.data();
    if (is_root && is_listed(part, {"tf", "tensorflow"})) {
      library = "tf";
    } else if (is_root && is_listed(part, {"np", "numpy", "math"})) {
      library = "np";
    } else if (is_listed(part, {"K", "backend"})) {
      library = "K";
    } else if (part == "v1" && name.find(".image.") != std::string_view::npos) {
      library = "v1";
    } else if (!is_listed(part, {"keras", "tf_keras", "applications", "src", "compat", "v1", "v2", "math",
                                 "nn", "linalg", "image", "__operators__"}) &&
               !(part == "numpy" && library == "ops")) {
      library = part;  // Such as "ops", "random" or "mobilenet_v2".
    }
  }
  return library + "." + parts.back();
}

const Function* find_function(const std::string& name) {
  static const auto by_name = [] {
    std::unordered_map<std::string, const Function*> functions;
    for (const auto table : {activation_functions(), arithmetic_functions(), image_functions(),
                             movement_functions(), reduction_functions()}) {
      for (const Function& function : table) {
        for (std::string& each : split(function.names, ' ')) functions.emplace(std::move(each), &function);
      }
    }
    return functions;
  }();
  const size_t dot = name.find('.');
  auto found = by_name.find(name);
  if (found == by_name.end() && is_listed(name.substr(0, dot), {"tf", "K", "ops", "activations"}))
    found = by_name.find("*" + name.substr(dot));
  return found == by_name.end() ? nullptr : found->second;
}

// Keywords take their places first, since an op layer has those in its settings and the rest in its call.
List bind_arguments(const Function& function, std::string_view name, const List& arguments, Dict keywords) {
  List values;
  auto next = arguments.begin();
  for (const std::string& parameter : split(function.parameters, ' ')) {
    std::optional<Object> value;
    for (const std::string& spelling : split(parameter, '|')) {
      if (const auto given = keywords.extract(spelling); given && !(value && given.mapped().is_none()))
        value = given.mapped();
    }
    values.push_back(value ? *value : next != arguments.end() ? *next++ : Object());
  }
  if (!std::all_of(next, arguments.end(), std::mem_fn(&Object::is_none)))
    unsupported("{} is not supported with {} arguments", name, arguments.size());
  for (const auto& [key, value] : keywords) {
    if (key != "name" && !value.is_none())
      unsupported("{} is not supported with the argument {}", name, quote(key));
  }
  return values;
}

int kind_of(DType dtype) { return dtype == DType::Bool ? 0 : is_integer(dtype) ? 1 : 2; }

// Empty unless it is made of Python's own numbers, or is NumPy's.
std::optional<Tensor> constant_of(const Object& object) {
  if (object.is<std::string>()) return Tensor::scalar(object.text());
  return object.is<Tensor>() ? *object.get_if<Tensor>() : array_of(object);
}

DType usual_dtype(DType dtype) {
  return dtype == DType::F64 ? DType::F32 : dtype == DType::I64 ? DType::I32 : dtype;
}

}  // namespace

Value Arguments::tensor(size_t position) const { return to_tensor((*this)[position]); }

Value Arguments::real_tensor(size_t position) const {
  const Value x = tensor(position);
  return is_float(x.dtype()) ? x : ir::cast(x, DType::F32);
}

Value Arguments::apply(std::string op, const Values& inputs, tf::Attributes attributes) const {
  return context.ops.apply(std::move(op), inputs, std::move(attributes));
}

bool is_known_function(std::string_view name) { return find_function(short_name(name)) != nullptr; }

Object call_function(Context& context, std::string_view name, const List& arguments, const Dict& keywords) {
  const std::string known_as = short_name(name);
  const Function* function = find_function(known_as);
  if (!function) unsupported("the function {} is not supported", quote(name));
  poll_stop();
  const Arguments bound{context, known_as, bind_arguments(*function, known_as, arguments, keywords)};
  const Object result = function->call(bound);
  context.function_values += Object(bound.values).size() + result.size();
  if (context.function_values > kMaxFunctionValues)
    unsupported("the model's functions handle more than {} values", kMaxFunctionValues);
  return result;
}

Value to_tensor(const Object& object) {
  if (object.is<Masked>()) return object.tensor();
  if (const std::optional<Tensor> array = constant_of(object))
    return ir::constant(convert(*array, usual_dtype(array->dtype())));
  return object.is<List>() ? ir::stack(with_common_dtype(object.items())) : object.tensor();
}

Values with_common_dtype(const List& objects) {
  std::vector<std::optional<Tensor>> arrays;
  Values values;
  std::optional<DType> dtype;
  for (const Object& object : objects) {
    const bool is_weak = arrays.emplace_back(constant_of(object)).has_value();
    if (values.emplace_back(is_weak ? Value() : to_tensor(object)); is_weak) continue;
    const auto breadth = [](DType type) { return std::pair(kind_of(type), size_of(type)); };
    if (!dtype || breadth(values.back().dtype()) > breadth(*dtype)) dtype = values.back().dtype();
  }
  for (const std::optional<Tensor>& array : arrays) {
    if (array && (!dtype || kind_of(array->dtype()) > kind_of(*dtype))) dtype = usual_dtype(array->dtype());
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (arrays[i]) values[i] = ir::constant(convert(*arrays[i], *dtype));
    if (values[i].dtype() != *dtype) values[i] = ir::cast(values[i], *dtype);
  }
  return values;
}

Value to_shape(const Object& sizes) {
  Values parts;
  for (const Object& size : sizes.leaves())
    parts.push_back(size.is<Masked>() ? size.tensor() : ir::indices(size.otherwise(-1).integers()));
  return ir::make_shape(parts);
}

std::vector<int> to_axes(const Object& axes, int rank) {
  if (axes.is_none()) return tf::axis_range(0, rank);
  std::vector<int> result;
  for (const int64_t axis : axes.integers()) result.push_back(normalize_axis(axis, rank));
  return result;
}

}  // namespace thaw::keras
