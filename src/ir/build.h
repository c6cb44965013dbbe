#pragma once

// The vocabulary for writing graphs, inside ir::trace. Axes may be negative, and integer operands of any
// width are cast as the op requires. Everything here works on unknown sizes, and folds away on known ones.

#include "ir/trace.h"

namespace thaw::ir {

// Constants

Value constant(Tensor value);
Value scalar(DType dtype, double value);
Value index(int64_t value);             // An int64 scalar.
Value indices(const Shape& values);     // An int64 vector.
Value zeros(DType dtype, Value shape);  // Empty strings for DType::String.
Value zeros_like(Value x);
Value full_like(Value x, double value);
Value iota(Value count);

// Shapes

Value shape_of(Value x);
Value shape_of(Value x, int begin, int end);  // The sizes of the axes [begin, end).
Value size_of(Value x, int axis);             // An int64 scalar.
Value size_of(Value x);
Value make_shape(const Values& parts);  // Joins integer scalars and vectors into an int64 vector.

// What is known before the run about each element of an integer tensor of static shape.
std::vector<std::optional<int64_t>> known_elements(Value x);

// Pointwise

Value unary(UnaryFn fn, Value x);
Value binary(BinaryFn fn, Value a, Value b);
Value compare(CompareFn fn, Value a, Value b);
Value select(Value condition, Value if_true, Value if_false);
Value cast(Value x, DType dtype);
Value bitcast(Value x, DType dtype);

// A value, or a number that takes the dtype of the other operand, as in `x * 0.5`.
struct Operand {
  Operand(Value value) : value(value) {}
  Operand(double number) : number(number) {}
  Value value;
  double number = 0;
};

Value operator-(Value x);
Value operator+(Operand a, Operand b);
Value operator-(Operand a, Operand b);
Value operator*(Operand a, Operand b);
Value operator/(Operand a, Operand b);
Value operator<(Operand a, Operand b);
Value operator<=(Operand a, Operand b);
Value operator>(Operand a, Operand b);
Value operator>=(Operand a, Operand b);
Value operator&(Value a, Value b);
Value operator|(Value a, Value b);
Value operator~(Value x);
Value equal(Operand a, Operand b);
Value not_equal(Operand a, Operand b);
Value minimum(Operand a, Operand b);
Value maximum(Operand a, Operand b);
Value floor_div(Operand a, Operand b);
Value floor_mod(Operand a, Operand b);
Value where(Value condition, Operand if_true, Operand if_false);

inline Value abs(Value x) { return unary(UnaryFn::Abs, x); }
inline Value exp(Value x) { return unary(UnaryFn::Exp, x); }
inline Value log(Value x) { return unary(UnaryFn::Log, x); }
inline Value sqrt(Value x) { return unary(UnaryFn::Sqrt, x); }
inline Value rsqrt(Value x) { return unary(UnaryFn::Rsqrt, x); }
inline Value floor(Value x) { return unary(UnaryFn::Floor, x); }
inline Value tanh(Value x) { return unary(UnaryFn::Tanh, x); }
inline Value sigmoid(Value x) { return unary(UnaryFn::Sigmoid, x); }

// Movement

Value reshape(Value x, Value shape);
Value flatten(Value x);
Value expand_dims(Value x, int axis);
Value squeeze(Value x, int axis);
Value transpose(Value x, std::vector<int> permutation);
Value move_axis(Value x, int from, int to);
Value broadcast(Value x, Value shape);
Value slice(Value x, Value starts, Value sizes, Shape steps = {});  // Steps are 1 by default.
Value slice_axis(Value x, int axis, Value start, Value size);
Value take(Value x, int axis, int64_t position);  // One position, from the end if negative, without the axis.
Value reverse(Value x, int axis);
Value concat(const Values& parts, int axis);
Value stack(const Values& parts, int axis = 0);
Value pad(Value x, Value paddings, Value fill, Pad::Mode mode = Pad::Mode::Constant);

// Indexing and reduction

Value gather(Value x, Value positions, int axis = 0, int batch_dims = 0);
Value gather_nd(Value x, Value positions);
Value scatter(Value x, Value positions, Value updates, Scatter how = {});
Value reduce(ReduceFn fn, Value x, std::vector<int> axes, bool keep_dims = false);
Value reduce_all(ReduceFn fn, Value x);
Value cumulative_sum(Value x, int axis, bool exclusive = false);
Value non_zero(Value mask);
Value matmul(Value a, Value b, MatMul how = {});

// Fails the run with the message and the details unless every element of the condition is true.
void check(Value condition, std::string message, const Values& details = {});

// emit() for an op with one result.
Value apply(const Op& op, const Values& inputs);

}  // namespace thaw::ir
