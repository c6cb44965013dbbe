#include "base/convert.h"

#include <Eigen/Core>

#include "base/complex.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/truncate.h"

namespace thaw {
namespace {

template <class T>
constexpr bool kIsHalf = std::is_same_v<T, Eigen::half> || std::is_same_v<T, Eigen::bfloat16>;
template <class T>
constexpr bool kIsComplex = Eigen::NumTraits<T>::IsComplex;

template <class To, class From>
To convert_one(From value) {
  if constexpr (kIsHalf<From>) {
    return convert_one<To>(static_cast<float>(value));
  } else if constexpr (kIsComplex<From> && !kIsComplex<To>) {
    return convert_one<To>(value.real());
  } else if constexpr (kIsHalf<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    return truncate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class Visitor>
void with_plain_type(DType dtype, Visitor visit) {
  switch (dtype) {
    case DType::Bool: return visit(std::type_identity<bool>{});
    case DType::I8: return visit(std::type_identity<int8_t>{});
    case DType::I16: return visit(std::type_identity<int16_t>{});
    case DType::I32: return visit(std::type_identity<int32_t>{});
    case DType::I64: return visit(std::type_identity<int64_t>{});
    case DType::U8: return visit(std::type_identity<uint8_t>{});
    case DType::U16: return visit(std::type_identity<uint16_t>{});
    case DType::U32: return visit(std::type_identity<uint32_t>{});
    case DType::U64: return visit(std::type_identity<uint64_t>{});
    case DType::F16: return visit(std::type_identity<Eigen::half>{});
    case DType::BF16: return visit(std::type_identity<Eigen::bfloat16>{});
    case DType::F32: return visit(std::type_identity<float>{});
    case DType::F64: return visit(std::type_identity<double>{});
    case DType::C64: return visit(std::type_identity<std::complex<float>>{});
    case DType::C128: return visit(std::type_identity<std::complex<double>>{});
    case DType::String:
    case DType::List: break;
  }
}

}  // namespace

void convert_elements(DType from, const void* in, DType to, void* out, int64_t count) {
  with_plain_type(from, [&]<class From>(std::type_identity<From>) {
    with_plain_type(to, [&]<class To>(std::type_identity<To>) {
      std::transform(static_cast<const From*>(in), static_cast<const From*>(in) + count,
                     static_cast<To*>(out), [](From value) { return convert_one<To>(value); });
    });
  });
}

Tensor convert(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  if (!is_plain(tensor.dtype()) || !is_plain(dtype)) {
    fail("cannot convert {} to {}", name_of(tensor.dtype()), name_of(dtype));
  }
  Tensor result(dtype, tensor.shape());
  for_each_range(tensor.size(), 0.5, [&](int64_t first, int64_t end) {
    convert_elements(tensor.dtype(), tensor.bytes() + first * size_of(tensor.dtype()), dtype,
                     result.bytes() + first * size_of(dtype), end - first);
  });
  return result;
}

std::vector<int64_t> to_integers(const Tensor& tensor) {
  if (!is_integer(tensor.dtype()) && tensor.dtype() != DType::Bool) {
    fail("expected integers, but got {}", name_of(tensor.dtype()));
  }
  const Tensor wide = convert(tensor, DType::I64);
  return {wide.data<int64_t>(), wide.data<int64_t>() + wide.size()};
}

std::vector<double> to_doubles(const Tensor& tensor) {
  const Tensor wide = convert(tensor, DType::F64);
  return {wide.data<double>(), wide.data<double>() + wide.size()};
}

}  // namespace thaw
