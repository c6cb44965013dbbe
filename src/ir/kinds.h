#pragma once

// The table of the core ops, and what may be asked about one without knowing its attributes.

#include <cstdint>
#include <string_view>

namespace thaw::ir {

enum class Family : uint8_t {
  Source,     // Has no operands.
  Pointwise,  // Each element of the result comes from the same position in the broadcast operands.
  Movement,   // Places elements by their positions, and computes nothing.
  Indexing,   // Places elements by the values of others.
  Reduction,  // Combines or orders the elements along axes.
  Product,    // Sums products of two operands.
  Window,     // Combines the neighbours in an image.
  Region,     // Holds graphs.
  Effect,     // Touches state, or may stop the run.
  List,
  Host,
};

// ir/ops.h has the attributes of each.
// clang-format off
#define THAW_EACH_OP(X)                                                                                     \
  X(Param, Source) X(Const, Source)                                                                         \
  X(Unary, Pointwise) X(Binary, Pointwise) X(Compare, Pointwise) X(Select, Pointwise) X(Cast, Pointwise)    \
  X(Iota, Movement) X(ShapeOf, Movement) X(Bitcast, Movement) X(Reshape, Movement) X(Transpose, Movement)   \
  X(Broadcast, Movement) X(Slice, Movement) X(UpdateSlice, Movement) X(Concat, Movement) X(Pad, Movement)   \
  X(Gather, Indexing) X(GatherNd, Indexing) X(Scatter, Indexing) X(NonZero, Indexing) X(Unique, Indexing)   \
  X(Reduce, Reduction) X(ArgReduce, Reduction) X(Cumulative, Reduction) X(Sort, Reduction)                  \
  X(MatMul, Product) X(Conv, Product) X(ConvTranspose, Product) X(ConvFilterGrad, Product)                  \
  X(Pool, Window) X(PoolGrad, Window) X(Dilate, Window) X(Resample, Window)                                 \
  X(If, Region) X(While, Region) X(Composite, Region)                                                       \
  X(ReadVar, Effect) X(WriteVar, Effect) X(Random, Effect) X(Check, Effect)                                 \
  X(ListNew, List) X(ListFrom, List) X(ListLength, List) X(ListResize, List) X(ListGet, List)               \
  X(ListSet, List) X(ListStack, List) X(ListConcat, List)                                                   \
  X(Host, Host)
// clang-format on

enum class Kind : uint8_t {
#define THAW_ENUMERATE(kind, family) kind,
  THAW_EACH_OP(THAW_ENUMERATE)
#undef THAW_ENUMERATE
};

inline constexpr Family kFamilies[] = {
#define THAW_FAMILY(kind, family) Family::family,
    THAW_EACH_OP(THAW_FAMILY)
#undef THAW_FAMILY
};

template <class Enum, class... Choices>
constexpr bool is_one_of(Enum value, Choices... choices) {
  return ((value == choices) || ...);
}

constexpr Family family_of(Kind kind) { return kFamilies[static_cast<int>(kind)]; }

constexpr bool is_pointwise(Kind kind) { return family_of(kind) == Family::Pointwise; }

// Takes many operations for each element.
constexpr bool is_heavy(Kind kind) { return is_one_of(family_of(kind), Family::Product, Family::Window); }

// A function from tensors to tensors, which its attributes define in full.
constexpr bool is_primitive(Kind kind) {
  return !is_one_of(family_of(kind), Family::Region, Family::Effect, Family::List, Family::Host);
}

std::string_view name_of(Kind kind);

// clang-format off
enum class UnaryFn : uint8_t {
  Neg, Abs, Sign, Not /* logical on bool, bitwise on integers */, Popcount,
  Floor, Ceil, Round /* half to even */,
  Sqrt, Rsqrt, Exp, Expm1, Log, Log1p, Erf, Erfc, Sigmoid, Softplus,
  Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh,
};

// Integers wrap around, and dividing one by zero is an error. Min and Max propagate NaN.
enum class BinaryFn : uint8_t {
  Add, Sub, Mul, Div /* truncates integers */, FloorDiv, Mod /* has the dividend's sign */, FloorMod,
  Pow, Min, Max, Atan2, And, Or, Xor, ShiftLeft, ShiftRight /* counts are clamped to the width */,
};

enum class CompareFn : uint8_t { Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual };

// On bool, Min is "all" and Max is "any".
enum class ReduceFn : uint8_t { Sum, Prod, Min, Max, Mean };

// The composites. The function that builds each says what its operands are.
enum class CompositeFn : uint8_t {
  Quantize, Dequantize, IntegerProduct, Requantize,
  IntegerLayer, QuantizedLayer, QuantizedSum, QuantizedProduct, QuantizedPool, LookUp,
  Softmax, LogSoftmax, SpaceToBatch, BatchToSpace, Lstm, LstmGradient, Dropout, Adam, StopGradient,
};

// The host ops that an exporter, an analysis or a device has to recognise.
enum class HostFn : uint8_t {
  Other,
  Cholesky, Invert, Solve, SolveTriangular, Determinant, LogDeterminant,
  NonMaxSuppression, PaddedSuppression, SuppressByClass,
  CropAndResize, ResizeArea, ResizeBicubic, ScaleAndTranslate,
  Fourier, InverseFourier, RealFourier, InverseRealFourier,
  RowIds, RowSplits, RaggedRange, GatherRows, RaggedIndices, RaggedSources,
  SparseOrder, GroupIndices, ReshapeSparse, FillEmptyRows, CombineSets, GreedyCtc,
  ToDecimal, ParseNumbers, TableSize, Print,
  RefuteGuess,  // Stops a run in which a size is not what the import had to assume.
  Echo,         // Its result is its operand, after a trip to the device and back.
};
// clang-format on

std::string_view name_of(UnaryFn fn);
std::string_view name_of(BinaryFn fn);
std::string_view name_of(CompareFn fn);
std::string_view name_of(ReduceFn fn);
std::string_view name_of(CompositeFn fn);
std::string_view name_of(HostFn fn);

// Those of ir/quantization.h that stand for a whole op, from integers to integers.
constexpr bool is_quantized_op(CompositeFn fn) {
  return fn >= CompositeFn::IntegerLayer && fn <= CompositeFn::LookUp;
}

constexpr bool divides(BinaryFn fn) {
  return is_one_of(fn, BinaryFn::Div, BinaryFn::FloorDiv, BinaryFn::Mod, BinaryFn::FloorMod);
}

// For a divisor of zero, or a negative exponent.
constexpr bool can_fail_on_integers(BinaryFn fn) { return divides(fn) || fn == BinaryFn::Pow; }

constexpr bool is_additive(BinaryFn fn) { return is_one_of(fn, BinaryFn::Add, BinaryFn::Sub); }
constexpr bool is_multiplicative(BinaryFn fn) { return is_one_of(fn, BinaryFn::Mul, BinaryFn::Div); }

constexpr bool is_equality(CompareFn fn) { return is_one_of(fn, CompareFn::Equal, CompareFn::NotEqual); }

}  // namespace thaw::ir
