#pragma once

// The core ops. Each is a structure of attributes; its comment gives operands and results.
//
// Shapes, sizes, starts, counts and list indices are int64 operands, so that they may depend on data.
// Axes are attributes, and never negative. Images are channels-last.

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/kinds.h"
#include "ir/type.h"

namespace thaw::ir {

// How a filter or pool moves over the spatial axes. Every vector has one entry per spatial axis.
struct Window {
  Shape strides;
  Shape dilations;
  bool same = false;  // Pad as TensorFlow's SAME does, ignoring the two vectors below.
  Shape pad_before;
  Shape pad_after;

  struct Extent {
    int64_t output;
    int64_t pad_before;
  };
  // The geometry of one spatial axis, for known sizes. Throws where TensorFlow would.
  Extent extent(int axis, int64_t input, int64_t kernel) const;

  bool operator==(const Window&) const = default;
};

class Variable;         // ir/state.h
class RandomGenerator;  // ir/state.h

// Sources

// () -> the graph's next argument.
struct Param {
  static constexpr Kind kKind = Kind::Param;
  Type type;
};
// () -> value.
struct Const {
  static constexpr Kind kKind = Kind::Const;
  Tensor value;
};
// (count) -> int64 [0, 1, ..., count - 1].
struct Iota {
  static constexpr Kind kKind = Kind::Iota;
};
// (x) -> int64[rank].
struct ShapeOf {
  static constexpr Kind kKind = Kind::ShapeOf;
};

// Pointwise. Operands have one dtype and broadcast as in NumPy.

// (x) -> the type of x.
struct Unary {
  static constexpr Kind kKind = Kind::Unary;
  UnaryFn fn;
  bool operator==(const Unary&) const = default;
};
// (a, b). Add joins strings.
struct Binary {
  static constexpr Kind kKind = Kind::Binary;
  BinaryFn fn;
  bool operator==(const Binary&) const = default;
};
// (a, b) -> bool.
struct Compare {
  static constexpr Kind kKind = Kind::Compare;
  CompareFn fn;
  bool operator==(const Compare&) const = default;
};
// (condition, if_true, if_false).
struct Select {
  static constexpr Kind kKind = Kind::Select;
};
// (x), converted as by thaw::convert.
struct Cast {
  static constexpr Kind kKind = Kind::Cast;
  DType dtype;
  bool operator==(const Cast&) const = default;
};
// (x). A narrower type adds a last axis and a wider one consumes it, which is also how complex numbers are
// taken apart and put together.
struct Bitcast {
  static constexpr Kind kKind = Kind::Bitcast;
  DType dtype;
  bool operator==(const Bitcast&) const = default;
};

// Movement

// (x, shape). One size may be -1.
struct Reshape {
  static constexpr Kind kKind = Kind::Reshape;
};
// (x). Axis i of the result is axis permutation[i] of x.
struct Transpose {
  static constexpr Kind kKind = Kind::Transpose;
  std::vector<int> permutation;
  bool operator==(const Transpose&) const = default;
};
// (x, shape).
struct Broadcast {
  static constexpr Kind kKind = Kind::Broadcast;
};
// (x, starts, sizes) -> shape `sizes`. Along an axis, element i is x[start + i * step]. Steps may be
// negative. Reading outside x is an error; the start of an empty slice is not looked at.
struct Slice {
  static constexpr Kind kKind = Kind::Slice;
  Shape steps;
  bool operator==(const Slice&) const = default;
};
// (x, update, starts) -> x with the slice of update's shape replaced.
struct UpdateSlice {
  static constexpr Kind kKind = Kind::UpdateSlice;
  Shape steps;
  bool operator==(const UpdateSlice&) const = default;
};
// (parts...).
struct Concat {
  static constexpr Kind kKind = Kind::Concat;
  int axis;
  bool operator==(const Concat&) const = default;
};
// (x, paddings[rank,2], scalar fill).
struct Pad {
  static constexpr Kind kKind = Kind::Pad;
  enum class Mode : uint8_t { Constant, Reflect, Symmetric };
  Mode mode = Mode::Constant;
  bool operator==(const Pad&) const = default;
};

// Indexing and reduction. Indices are int32 or int64, and one out of range is an error.

// (x, indices), as tf.gather.
struct Gather {
  static constexpr Kind kKind = Kind::Gather;
  int axis = 0;
  int batch_dims = 0;
  bool operator==(const Gather&) const = default;
};
// (x, indices[..., k]), as tf.gather_nd.
struct GatherNd {
  static constexpr Kind kKind = Kind::GatherNd;
};
// (x, indices[..., k], updates) -> x with each addressed slice combined with its update, in order.
struct Scatter {
  static constexpr Kind kKind = Kind::Scatter;
  std::optional<BinaryFn> combine;  // By default the update replaces the slice.
  bool skip_negative = false;       // Segment ops drop updates that have a negative index.
  bool operator==(const Scatter&) const = default;
};
// (x). Reducing nothing gives the function's identity: -infinity or the lowest integer for Max, NaN for Mean.
struct Reduce {
  static constexpr Kind kKind = Kind::Reduce;
  ReduceFn fn;
  std::vector<int> axes;  // Ascending.
  bool keep_dims = false;
  bool operator==(const Reduce&) const = default;
};
// (x) -> int64 position of the first largest or smallest element, without the axis.
struct ArgReduce {
  static constexpr Kind kKind = Kind::ArgReduce;
  bool largest;
  int axis;
  bool operator==(const ArgReduce&) const = default;
};
// (x).
struct Cumulative {
  static constexpr Kind kKind = Kind::Cumulative;
  ReduceFn fn;
  int axis;
  bool exclusive = false;
  bool reverse = false;
  bool operator==(const Cumulative&) const = default;
};
// (x, k) -> (values, int64 positions) of the first k of a stable sort of the last axis.
struct Sort {
  static constexpr Kind kKind = Kind::Sort;
  bool descending;
  bool operator==(const Sort&) const = default;
};
// (bool x) -> int64[?, rank] coordinates.
struct NonZero {
  static constexpr Kind kKind = Kind::NonZero;
};
// (x[n, ...]) -> (int64[?] first row of each distinct value, int64[n] each row's place among those).
struct Unique {
  static constexpr Kind kKind = Kind::Unique;
};

// Heavy

// (a[..., m, k], b[..., k, n]). Leading axes broadcast.
struct MatMul {
  static constexpr Kind kKind = Kind::MatMul;
  bool transpose_a = false;
  bool transpose_b = false;
  bool operator==(const MatMul&) const = default;
};
// (x[n, spatial..., c], filter[spatial..., c / groups, k]). Depthwise convolution has groups = c.
// Padding is zeros that take part in the sum.
struct Conv {
  static constexpr Kind kKind = Kind::Conv;
  Window window;
  int64_t groups = 1;
  bool operator==(const Conv&) const = default;
};
// (dy, filter, shape of x) -> the gradient of Conv with respect to x.
struct ConvTranspose {
  static constexpr Kind kKind = Kind::ConvTranspose;
  Conv forward;
  bool operator==(const ConvTranspose&) const = default;
};
// (x, dy, shape of the filter) -> the gradient of Conv with respect to its filter.
struct ConvFilterGrad {
  static constexpr Kind kKind = Kind::ConvFilterGrad;
  Conv forward;
  bool operator==(const ConvFilterGrad&) const = default;
};
// (x[n, spatial..., c]). `fn` is Max, Mean or Sum. Padding never wins and is not counted.
struct Pool {
  static constexpr Kind kKind = Kind::Pool;
  ReduceFn fn;
  Shape size;
  Window window;
  bool operator==(const Pool&) const = default;
};
// (x, dy) -> the gradient of Pool. The first largest element of a window takes all of Max's gradient.
struct PoolGrad {
  static constexpr Kind kKind = Kind::PoolGrad;
  Pool forward;
  bool operator==(const PoolGrad&) const = default;
};
// (x[n, h, w, c], filter[h, w, c]): grey-scale morphology, the window's largest x + filter.
struct Dilate {
  static constexpr Kind kKind = Kind::Dilate;
  Window window;
  bool operator==(const Dilate&) const = default;
};
// (x[n, h, w, c], size[2]) -> the dtype of x, which must be float32 for Linear.
struct Resample {
  static constexpr Kind kKind = Kind::Resample;
  enum class Method : uint8_t { Nearest, Linear };
  enum class Grid : uint8_t { Legacy, AlignCorners, HalfPixel };
  Method method;
  Grid grid;
  bool operator==(const Resample&) const = default;
};

// Structure. The operands below are followed by what each region captures; see Node::captures.

// (bool scalar). Regions: then, else.
struct If {
  static constexpr Kind kKind = Kind::If;
};
// (initial values...) -> final values. Regions: condition, body; both take the current values.
struct While {
  static constexpr Kind kKind = Kind::While;
};
// (operands...). Region: the definition, which a back end may use or replace by a kernel of its own.
struct Composite {
  static constexpr Kind kKind = Kind::Composite;
  CompositeFn fn;
};

// Effects. They happen in the order of the graph's nodes.

// () -> the current value.
struct ReadVar {
  static constexpr Kind kKind = Kind::ReadVar;
  std::shared_ptr<Variable> variable;
};
// (value) -> nothing.
struct WriteVar {
  static constexpr Kind kKind = Kind::WriteVar;
  std::shared_ptr<Variable> variable;
};
// (shape) -> samples: uniform in [0, 1), standard normal, normal within two deviations, or raw bits.
struct Random {
  static constexpr Kind kKind = Kind::Random;
  enum class Distribution : uint8_t { Uniform, Normal, TruncatedNormal, Bits };
  Distribution distribution;
  DType dtype;
  std::shared_ptr<RandomGenerator> generator;
};
// (bool condition, details...) -> nothing. Fails with the message and the details unless all of it is true.
struct Check {
  static constexpr Kind kKind = Kind::Check;
  std::string message;
};

// Lists are values: ListSet returns a new list, and reuses the old one's storage if nothing else holds it.
// An item that was never set reads as zeros, shaped by the list's type or else like an item that is set.

// (length) -> a list with no item set.
struct ListNew {
  static constexpr Kind kKind = Kind::ListNew;
  DType dtype;
  PartialShape item_shape;
};
// (x) -> the list of x's rows.
struct ListFrom {
  static constexpr Kind kKind = Kind::ListFrom;
};
// (list) -> int64.
struct ListLength {
  static constexpr Kind kKind = Kind::ListLength;
};
// (list, length) -> list.
struct ListResize {
  static constexpr Kind kKind = Kind::ListResize;
};
// (list, index[, item shape]) -> item. The optional shape is that of an unset item.
struct ListGet {
  static constexpr Kind kKind = Kind::ListGet;
};
// (list, index, item) -> list.
struct ListSet {
  static constexpr Kind kKind = Kind::ListSet;
  bool grow = false;  // Whether an index past the end extends the list.
};
// (list[, item shape]) -> the items along a new first axis.
struct ListStack {
  static constexpr Kind kKind = Kind::ListStack;
};
// (list) -> (the items joined along their first axis, int64 size of each along it).
struct ListConcat {
  static constexpr Kind kKind = Kind::ListConcat;
};

// Work that only the host does: strings, tables, decoding, linear algebra. The op carries its own definition.
struct Host {
  static constexpr Kind kKind = Kind::Host;
  enum class Effect : uint8_t {
    None,    // May be folded, moved or dropped.
    Reads,   // Depends on state: keeps its place, but may be dropped.
    Writes,  // Always runs.
  };
  struct Id {
    Id(HostFn known) : fn(known), name(name_of(known)) {}
    Id(std::string other) : name(std::move(other)) {}
    Id(const char* other) : name(other) {}

    HostFn fn = HostFn::Other;
    std::string name;  // For people only.
  };
  Id id;
  // Called again whenever operand types become better known. Throws if they are wrong.
  std::function<std::vector<Type>(std::span<const Type>)> infer;
  std::function<std::vector<Tensor>(std::span<const Tensor>)> run;
  Effect effect = Effect::None;
};

// Any one of the above. Immutable, and cheap to copy. Not a std::variant, whose fifty alternatives would be
// instantiated in every file that builds a graph.
class Op {
 public:
  template <class T>
    requires std::is_same_v<decltype(T::kKind), const Kind>
  Op(T attributes) : kind_(T::kKind), attributes_(share(std::move(attributes))) {}

  Kind kind() const { return kind_; }

  // Primitives with operands are equal if their attributes are. Another op equals only its copies.
  bool operator==(const Op& other) const;

  // Null if the op is of another kind.
  template <class T>
  const T* get_if() const {
    return kind_ == T::kKind ? static_cast<const T*>(attributes_.get()) : nullptr;
  }
  template <class T>
  const T& get() const {
    return *static_cast<const T*>(attributes_.get());
  }

 private:
  // Instantiated for every op in ops.cc.
  template <class T>
  static std::shared_ptr<const void> share(T attributes);

  Kind kind_;
  std::shared_ptr<const void> attributes_;
};

}  // namespace thaw::ir
