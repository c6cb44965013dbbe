#pragma once

// The functions of TensorFlow and Keras that Lambdas, op layers and activations name.

#include <span>

#include "frontends/keras/functions/context.h"
#include "frontends/keras/python/object.h"
#include "frontends/tensorflow/ops/operands.h"

namespace thaw::keras {

using ir::Value;
using ir::Values;
namespace attribute = tf::attribute;

// A call's arguments, by the position of their parameters. One that was left out is None.
struct Arguments {
  Context& context;
  std::string name;  // "tf.reduce_sum", "K.sum", "ops.sum", "activations.relu", "np.sqrt".
  List values;

  bool is_of(std::string_view library) const { return name.starts_with(library); }

  const Object& operator[](size_t position) const { return values.at(position); }
  int64_t integer(size_t position, int64_t fallback) const {
    return (*this)[position].otherwise(fallback).integer();
  }
  int axis(size_t position, int fallback, int rank) const {
    return normalize_axis(integer(position, fallback), rank);
  }
  double real(size_t position, double fallback) const { return (*this)[position].otherwise(fallback).real(); }
  bool flag(size_t position, bool fallback = false) const {
    return (*this)[position].otherwise(fallback).flag();
  }
  Value tensor(size_t position) const;
  Value real_tensor(size_t position) const;  // Integers become float32.

  Value apply(std::string op, const Values& inputs, tf::Attributes attributes = {}) const;
};

struct Function {
  std::string_view names;       // Between spaces. "*.abs" stands for that name in tf, K, ops and activations.
  std::string_view parameters;  // Likewise. "keepdims|keep_dims" has two spellings.
  Object (*call)(const Arguments&);
};

std::span<const Function> activation_functions();
std::span<const Function> arithmetic_functions();
std::span<const Function> image_functions();
std::span<const Function> movement_functions();
std::span<const Function> reduction_functions();

// `name` is as in Python: "tf.math.reduce_sum", "keras.backend.sum".
bool is_known_function(std::string_view name);
Object call_function(Context& context, std::string_view name, const List& arguments,
                     const Dict& keywords = {});

// Numbers, arrays and lists of any of these become tensors: float32, int32 or bool.
Value to_tensor(const Object& object);

// As tensors of the one dtype that holds them all. Python's numbers adapt to a tensor, as in NumPy.
Values with_common_dtype(const List& objects);

// A list of sizes, any of which may be a tensor, or None for -1.
Value to_shape(const Object& sizes);

// Of None, every axis.
std::vector<int> to_axes(const Object& axes, int rank);

// Along any axes, as one distribution.
Value softmax_over(Value x, const std::vector<int>& axes);

// Keras's product of two batches, along an axis of each.
Value batch_dot(Value a, Value b, int a_axis, int b_axis);

// Each element `times` times along the axis.
Value repeat_elements(Value x, int64_t times, int axis);

// The following take images[n, height, width, channels].

// As tf.image.resize of TensorFlow 2.
Value resize_images(Context& context, Value images, Value size, std::string_view method,
                    bool antialias = false);

// Keras 3 gives resized images their type again. From 3.6, integers are rounded and kept within their range.
Value cast_resized(const Writer& writer, Value resized, DType dtype);

// The largest part in the middle that has the proportions of `size`.
Value crop_to_proportions(Value images, const Shape& size);

}  // namespace thaw::keras
