#pragma once

// The types of the core graph.

#include <optional>
#include <string>

#include "base/shape.h"
#include "thaw/tensor.h"

namespace thaw::ir {

// The type of a value. A tensor's rank is always known; any of its sizes may be kUnknown.
// For a list, `dtype` and `shape` describe the items.
struct Type {
  enum class Form : uint8_t {
    Tensor,
    List,
    // No item has been set, and no exact item shape was declared. `shape` is the partial one that was, or
    // empty. The first item to be set decides the rest.
    BlankList,
  };

  DType dtype = DType::F32;
  Shape shape;
  Form form = Form::Tensor;
  int64_t length = kUnknown;  // Of a list.

  int rank() const { return static_cast<int>(shape.size()); }
  bool is_list() const { return form != Form::Tensor; }
  bool is_static() const { return !is_list() && thaw::is_static(shape); }
  bool operator==(const Type&) const = default;
};

Type type_of(const Tensor& tensor);

// The most specific type that covers both, or nothing if dtypes or ranks differ.
std::optional<Type> join(const Type& a, const Type& b);

// Whether every value of type `narrow` is also of type `wide`.
bool covers(const Type& wide, const Type& narrow);

// "float32[?,784]", "list<int32[2]>".
std::string to_string(const Type& type);

}  // namespace thaw::ir
