#include "backends/cpu/layers/scattered_convolution.h"

#include "backends/cpu/layers/panels.h"

namespace thaw::cpu {

const float* ScatteredConvolution::sum(std::span<const Pixel> pixels, int64_t first, int64_t count,
                                       float* scratch) const {
  const Geometry& g = geometry;
  const GemmKernels gemm = gemm_kernels();
  float* const sums = scratch;
  float* const panel = sums + kMostPixels * kMaxPanelWidth;
  const float* sources[kMostPixels];
  Product product{.a_table = sources,
                  .panel = panel,
                  .rows = std::ssize(pixels),
                  .columns = count,
                  .store = {.out = sums, .out_stride = kMaxPanelWidth, .in_cache = true}};
  for (int64_t tap = 0; tap < volume(g.kernel); ++tap) {
    const int64_t kz = tap / g.kernel[2] / g.kernel[1], ky = tap / g.kernel[2] % g.kernel[1],
                  kx = tap % g.kernel[2];
    for (size_t i = 0; i < pixels.size(); ++i) {
      const int64_t plane = plane_under(g, pixels[i].plane, kz);
      const float* source =
          plane < 0 ? nullptr : pixel_under(g, input, plane, pixels[i].y, pixels[i].x, ky, kx);
      sources[i] = source ? source : zeros;
    }
    for (int64_t c = 0; c < g.input_channels; c += kDepth) {
      product.a_offset = c;
      product.depth = std::min(kDepth, g.input_channels - c);
      const MatrixView weights{filter, g.output_channels, 1};
      pack_rows(weights.from(tap * g.input_channels + c, first), product.depth, count,
                round_up(count, gemm.lanes), panel);
      gemm.multiply(product);
      product.store = product.store.adding_to_output();
    }
  }
  return sums;
}

}  // namespace thaw::cpu
