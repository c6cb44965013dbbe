// Drawing on images.

#include "base/truncate.h"
#include "host_ops/images.h"

namespace thaw::host_ops {

Tensor draw_boxes(const Tensor& images, const Tensor& boxes, const Tensor& colours) {
  expect_rank(images, 4, "the images");
  expect_rank(boxes, 3, "the boxes");
  expect_shape(boxes, {images.dim(0), boxes.dim(1), 4}, "the boxes");
  expect_rank(colours, 2, "the colours");
  const int64_t height = images.dim(1), width = images.dim(2), channels = images.dim(3);
  if (channels != 1 && channels != 3 && channels != 4)
    fail("an image must have 1, 3 or 4 channels, not {}", channels);
  if (colours.dim(0) == 0 || colours.dim(1) < channels)
    fail("a colour must have at least {} channels", channels);

  Tensor canvas(images.dtype(), images.shape());
  copy_elements(images, 0, images.size(), canvas, 0);
  const Tensor palette = convert(colours, images.dtype());
  for (int64_t box = 0; box < boxes.size() / 4; ++box) {
    const auto edge = [&](int side, int64_t size) {
      return truncate<int64_t>(boxes.data<float>()[4 * box + side] * static_cast<float>(size - 1));
    };
    const int64_t top = edge(0, height), left = edge(1, width), bottom = edge(2, height),
                  right = edge(3, width);
    if (top > bottom || left > right) continue;
    const auto paint = [&](int64_t y, int64_t x) {
      if (y < 0 || y >= height || x < 0 || x >= width) return;
      copy_elements(palette, box % boxes.dim(1) % palette.dim(0) * palette.dim(1), channels, canvas,
                    ((box / boxes.dim(1) * height + y) * width + x) * channels);
    };
    for (int64_t x = std::max<int64_t>(left, 0); x <= std::min(right, width - 1); ++x) {
      paint(top, x);
      paint(bottom, x);
    }
    for (int64_t y = std::max<int64_t>(top, 0); y <= std::min(bottom, height - 1); ++y) {
      paint(y, left);
      paint(y, right);
    }
  }
  return canvas;
}

}  // namespace thaw::host_ops
