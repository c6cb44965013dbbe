// The result types of products, convolutions, pools and resizing.

#include "base/error.h"
#include "ir/operands.h"

namespace thaw::ir {
namespace {

Type infer_matmul(const Type& a, const Type& b, const MatMul& op) {
  expect_dtype(is_number(a.dtype), "matmul", a);
  if (a.rank() < 2 || b.rank() < 2 ||
      differ(a.shape.end()[op.transpose_a ? -2 : -1], b.shape.end()[op.transpose_b ? -1 : -2])) {
    fail("cannot multiply the matrices {}{} and {}{}", thaw::to_string(a.shape),
         op.transpose_a ? " transposed" : "", thaw::to_string(b.shape), op.transpose_b ? " transposed" : "");
  }
  Shape shape = broadcast_shapes({a.shape.begin(), a.shape.end() - 2}, {b.shape.begin(), b.shape.end() - 2});
  shape.push_back(a.shape.end()[op.transpose_a ? -1 : -2]);
  shape.push_back(b.shape.end()[op.transpose_b ? -2 : -1]);
  return {a.dtype, shape};
}

// x with the spatial sizes that the window gives. `kernel` begins with the window's sizes.
Type slide(const Type& x, const Shape& kernel, const Window& window) {
  const size_t axes = window.strides.size();
  expect_rank(x, static_cast<int>(axes) + 2, "the input");
  if (kernel.size() < axes || window.dilations.size() != axes ||
      (!window.same && (window.pad_before.size() != axes || window.pad_after.size() != axes))) {
    fail("a window needs a size, a stride, a dilation and padding for each spatial axis");
  }
  Type result = x;
  for (int axis = 0; axis < axes; ++axis) {
    int64_t& size = result.shape[axis + 1];
    if (size == kUnknown || kernel[axis] == kUnknown) {
      window.extent(axis, 1, 1);  // Still checks the attributes.
      size = kUnknown;
    } else {
      size = window.extent(axis, size, kernel[axis]).output;
    }
  }
  return result;
}

Type infer_conv(const Type& x, const Type& filter, const Conv& op) {
  expect_dtype(is_real(x.dtype), "convolution", x);
  expect_rank(filter, static_cast<int>(op.window.strides.size()) + 2, "the filter");
  Type result = slide(x, filter.shape, op.window);
  const int64_t inputs = filter.shape.end()[-2], outputs = filter.shape.back();
  if (op.groups < 1 || (outputs != kUnknown && outputs % op.groups != 0)) {
    fail("a filter's {} output channels cannot be split into {} groups", outputs, op.groups);
  }
  if (const int64_t channels = element_count(Shape{inputs, op.groups}); differ(x.shape.back(), channels)) {
    fail("the input has {} channels, but the filter takes {}", x.shape.back(), channels);
  }
  result.shape.back() = outputs;
  return result;
}

Type infer_pool(const Type& x, const Pool& op) {
  expect_dtype(is_real(x.dtype), "pooling", x);
  if (op.fn == ReduceFn::Prod || op.fn == ReduceFn::Min) fail("there is no {} pooling", name_of(op.fn));
  if (op.size.size() != op.window.strides.size() || !is_static(op.size)) {
    fail("a pooling window cannot have the size {}", thaw::to_string(op.size));
  }
  return slide(x, op.size, op.window);
}

void expect_gradient_of(Type forward, const Type& gradient) {
  if (!refine(forward.shape, gradient.shape)) {
    fail("the forward op gives {}, but its gradient is {}", to_string(forward), to_string(gradient));
  }
}

Type infer_dilate(const Type& x, const Type& filter, const Window& window) {
  expect_dtype(is_real(x.dtype), "dilation", x);
  expect_rank(x, 4, "the input");
  expect_rank(filter, 3, "the filter");
  if (differ(x.shape[3], filter.shape[2])) {
    fail("the input has {} channels, but the filter takes {}", x.shape[3], filter.shape[2]);
  }
  return slide(x, filter.shape, window);
}

Type infer_resample(const Type& x, const Shape& size, const Resample& op) {
  expect_rank(x, 4, "an image batch");
  expect_dtype(op.method == Resample::Method::Nearest || x.dtype == DType::F32, "linear resampling", x);
  if (x.shape[1] == 0 || x.shape[2] == 0 || size[0] == 0 || size[1] == 0) {
    fail("cannot resize {} to {}: sizes must be positive", to_string(x), thaw::to_string(size));
  }
  return {x.dtype, {x.shape[0], size[0], size[1], x.shape[3]}};
}

}  // namespace

Type infer_heavy(const Op& op, const Operands& in) {
  if (op.kind() == Kind::Pool) return infer_pool(in[0], op.get<Pool>());
  if (op.kind() == Kind::Resample) return infer_resample(in[0], in.shape(1, 2), op.get<Resample>());
  in.expect_same_dtype(0, 1);
  switch (op.kind()) {
    case Kind::MatMul: return infer_matmul(in[0], in[1], op.get<MatMul>());
    case Kind::Conv: return infer_conv(in[0], in[1], op.get<Conv>());
    case Kind::ConvTranspose: {
      const Type x{in[0].dtype, in.shape(2, in[0].rank())};
      expect_gradient_of(infer_conv(x, in[1], op.get<ConvTranspose>().forward), in[0]);
      return x;
    }
    case Kind::ConvFilterGrad: {
      const Type filter{in[0].dtype, in.shape(2, in[0].rank())};
      expect_gradient_of(infer_conv(in[0], filter, op.get<ConvFilterGrad>().forward), in[1]);
      return filter;
    }
    case Kind::PoolGrad:
      expect_gradient_of(infer_pool(in[0], op.get<PoolGrad>().forward), in[1]);
      return in[0];
    default: return infer_dilate(in[0], in[1], op.get<Dilate>().window);
  }
}

}  // namespace thaw::ir
