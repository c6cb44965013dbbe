#pragma once

// The arrays that models take and give.

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "thaw/dtype.h"

namespace thaw {

using Shape = std::vector<int64_t>;

// A dimension whose size is not known until the model runs.
inline constexpr int64_t kUnknown = -1;

// A dense row-major array. Copies share their elements, so write only to a tensor that you have just made.
class THAW_PUBLIC Tensor {
 public:
  // No tensor at all; see defined().
  Tensor() = default;

  // Numbers are left uninitialised and strings are empty. Throws if the shape is negative or too large.
  Tensor(DType dtype, Shape shape);

  // Adopts elements that `data` keeps alive. They must be aligned for their type.
  Tensor(DType dtype, Shape shape, std::shared_ptr<void> data);

  static Tensor zeros(DType dtype, Shape shape);

  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    Tensor tensor(dtype_of<T>, std::move(shape));
    tensor.expect_size(values.size());
    std::copy(values.begin(), values.end(), tensor.data<T>());
    return tensor;
  }
  template <class T>
  static Tensor vector(const std::vector<T>& values) {
    return of<T>({static_cast<int64_t>(values.size())}, values);
  }
  template <class T>
  static Tensor scalar(T value) {
    Tensor tensor(dtype_of<T>, {});
    *tensor.data<T>() = std::move(value);
    return tensor;
  }

  bool defined() const { return size_ >= 0; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t dim(int axis) const { return shape_.at(axis < 0 ? axis + rank() : axis); }
  int64_t size() const { return size_; }
  size_t byte_size() const { return static_cast<size_t>(size_) * size_of(dtype_); }

  // Typed access throws if T is not the tensor's type.
  template <class T>
  T* data() {
    expect_dtype(dtype_of<T>);
    return static_cast<T*>(data_.get());
  }
  template <class T>
  const T* data() const {
    expect_dtype(dtype_of<T>);
    return static_cast<const T*>(data_.get());
  }
  template <class T>
  std::span<T> values() {
    return {data<T>(), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<const T> values() const {
    return {data<T>(), static_cast<size_t>(size_)};
  }
  // The only element.
  template <class T>
  const T& item() const {
    expect_size(1);
    return *data<T>();
  }
  std::byte* bytes() { return static_cast<std::byte*>(data_.get()); }
  const std::byte* bytes() const { return static_cast<const std::byte*>(data_.get()); }

  // The same elements under another shape.
  Tensor reshaped(Shape shape) const;

  // A copy that shares nothing.
  Tensor clone() const;

  // Whether Thaw allocated the elements and no other tensor shares them, so that they may be overwritten.
  bool is_exclusive() const { return owned_ && data_.use_count() == 1; }

  const std::shared_ptr<void>& storage() const { return data_; }

 private:
  void expect_dtype(DType dtype) const;
  void expect_size(size_t size) const;

  std::shared_ptr<void> data_;
  Shape shape_;
  int64_t size_ = -1;
  DType dtype_ = DType::F32;
  bool owned_ = false;
};

// The element of a DType::List scalar. Items that were never set are not defined().
struct TensorList {
  std::vector<Tensor> items;
};

// clang-format off
template <> struct DTypeOf<bool> { static constexpr DType value = DType::Bool; };
template <> struct DTypeOf<int8_t> { static constexpr DType value = DType::I8; };
template <> struct DTypeOf<int16_t> { static constexpr DType value = DType::I16; };
template <> struct DTypeOf<int32_t> { static constexpr DType value = DType::I32; };
template <> struct DTypeOf<int64_t> { static constexpr DType value = DType::I64; };
template <> struct DTypeOf<uint8_t> { static constexpr DType value = DType::U8; };
template <> struct DTypeOf<uint16_t> { static constexpr DType value = DType::U16; };
template <> struct DTypeOf<uint32_t> { static constexpr DType value = DType::U32; };
template <> struct DTypeOf<uint64_t> { static constexpr DType value = DType::U64; };
template <> struct DTypeOf<float> { static constexpr DType value = DType::F32; };
template <> struct DTypeOf<double> { static constexpr DType value = DType::F64; };
template <> struct DTypeOf<std::string> { static constexpr DType value = DType::String; };
template <> struct DTypeOf<TensorList> { static constexpr DType value = DType::List; };
// clang-format on

}  // namespace thaw
