// Products, convolutions, pools and resizing, as plain loops.

#include <cfloat>
#include <cmath>

#include "base/complex.h"
#include "base/convert.h"
#include "base/parallel.h"
#include "base/stop.h"
#include "reference/kernels.h"
#include "reference/resample.h"

namespace thaw::reference {
namespace {

using ir::Kind;
using ir::ReduceFn;

// Products of T are summed as Total: floats accurately, and integers modulo 2^64.
template <class T>
using Total = std::conditional_t<std::is_same_v<T, float>, double, T>;

template <class Visitor>
Tensor with_product_type(DType dtype, Visitor visit) {
  if (is_integer(dtype)) return convert(visit(uint64_t{}), dtype);
  return convert(dtype == DType::F64 ? visit(double{}) : visit(float{}), dtype);
}

template <class T>
void add_scaled(Total<T>* totals, Total<T> factor, const T* row, int64_t count) {
  for (int64_t i = 0; i < count; ++i) totals[i] += factor * row[i];
}

template <class T>
Tensor multiply(const Tensor& left, const Tensor& right, const ir::MatMul& op, const Shape& shape) {
  const auto upright = [](const Tensor& x, bool is_transposed) {
    std::vector<int> order;
    for (int axis = 0; axis < x.rank(); ++axis) order.push_back(axis);
    std::swap(order.end()[-1], order.end()[-2]);
    return convert(is_transposed ? transpose(x, order) : x, dtype_of<T>);
  };
  const Tensor a = upright(left, op.transpose_a), b = upright(right, op.transpose_b);
  const int64_t rows = a.dim(-2), depth = a.dim(-1), columns = b.dim(-1);
  // Which of an operand's matrices each matrix of the result takes.
  const auto choices = [&](const Tensor& x) {
    Tensor numbers(DType::I64, {x.shape().begin(), x.shape().end() - 2});
    for (int64_t number = 0; int64_t& element : numbers.values<int64_t>()) element = number++;
    return to_integers(broadcast(numbers, {shape.begin(), shape.end() - 2}));
  };
  const Shape of_a = choices(a), of_b = choices(b);

  Tensor result = Tensor::zeros(dtype_of<Total<T>>, shape);
  auto* out = result.data<Total<T>>();
  for (size_t batch = 0; batch < of_a.size(); ++batch) {
    const T* row = a.data<T>() + of_a[batch] * rows * depth;
    const T* matrix = b.data<T>() + of_b[batch] * depth * columns;
    for (int64_t i = 0; i < rows; ++i, row += depth, out += columns) {
      poll_stop();
      for (int64_t k = 0; k < depth; ++k) add_scaled<T>(out, row[k], matrix + k * columns, columns);
    }
  }
  return result;
}

// A place in a window, and the input pixel under it. Pixels are numbered through the batch.
struct Tap {
  int64_t position;
  int64_t pixel;
};
using Taps = std::vector<Tap>;

enum class Order : uint8_t { Ascending, Any };

// Calls visit(output pixel, taps) with the taps that are not padding, in order. In any order of the pixels,
// several threads may call it.
void for_each_window(const Shape& input, const Shape& kernel, const ir::Window& window, Order order,
                     FunctionRef<void(int64_t, const Taps&)> visit) {
  const int axes = static_cast<int>(input.size()) - 2;
  Shape outputs{input[0]}, pads;
  for (int axis = 0; axis < axes; ++axis) {
    const auto [output, pad] = window.extent(axis, input[axis + 1], kernel[axis]);
    outputs.push_back(output);
    pads.push_back(pad);
  }
  const Shape strides = strides_of(outputs);
  const auto visit_range = [&](int64_t pixel, int64_t end) {
    for (Taps taps, coarser; pixel < end; ++pixel) {
      poll_stop();
      taps.assign(1, {0, pixel / strides[0]});
      for (int axis = 0; axis < axes; ++axis) {
        const int64_t size = input[axis + 1], dilation = window.dilations[axis];
        const int64_t origin =
            pixel / strides[axis + 1] % outputs[axis + 1] * window.strides[axis] - pads[axis];
        const int64_t first = origin < 0 ? ceil_div(-origin, dilation) : 0;
        std::swap(taps, coarser);
        taps.clear();
        for (const Tap& tap : coarser) {
          for (int64_t k = first; k < kernel[axis] && origin + k * dilation < size; ++k) {
            // Only filters read the position, and theirs fits. A pool's window may be of any size.
            const auto position =
                static_cast<int64_t>(static_cast<uint64_t>(tap.position) * kernel[axis] + k);
            taps.push_back({position, tap.pixel * size + origin + k * dilation});
          }
        }
      }
      visit(pixel, taps);
    }
  };
  if (order == Order::Ascending) return visit_range(0, element_count(outputs));
  for_each_range(element_count(outputs), 100 + 8.0 * input.back(), visit_range);
}

// Conv or one of its gradients. All three sum the products x * filter * dy over the same taps; they differ in
// which of the three is the result.
template <class T>
Tensor convolve(Kind kind, const ir::Conv& op, std::span<const Tensor> in, const Shape& shape) {
  const Tensor first = convert(in[0], dtype_of<T>), second = convert(in[1], dtype_of<T>);
  const Shape& input = kind == Kind::ConvTranspose ? shape : first.shape();
  const Shape& filter = kind == Kind::ConvFilterGrad ? shape : second.shape();
  const int64_t channels = input.back(), outputs = filter.back();
  const int64_t group_in = channels / op.groups, group_out = outputs / op.groups,
                tap_size = group_in * outputs;
  Tensor result = Tensor::zeros(dtype_of<Total<T>>, shape);
  if (tap_size == 0) return result;

  const T *a = first.data<T>(), *b = second.data<T>();
  auto* out = result.data<Total<T>>();
  const std::vector<T> padding(channels);
  const Order order = kind == Kind::Conv ? Order::Any : Order::Ascending;
  for_each_window(input, filter, op.window, order, [&](int64_t target, const Taps& taps) {
    Shape pixels(element_count(filter) / tap_size, -1);
    for (const Tap& tap : taps) pixels[tap.position] = tap.pixel;
    for (int64_t tap = 0; tap < pixels.size(); ++tap) {
      const int64_t pixel = pixels[tap];
      if (pixel < 0 && kind == Kind::ConvTranspose) continue;
      const T* x = pixel < 0 || kind == Kind::ConvTranspose ? padding.data() : a + pixel * channels;
      if (kind == Kind::Conv && op.groups == channels && op.groups == outputs) {
        for (int64_t c = 0; c < channels; ++c)
          out[target * outputs + c] += Total<T>(x[c]) * b[tap * outputs + c];
        continue;
      }
      for (int64_t c = 0; c < channels; ++c) {
        const int64_t group = c / group_in * group_out, y = target * outputs + group;
        const int64_t weights = tap * tap_size + c % group_in * outputs + group;
        if (kind == Kind::Conv) add_scaled<T>(out + y, x[c], b + weights, group_out);
        if (kind == Kind::ConvFilterGrad) add_scaled<T>(out + weights, x[c], b + y, group_out);
        for (int64_t k = 0; kind == Kind::ConvTranspose && k < group_out; ++k) {
          out[pixel * channels + c] += Total<T>(a[y + k]) * b[weights + k];
        }
      }
    }
  });
  return result;
}

// Maxima start from the lowest finite number, as TensorFlow's do.
double lowest(DType dtype) {
  if (is_signed_integer(dtype)) return -std::ldexp(1.0, static_cast<int>(8 * size_of(dtype) - 1));
  return dtype == DType::F64 ? -DBL_MAX : dtype == DType::F16 ? -65504 : is_float(dtype) ? -FLT_MAX : 0;
}

// Runs a window op in a type that holds every value of `dtype`.
template <class Visitor>
Tensor with_exact_type(DType dtype, Visitor visit) {
  if (dtype == DType::I64 || dtype == DType::U64) {
    return dtype == DType::I64 ? visit(int64_t{}) : visit(uint64_t{});
  }
  return convert(visit(double{}), dtype);
}

template <class T>
T add(T a, T b) {
  if constexpr (std::is_integral_v<T>)
    return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  return a + b;
}

template <class T>
Tensor pool(const Tensor& input, const ir::Pool& op, const Shape& shape) {
  const Tensor x = convert(input, dtype_of<T>);
  const int64_t channels = x.dim(-1);
  const bool is_max = op.fn == ReduceFn::Max;
  Tensor result(x.dtype(), shape);
  for_each_window(x.shape(), op.size, op.window, Order::Any, [&](int64_t target, const Taps& taps) {
    T* out = result.data<T>() + target * channels;
    std::fill_n(out, channels, is_max ? static_cast<T>(lowest(input.dtype())) : 0);
    for (const Tap& tap : taps) {
      const T* in = x.data<T>() + tap.pixel * channels;
      for (int64_t c = 0; c < channels; ++c) {
        out[c] = !is_max ? add(out[c], in[c]) : in[c] > out[c] || std::isnan(in[c]) ? in[c] : out[c];
      }
    }
    if (op.fn != ReduceFn::Mean || (taps.empty() && std::is_integral_v<T>)) return;
    for (int64_t c = 0; c < channels; ++c) out[c] /= static_cast<T>(taps.size());
  });
  return result;
}

template <class T>
Tensor pool_gradient(const Tensor& input, const Tensor& gradient, const ir::Pool& op) {
  const Tensor x = convert(input, dtype_of<T>), dy = convert(gradient, dtype_of<T>);
  const int64_t channels = x.dim(-1);
  Tensor result = Tensor::zeros(x.dtype(), x.shape());
  for_each_window(x.shape(), op.size, op.window, Order::Ascending, [&](int64_t source, const Taps& taps) {
    for (int64_t c = 0; c < channels && !taps.empty(); ++c) {
      const T* in = x.data<T>() + c;
      T* out = result.data<T>() + c;
      T share = dy.data<T>()[source * channels + c];
      if (op.fn == ReduceFn::Mean) share /= static_cast<T>(taps.size());
      std::span<const Tap> receivers = taps;
      if (op.fn == ReduceFn::Max) {
        receivers = {&*std::ranges::max_element(taps, {}, [&](Tap tap) { return in[tap.pixel * channels]; }),
                     1};
      }
      for (const Tap& tap : receivers) out[tap.pixel * channels] = add(out[tap.pixel * channels], share);
    }
  });
  return result;
}

template <class T>
Tensor dilate(const Tensor& input, const Tensor& weights, const ir::Window& window, const Shape& shape) {
  const Tensor x = convert(input, dtype_of<T>), filter = convert(weights, dtype_of<T>);
  const int64_t channels = x.dim(-1);
  Tensor result(x.dtype(), shape);
  for_each_window(x.shape(), filter.shape(), window, Order::Any, [&](int64_t target, const Taps& taps) {
    T* out = result.data<T>() + target * channels;
    std::fill_n(out, channels, static_cast<T>(lowest(input.dtype())));
    for (const Tap& tap : taps) {
      const T *in = x.data<T>() + tap.pixel * channels, *lift = filter.data<T>() + tap.position * channels;
      for (int64_t c = 0; c < channels; ++c) out[c] = std::max(out[c], add(in[c], lift[c]));
    }
  });
  return result;
}

Tensor resample(const Tensor& x, const ir::Resample& op, const Shape& shape) {
  Tensor result(x.dtype(), shape);
  const std::vector<ResampleTap> rows = resample_taps(op, x.dim(1), shape[1]),
                                 columns = resample_taps(op, x.dim(2), shape[2]);
  const int64_t channels = shape[3];
  int64_t target = 0;
  for (int64_t image = 0; image < shape[0]; ++image) {
    const auto at = [&](int64_t y, int64_t column) {
      return ((image * x.dim(1) + y) * x.dim(2) + column) * channels;
    };
    for (const ResampleTap& row : rows) {
      for (const ResampleTap& column : columns) {
        if (op.method == ir::Resample::Method::Nearest) {
          copy_run(channels, x, at(row.low, column.low), result, target);
        } else {
          const auto mix = [](float a, float b, float weight) { return a + (b - a) * weight; };
          const float *top = x.data<float>() + at(row.low, 0), *bottom = x.data<float>() + at(row.high, 0);
          float* out = result.data<float>() + target;
          for (int64_t c = 0, left = column.low * channels, right = column.high * channels; c < channels;
               ++c) {
            out[c] = mix(mix(top[left + c], top[right + c], column.weight),
                         mix(bottom[left + c], bottom[right + c], column.weight), row.weight);
          }
        }
        target += channels;
      }
    }
  }
  return result;
}

}  // namespace

Tensor run_heavy(const ir::Op& op, std::span<const Tensor> in, const Shape& shape) {
  const DType dtype = in[0].dtype();
  const auto run_conv = [&](const ir::Conv& conv) {
    return with_product_type(dtype, [&]<class T>(T) { return convolve<T>(op.kind(), conv, in, shape); });
  };
  switch (op.kind()) {
    case Kind::MatMul: {
      const auto run = [&]<class T>(T) { return multiply<T>(in[0], in[1], op.get<ir::MatMul>(), shape); };
      return is_complex(dtype) ? convert(run(std::complex<double>()), dtype) : with_product_type(dtype, run);
    }
    case Kind::Conv: return run_conv(op.get<ir::Conv>());
    case Kind::ConvTranspose: return run_conv(op.get<ir::ConvTranspose>().forward);
    case Kind::ConvFilterGrad: return run_conv(op.get<ir::ConvFilterGrad>().forward);
    case Kind::Resample: return resample(in[0], op.get<ir::Resample>(), shape);
    default:
      return with_exact_type(dtype, [&]<class T>(T) {
        if (const auto* forward = op.get_if<ir::Pool>()) return pool<T>(in[0], *forward, shape);
        if (const auto* backward = op.get_if<ir::PoolGrad>())
          return pool_gradient<T>(in[0], in[1], backward->forward);
        return dilate<T>(in[0], in[1], op.get<ir::Dilate>().window, shape);
      });
  }
}

}  // namespace thaw::reference
