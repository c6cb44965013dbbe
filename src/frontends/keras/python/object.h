#pragma once

// Python's values: what a model's description holds, and what layers and functions take and give.

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/function_ref.h"
#include "ir/graph.h"

namespace thaw::keras {

class Object;
using List = std::vector<Object>;  // Tuples too.
using Dict = std::map<std::string, Object, std::less<>>;

// A tensor of the graph being built. A mask says which steps of a sequence count, and may be null.
struct Masked {
  ir::Value value;
  ir::Value mask;
};

// A module, a function or a dtype by its dotted name, or a method with its object.
struct Symbol {
  std::string name;
  std::shared_ptr<const Object> self;
};

// start:stop:step, as a list of three.
struct Range {
  std::shared_ptr<const Object> bounds;
};

struct Ellipsis {};

// Stands for a tensor in the arguments of a layer's call.
struct Reference {
  std::string tensor;
};

// Immutable, and cheap to copy. A Tensor in it is a NumPy array. To ask for a value of the wrong kind throws.
class Object {
 public:
  Object();  // None.
  Object(bool value) : value_(value) {}
  Object(int value) : value_(int64_t{value}) {}
  Object(int64_t value) : value_(value) {}
  Object(double value) : value_(value) {}
  Object(const char* text) : Object(std::string(text)) {}
  Object(std::string text);
  Object(List items);  // These two throw past the limits on depth and size.
  Object(Dict entries);
  Object(Tensor array);
  Object(ir::Value value, ir::Value mask = {}) : value_(Masked{value, mask}) {}
  Object(Symbol symbol);
  Object(Reference reference);
  Object(Ellipsis ellipsis) : value_(ellipsis) {}
  static Object range(Object start, Object stop, Object step);
  static Object of(const ir::Values& tensors);
  static Object of(const Shape& integers);

  Object(const Object&);
  Object(Object&&) noexcept;
  Object& operator=(Object other) noexcept;
  ~Object();

  // Null if it is of another kind.
  template <class T>
  const T* get_if() const {
    if constexpr (kIsShared<T>) {
      const auto* shared = std::get_if<std::shared_ptr<const T>>(&value_);
      return shared ? shared->get() : nullptr;
    } else {
      return std::get_if<T>(&value_);
    }
  }
  template <class T>
  bool is() const {
    return get_if<T>() != nullptr;
  }
  int64_t size() const { return size_; }  // Itself and its parts, at any depth.
  bool is_none() const { return value_.index() == 0; }
  bool is_number() const { return is<bool>() || is<int64_t>() || is<double>(); }
  bool equals(std::string_view text) const { return is<std::string>() && *get_if<std::string>() == text; }

  bool flag() const;
  int64_t integer() const;  // Also of a whole float, and of a tensor whose one element is known.
  double real() const;
  const std::string& text() const;
  const List& items() const;
  const Dict& entries() const;
  ir::Value tensor() const;
  ir::Value mask() const;  // Null unless it is a tensor that has one.
  Shape integers() const;  // Of a list, or of one integer.

  // None if there is no such entry, or this is no dictionary.
  const Object& operator[](std::string_view key) const;

  Object otherwise(const Object& fallback) const { return is_none() ? fallback : *this; }

  // What is not a list or a dictionary, at any depth. Dictionaries go by their sorted keys, as in Keras.
  List leaves() const;

  // A copy in which `replace` has been offered each part, the outermost first.
  Object replacing(FunctionRef<std::optional<Object>(const Object&)> replace) const;

  // For messages: `the text "same"`, `a list of 3`.
  std::string describe() const;

 private:
  template <class T>
  static constexpr bool kIsShared =
      std::is_same_v<T, std::string> || std::is_same_v<T, List> || std::is_same_v<T, Dict> ||
      std::is_same_v<T, Tensor> || std::is_same_v<T, Symbol> || std::is_same_v<T, Reference>;

  void count_part(const Object& part);
  [[noreturn]] void fail_as_not(std::string_view wanted) const;

  std::variant<std::monostate, bool, int64_t, double, Masked, Range, Ellipsis,
               std::shared_ptr<const std::string>, std::shared_ptr<const List>, std::shared_ptr<const Dict>,
               std::shared_ptr<const Tensor>, std::shared_ptr<const Symbol>, std::shared_ptr<const Reference>>
      value_;
  // Parts are shared, so a few bytes could otherwise describe a tree that no walk would finish.
  int32_t size_ = 1;
  int32_t depth_ = 0;
};

// Nested lists of numbers as an array. Empty if they hold anything else.
std::optional<Tensor> array_of(const Object& numbers);

// From a name such as "float32", or a symbol such as tf.float32.
DType dtype_named(const Object& name);

}  // namespace thaw::keras
