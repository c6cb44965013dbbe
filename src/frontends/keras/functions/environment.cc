#include "frontends/keras/functions/environment.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "frontends/keras/functions/function.h"

namespace thaw::keras {
namespace {

constexpr std::pair<std::string_view, std::string_view> kOperatorFunctions[] = {
    {"+", "ops.add"},
    {"-", "ops.subtract"},
    {"*", "ops.multiply"},
    {"/", "tf.truediv"},
    {"div", "tf.div"},
    {"//", "ops.floor_divide"},
    {"%", "ops.mod"},
    {"**", "ops.power"},
    {"@", "ops.matmul"},
    {"<", "ops.less"},
    {"<=", "ops.less_equal"},
    {">", "ops.greater"},
    {">=", "ops.greater_equal"},
    {"==", "ops.equal"},
    {"!=", "ops.not_equal"},
    {"[]", "ops.get_item"},
};

// Python's own arithmetic, in float64. Integers that it could round are refused.
std::optional<Object> on_numbers(std::string_view symbol, const Object& left, const Object& right) {
  const double a = left.real(), b = right.real();
  const bool are_whole = !left.is<double>() && !right.is<double>();
  if (symbol == "div") symbol = are_whole ? "//" : "/";
  double result = 0;
  if (symbol == "+")
    result = a + b;
  else if (symbol == "-")
    result = a - b;
  else if (symbol == "*")
    result = a * b;
  else if (symbol == "/")
    result = a / b;
  else if (symbol == "//")
    result = std::floor(a / b);
  else if (symbol == "%")
    result = a - b * std::floor(a / b);
  else if (symbol == "**")
    result = std::pow(a, b);
  else
    return {};
  if (!are_whole || symbol == "/" || (symbol == "**" && b < 0)) return Object(result);
  if (!(std::abs(result) < 0x1p53)) unsupported("the integer {} {} {} is out of range", a, symbol, b);
  return Object(static_cast<int64_t>(result));
}

Object item_of(const List& items, const Object& key) {
  const int64_t count = std::ssize(items);
  const auto from_front = [&](int64_t position) { return position < 0 ? position + count : position; };
  if (const Range* range = key.get_if<Range>()) {
    const List& bounds = range->bounds->items();
    if (bounds[2].otherwise(1).integer() != 1) unsupported("a list's slice with a step is not supported");
    const int64_t start = std::clamp<int64_t>(from_front(bounds[0].otherwise(0).integer()), 0, count);
    const int64_t stop = std::clamp(from_front(bounds[1].otherwise(count).integer()), start, count);
    return List(items.begin() + start, items.begin() + stop);
  }
  const int64_t position = from_front(key.integer());
  if (position < 0 || position >= count) fail("a list of {} has no item {}", count, key.integer());
  return items[position];
}

[[noreturn]] void refuse_name(std::string_view name) {
  unsupported("its code uses {}, which the file does not hold and Thaw does not know", quote(name));
}

// A global that is used as a value was a variable of the program that built the model.
void expect_no_global(const List& values) {
  for (const Object& value : Object(values).leaves()) {
    const Symbol* symbol = value.get_if<Symbol>();
    if (symbol && !symbol->name.starts_with("tf.") && !symbol->name.starts_with("np.") &&
        !symbol->name.starts_with("tensorflow.") && symbol->name != "float" && symbol->name != "bool")
      refuse_name(symbol->name);
  }
}

}  // namespace

Object KerasEnvironment::global(const std::string& name) {
  if (name == "True" || name == "False") return name == "True";  // In Python 2.
  if (name == "None") return {};
  return name == "Ellipsis" ? Object(Ellipsis{}) : Object(Symbol{name});
}

Object KerasEnvironment::attribute(const Object& owner, const std::string& name) {
  if (const Symbol* module = owner.get_if<Symbol>(); module && !module->self) {
    const bool is_library = module->name == "np" || module->name == "numpy" || module->name == "math" ||
                            module->name == "tf" || module->name == "tensorflow";
    if (is_library && name == "newaxis") return {};
    if (is_library && name == "pi") return std::numbers::pi;
    if (is_library && name == "e") return std::numbers::e;
    if (is_library && name == "inf") return HUGE_VAL;
    if (constexpr size_t kLongestName = 256; module->name.size() > kLongestName) refuse_name(module->name);
    return Symbol{module->name + "." + name};
  }
  if (owner.is<Masked>() && (name == "shape" || name == "ndim" || name == "dtype"))
    return call_function(context_, "ops." + name, {owner});
  if (owner.is<Masked>() && name == "get_shape") return Symbol{"ops.shape", std::make_shared<Object>(owner)};
  if (owner.is<List>() && name == "as_list") return Symbol{"list", std::make_shared<Object>(owner)};
  if (name == "value" && (owner.is_number() || owner.is<Masked>())) return owner;  // Of a Dimension.
  unsupported("the attribute {} of {} is not supported", quote(name), owner.describe());
}

Object KerasEnvironment::call(const Object& function, List arguments, const Dict& keywords) {
  const Symbol* symbol = function.get_if<Symbol>();
  if (!symbol) fail("{} cannot be called", function.describe());
  if (symbol->self) arguments.insert(arguments.begin(), *symbol->self);
  expect_no_global(arguments);
  expect_no_global(List(1, keywords));
  if (is_known_function(symbol->name)) return call_function(context_, symbol->name, arguments, keywords);
  if (!keywords.empty()) refuse_name(symbol->name);
  return call_built_in(symbol->name, arguments);
}

Object KerasEnvironment::call_built_in(std::string_view name, const List& arguments) {
  if (arguments.size() != 1) refuse_name(name);
  const Object& x = arguments[0];
  if (name == "list" || name == "tuple") return x.items();
  if (name == "abs") return x.is_number() ? operate("*", {x, x.real() < 0 ? -1 : 1}) : ir::abs(x.tensor());
  if (name == "float") return x.is_number() ? Object(x.real()) : ir::cast(x.tensor(), DType::F32);
  if (name == "int")
    return x.is_number() ? Object(Object(std::trunc(x.real())).integer()) : ir::cast(x.tensor(), DType::I32);
  if (name != "len") refuse_name(name);
  if (x.is<List>()) return std::ssize(x.items());
  if (x.tensor().dim(0) == kUnknown) needs_static("the length of a tensor must be known");
  return x.tensor().dim(0);
}

Object KerasEnvironment::operate(std::string_view symbol, const List& operands) {
  expect_no_global(operands);
  const Object &left = operands.front(), &right = operands.back();
  if (operands.size() == 1 && symbol == "~") return ~to_tensor(left);
  if (operands.size() == 1) return left.is_number() ? operate("*", {left, -1}) : -to_tensor(left);

  if (left.is_number() && right.is_number()) {
    if (const std::optional<Object> result = on_numbers(symbol, left, right)) return *result;
  }
  if (symbol == "[]" && left.is<List>()) return item_of(left.items(), right);
  if (symbol == "[]" && left.is<Dict>()) return left[right.text()];
  if (symbol == "+" && left.is<List>() && right.is<List>()) {
    List joined = left.items();
    joined.insert(joined.end(), right.items().begin(), right.items().end());
    if (constexpr size_t kLongestList = 1 << 16; joined.size() > kLongestList)
      unsupported("its code makes a list of more than {} items", kLongestList);
    return joined;
  }
  if ((left.is<List>() && right.is_number()) || (left.is_number() && right.is<List>()))
    unsupported("the operator {} is not supported for a list and a number", symbol);
  if (symbol == "&" || symbol == "|" || symbol == "^") {
    const Values pair = with_common_dtype(operands);
    using enum ir::BinaryFn;
    return ir::binary(symbol == "&" ? And : symbol == "|" ? Or : Xor, pair[0], pair[1]);
  }
  for (const auto& [known, function] : kOperatorFunctions) {
    if (symbol == known) return call_function(context_, function, operands);
  }
  unsupported("the operator {} is not supported", symbol);
}

}  // namespace thaw::keras
