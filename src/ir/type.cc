#include "ir/type.h"

#include "base/error.h"

namespace thaw::ir {

Type type_of(const Tensor& tensor) { return {tensor.dtype(), tensor.shape()}; }

std::optional<Type> join(const Type& a, const Type& b) {
  if (a.dtype != b.dtype || a.is_list() != b.is_list()) return std::nullopt;
  const auto yields = [](const Type& type, const Type& other) {
    return type.form == Type::Form::BlankList && (other.form == Type::Form::List || type.shape.empty());
  };
  Type joined = yields(a, b) ? b : a;
  joined.length = a.length == b.length ? a.length : kUnknown;
  if (yields(a, b) || yields(b, a)) return joined;

  if (a.rank() != b.rank()) return std::nullopt;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] != b.shape[axis]) joined.shape[axis] = kUnknown;
  }
  return joined;
}

bool covers(const Type& wide, const Type& narrow) { return join(wide, narrow) == wide; }

std::string to_string(const Type& type) {
  std::string text(name_of(type.dtype));
  if (type.form != Type::Form::BlankList || !type.shape.empty()) text += thaw::to_string(type.shape);
  if (!type.is_list()) return text;
  if (type.length != kUnknown) text = fmt::format("{} x {}", type.length, text);
  return fmt::format("{}list<{}>", type.form == Type::Form::BlankList ? "blank " : "", text);
}

}  // namespace thaw::ir
