#pragma once

// The SIMD kernels. Each is written once, compiled for every instruction set, and reached through the table
// of the best set that the processor has. A kernel computes the block that it is given, on the calling
// thread. Strides count floats.

#include <cstddef>
#include <cstdint>
#include <limits>

#include "ir/ops.h"
#include "runtime/winograd_rule.h"

namespace thaw::cpu {

inline constexpr int64_t kFloat = sizeof(float);
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// What happens to a sum on its way to memory: out = clamp(scale * sum + bias + residual), and then the gate.
// NaN passes the clamp. The residual may be the output itself.
struct Store {
  float* out;
  int64_t out_stride;
  const float* scale = nullptr;  // Not folded into the weights, which a tiny or huge one would spoil.
  const float* bias = nullptr;
  const float* residual = nullptr;
  int64_t residual_stride = 0;
  float low = -kInfinity;
  float high = kInfinity;
  const float* gate = nullptr;  // Where it is not above zero, the output is zero: the gradient of a ReLU.
  int64_t gate_stride = 0;
  bool in_cache = false;  // Whether the output is scratch, which there is no need to prefetch.

  Store from_channel(int64_t channel) const {
    Store shifted = *this;
    shifted.out += channel;
    if (scale) shifted.scale += channel;
    if (bias) shifted.bias += channel;
    if (residual) shifted.residual += channel;
    if (gate) shifted.gate += channel;
    return shifted;
  }
  Store from_row(int64_t row) const {
    Store shifted = *this;
    shifted.out += row * out_stride;
    if (residual) shifted.residual += row * residual_stride;
    if (gate) shifted.gate += row * gate_stride;
    return shifted;
  }
  // For a sum that is made in several passes: all but the first add to the output, and only the last
  // finishes.
  Store adding_to_output() const {
    return {out, out_stride, scale, bias, out, out_stride, low, high, gate, gate_stride, true};
  }
  Store unfinished() const {
    return {out,        out_stride, scale,   nullptr, residual, residual_stride,
            -kInfinity, kInfinity,  nullptr, 0,       in_cache};
  }
};

// Memory that the caller will want next. A product fetches it, evenly, while it computes.
struct Lookahead {
  const void* data = nullptr;
  int64_t bytes = 0;

  Lookahead part(int64_t index, int64_t count) const {
    return {static_cast<const std::byte*>(data) + bytes / count * index, bytes / count};
  }
};

// What a product's operands are. Narrow ones come several to a word of 32 bits, in the order of the depth,
// and the kernels take each word for one float. So only the innermost instruction differs.
enum class Arithmetic : uint8_t { Float32, BFloat16, Int8, Int16 };

constexpr const char* name_of(Arithmetic arithmetic) {
  constexpr const char* kNames[] = {"fp32", "bf16", "int8", "int16"};
  return kNames[static_cast<int>(arithmetic)];
}
constexpr int64_t numbers_per_word(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::Float32 ? 1 : arithmetic == Arithmetic::Int8 ? 4 : 2;
}
constexpr bool has_integer_sums(Arithmetic arithmetic) {
  return ir::is_one_of(arithmetic, Arithmetic::Int8, Arithmetic::Int16);
}

// Whether the current instruction set has such products, which then beat float32's. Int16 works without them.
bool has_products_in(Arithmetic arithmetic);

// In int8, the right operand is signed. The left is unsigned for x86's dot product, and signed for Arm's.
#if defined(__aarch64__)
using LeftByte = int8_t;
#else
using LeftByte = uint8_t;
#endif
inline constexpr int kLeastLeftByte = std::is_signed_v<LeftByte> ? -128 : 0;

// How stored int8 or uint8 numbers are read: byte ^ flip is unsigned, and `zero` is the zero point of that.
struct ByteGrid {
  static ByteGrid of(DType dtype, int64_t zero_point) {
    const int32_t flip = dtype == DType::I8 ? 0x80 : 0;
    return {flip, static_cast<int32_t>(zero_point) + flip};
  }

  int32_t centred(uint8_t byte) const { return (byte ^ flip) - zero; }
  bool fits_int8() const { return zero == 128; }  // Once centred.
  uint8_t stored_zero() const { return static_cast<uint8_t>(zero ^ flip); }

  int32_t flip = 0;
  int32_t zero = 0;
};

// In integers, a left element is low + step * its number, and a right one its column's scale * its number.
struct RowScale {
  float step, low;
};
template <class Float>
struct ColumnScales {
  ColumnScales from(int64_t column) const {
    return scales ? ColumnScales{scales + column, sums + column} : *this;
  }

  Float* scales = nullptr;
  Float* sums = nullptr;  // Of the numbers.
};

// A[rows, runs * depth] times one packed panel of B. Each row of A is `runs` stretches of `depth` floats.
struct Product {
  const float* a = nullptr;  // One run, with rows `a_stride` apart...
  int64_t a_stride = 0;
  const float* const* a_table = nullptr;  // ...or, at a_table[run * a_stride + row] + a_offset, any number.
  int64_t a_offset = 0;
  int64_t runs = 1;
  int64_t depth = 0;
  const float* panel = nullptr;  // [runs * depth, columns rounded up to whole vectors], aligned.
  int64_t rows = 0;
  int64_t columns = 0;
  Store store;
  Lookahead next_b;
  Lookahead next_a;
  // For integers. Without these, the int32 sums are stored.
  const RowScale* row_scales = nullptr;
  ColumnScales<const float> column_scales = {};
};

inline constexpr int64_t kMaxPanelWidth = 64;
inline constexpr int kRowsAhead = 4;

struct GemmKernels {
  int64_t lanes;
  int64_t max_panel_width;
  void (*multiply)(const Product& product);
  // sums += factors[i] * rows[i], for each i below `count`. `rows` has kRowsAhead more entries, to prefetch.
  void (*add_scaled_rows)(const float* const* rows, const float* factors, int64_t count, int64_t columns,
                          float* sums);
};

// The same in float64 or integers, for a panel that is WideGemmKernel::width wide. Strides count elements.
struct WideProduct {
  const void* a;
  int64_t a_row_stride, a_column_stride;
  const void* panel;
  int64_t rows, depth, columns;
  void* out;
  int64_t out_stride;
};

struct WideGemmKernel {
  int64_t width;
  void (*multiply)(const WideProduct& product);
};

// Winograd's F(outputs, taps) along one axis. F(1,1) leaves the axis alone.
struct WinogradAxis {
  int outputs;
  int taps;

  constexpr int points() const { return outputs + taps - 1; }
  bool operator==(const WinogradAxis&) const = default;
};

// The part of a tile's input that lies inside the image. The rest is zeros.
struct WinogradTile {
  const float* origin;  // Of the pixel (first_row, first_column).
  int64_t row_stride;
  int64_t pixel_stride;
  int first_row, end_row;
  int first_column, end_column;

  // Null in the padding.
  const float* at(int y, int x) const {
    if (y < first_row || y >= end_row || x < first_column || x >= end_column) return nullptr;
    return origin + (y - first_row) * row_stride + (x - first_column) * pixel_stride;
  }
};

// The part of a tile's output that lies inside the image. Steps count pixels.
struct WinogradPatch {
  int rows, columns;
  int64_t row_step, column_step;
};

// One nested transform. In the transformed domain, a value's points are `point_stride` apart.
struct WinogradKernels {
  WinogradAxis vertical;
  WinogradAxis horizontal;
  // From the taps of up to one panel of filters, `tap_stride` apart.
  void (*transform_filter)(const float* taps, int64_t tap_stride, int64_t count, float* out,
                           int64_t point_stride);
  void (*transform_input)(const WinogradTile& tile, int64_t channels, float* out, int64_t point_stride);
  // The same, and which of the tile's `outputs` must not come from the transforms.
  winograd::Verdict (*transform_and_judge)(const WinogradTile& tile, int64_t channels, float* out,
                                           int64_t point_stride, const float* gains, WinogradPatch outputs);
  void (*transform_output)(const float* sums, int64_t point_stride, int64_t channels, const Store& store,
                           WinogradPatch patch);

  // The adjoints of the output's and the filter's transforms, for the gradient of the filter.
  void (*transform_gradient)(const WinogradTile& tile, int64_t channels, float* out, int64_t point_stride);
  void (*gather_filter)(const float* points, int64_t point_stride, int64_t count, float* taps,
                        int64_t tap_stride);
};

// A run of output pixels of one row, each computed from a window of the same channel.
struct WindowRow {
  const void* input;   // Column 0 of the first window row that lies inside the image.
  int64_t row_stride;  // From one window row to the next.
  int64_t pixel_stride;
  int64_t width;  // Of the image.
  int64_t rows;   // Of the window that lie inside the image.
  int64_t columns;
  int64_t first_column;  // Of the first pixel's window. Columns outside the image are skipped.
  int64_t step;
  int64_t dilation;
  const float* weights;  // [rows, columns] vectors, `weight_stride` apart. Null for a pool.
  int64_t weight_stride;
  int64_t cells_with_zeros;  // The window's size, for a pool whose padding is zeros that count. Otherwise 0.
  int64_t pixels;
  int64_t channels;
  Store store;
  ByteGrid grid = {};  // For an input of bytes, which are centred as they are read.
};

enum class WindowFn : uint8_t { Dot, Max, Sum, Mean, MaxPlus };
using WindowKernel = void (*)(const WindowRow& row);

// One row of a few output planes, from input planes. Whole vectors are read and written.
// out[k][i] = the sum of weights[t][k] * input[offsets[t] + i].
struct PlanarRow {
  const float* input;
  const int64_t* offsets;
  const float* weights;
  int64_t taps;
  int64_t width;
  float* out;
  int64_t out_stride;
};

inline constexpr int64_t kMaxPlanarChannels = 4;
using PlanarKernel = void (*)(const PlanarRow& row);

// out[i] = fn(a[i], b[i], c[i]), for as many operands as the function has. `out` may be one of them.
using MapKernel = void (*)(const void* a, const void* b, const void* c, void* out, int64_t count);

GemmKernels gemm_kernels(Arithmetic arithmetic = Arithmetic::Float32);
WideGemmKernel wide_gemm_kernel(DType dtype);
PlanarKernel planar_kernel(int64_t channels);
std::span<const WinogradKernels> winograd_kernels();
WindowKernel window_kernel(WindowFn fn, int64_t columns, int64_t step, int64_t dilation, bool reads_bytes);

float dot_product(const float* a, const float* b, int64_t count);

// Of x[rows, columns], as runtime/winograd_rule.h defines it.
float energy_of(const float* x, int64_t rows, int64_t stride, int64_t columns);

}  // namespace thaw::cpu
