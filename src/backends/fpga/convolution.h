#pragma once

// A Conv node as jobs of the one convolution that the boards know.

#include "backends/fpga/board.h"
#include "ir/graph.h"

namespace thaw::fpga {

// Why the boards cannot compute a static Conv node, or else nothing.
std::string convolution_objection(const ir::Node& node);

// A job pairs one input channel with one output channel, for one sheet. The images are cut into patches
// that fit a sheet, and small ones share it.
class Convolution {
 public:
  Convolution(const ir::Node& node, Tensor images, Tensor filter);

  int64_t job_count() const { return sheets_ * pairs_; }

  // Delivering its reply adds to the result.
  Job job(int64_t index);

  // Once every job has been delivered.
  Tensor take_result() { return std::move(result_); }

 private:
  struct Axis {
    Axis(const ir::Window& window, int axis, int64_t input, int64_t kernel);

    int64_t input, kernel, dilation, output, pad_before;
    int64_t patch_outputs, patch_pixels;
    int64_t patches, slots;  // To an image, and to a sheet.
  };
  struct Patch {
    int64_t image, y, x;  // Of its first output.
    int64_t rows, columns;
    int64_t sheet_y, sheet_x;
  };
  struct Pair {
    int64_t in, out;  // Channels.
  };

  std::vector<Patch> patches_on(int64_t sheet) const;
  float pixel(const Patch& patch, Pair pair, int64_t y, int64_t x) const;
  float tap(Pair pair, int64_t i, int64_t j) const;
  float& output(const Patch& patch, Pair pair, int64_t y, int64_t x);
  void add_terms_that_are_not_finite(const Patch& patch, Pair pair);

  Tensor images_, filter_, result_;
  Axis down_, across_;
  int64_t groups_, pairs_, sheets_;

  // Looked up for every pixel.
  const float* pixels_;
  float* outputs_;
  int64_t channels_in_, channels_out_;
};

}  // namespace thaw::fpga
