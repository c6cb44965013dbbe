// backends/cuda/libraries.h on the reference interpreter. This tests what the planner asks of the libraries,
// and not toolkit/, which passes that on.

#include "backends/cuda/libraries.h"

#include <cstring>

#include "cuda/emulator/emulator.h"
#include "ir/build.h"
#include "reference/interpreter.h"

namespace thaw::cuda {
namespace {

using Reader = FunctionRef<ir::Value(int word, const Shape&)>;

LibraryCall interpreted(DType dtype, const std::function<ir::Value(Reader)>& compute) {
  constexpr size_t kWorkspace = 1000;
  const auto enqueue = [=](const Stream&, std::span<const uint64_t> given) {
    perform([=, words = std::vector(given.begin(), given.end())] {
      const auto at = [&](int word) { return reinterpret_cast<void*>(words.at(word)); };
      const auto read = [&](int word, const Shape& shape) {
        return ir::constant(Tensor(dtype, shape, {at(word), [](void*) {}}));
      };
      std::memset(at(3), 0xff, kWorkspace);
      const Tensor result = reference::run(
          *ir::trace({}, {}, [&](const ir::Values&) { return ir::Values{compute(read)}; }), {})[0];
      std::memcpy(at(2), result.bytes(), result.byte_size());
    });
  };
  return {enqueue, kWorkspace};
}

ir::Value convolve(const DnnConvolution& c, Reader read) {
  const Geometry& g = c.geometry;
  Shape x{g.batch}, y{g.batch}, stored{g.filters};
  ir::Conv conv{.groups = g.groups};
  for (const auto& [input, output, size, stride, dilation, pad] : g.axes) {
    x.push_back(input);
    y.push_back(output);
    stored.push_back(size);
    conv.window.strides.push_back(stride);
    conv.window.dilations.push_back(dilation);
    conv.window.pad_before.push_back(pad);
    conv.window.pad_after.push_back(
        std::max<int64_t>((output - 1) * stride + (size - 1) * dilation + 1 - input - pad, 0));
  }
  x.push_back(g.channels);
  y.push_back(g.filters);
  stored.push_back(g.channels / g.groups);
  if (c.kind == ir::Kind::ConvFilterGrad) {
    std::ranges::rotate(stored, stored.begin() + 1);
    return ir::move_axis(ir::apply(ir::ConvFilterGrad{conv}, {read(0, x), read(1, y), ir::indices(stored)}),
                         -1, 0);
  }
  const ir::Value filter = ir::move_axis(read(1, stored), 0, -1);
  if (c.kind == ir::Kind::ConvTranspose)
    return ir::apply(ir::ConvTranspose{conv}, {read(0, y), filter, ir::indices(x)});
  ir::Value result = ir::apply(conv, {read(0, x), filter});
  if (c.has_bias) result = result + read(4, {g.filters});
  if (c.has_residual) result = result + read(5, y);
  return c.has_relu ? ir::maximum(result, 0) : result;
}

}  // namespace

std::optional<LibraryCall> plan_blas(const Gpu&, const BlasProduct& p, int choice) {
  if (choice > 0) return {};
  return interpreted(p.dtype, [p](Reader read) {
    const auto matrices = [&](int word, int64_t batch_stride, int64_t rows, int64_t columns,
                              bool is_transposed) {
      if (is_transposed) std::swap(rows, columns);
      return read(word, {batch_stride == 0 ? 1 : p.batches, rows, columns});
    };
    return ir::matmul(matrices(0, p.batch_stride_a, p.rows, p.depth, p.transpose_a),
                      matrices(1, p.batch_stride_b, p.depth, p.columns, p.transpose_b),
                      {p.transpose_a, p.transpose_b});
  });
}

std::optional<LibraryCall> plan_dnn(const Gpu&, const DnnConvolution& convolution, int choice) {
  if (choice > 0) return {};
  return interpreted(convolution.dtype, [convolution](Reader read) { return convolve(convolution, read); });
}

}  // namespace thaw::cuda
