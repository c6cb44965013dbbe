#pragma once

// The types of a tensor's elements.

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "thaw/visibility.h"

namespace thaw {

// TensorFlow's quantised types are the integers that they are stored as.
enum class DType : uint8_t {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64,
  C64,
  C128,
  String,  // Elements are std::string.
  List,    // A scalar whose element is a TensorList. Occurs only inside a running model.
};

// The NumPy spelling: "float32", "bool", "string".
THAW_PUBLIC std::string_view name_of(DType dtype);

// Bytes per element in memory.
THAW_PUBLIC size_t size_of(DType dtype);

constexpr bool is_signed_integer(DType t) { return t >= DType::I8 && t <= DType::I64; }
constexpr bool is_unsigned_integer(DType t) { return t >= DType::U8 && t <= DType::U64; }
constexpr bool is_integer(DType t) { return is_signed_integer(t) || is_unsigned_integer(t); }
constexpr bool is_float(DType t) { return t >= DType::F16 && t <= DType::F64; }
constexpr bool is_complex(DType t) { return t == DType::C64 || t == DType::C128; }

// Whether elements may be copied as bytes.
constexpr bool is_plain(DType t) { return t < DType::String; }

// dtype_of<float> is DType::F32.
template <class T>
struct DTypeOf;
template <class T>
inline constexpr DType dtype_of = DTypeOf<T>::value;

}  // namespace thaw
