#pragma once

// Resampling of images[batch, height, width, channels] of any real dtype. A size is (height, width), and
// results are float32 unless a comment says otherwise.

#include "host_ops/operands.h"

namespace thaw::host_ops {

enum class PixelGrid { Legacy, AlignCorners, HalfPixel };

Tensor resize_bicubic(const Tensor& images, const Tensor& size, PixelGrid grid);
Tensor resize_area(const Tensor& images, const Tensor& size, PixelGrid grid);

enum class Filter { Lanczos1, Lanczos3, Lanczos5, Gaussian, Box, Triangle, KeysCubic, MitchellCubic };

// Output = input * scale + translation, for (y, x). Antialiasing widens the filter when an axis shrinks.
Tensor scale_and_translate(const Tensor& images, const Tensor& size, const Tensor& scale,
                           const Tensor& translation, Filter filter, bool antialias);

enum class Interpolation { Nearest, Bilinear };

// Boxes are (y1, x1, y2, x2), with 0 and 1 at the centres of the outermost pixels.
Tensor crop_and_resize(const Tensor& images, const Tensor& boxes, const Tensor& image_of_box,
                       const Tensor& size, Interpolation interpolation, float outside);

// What lies beyond an image's edge.
enum class Border { Constant, Reflect, Wrap, Nearest };

// Each row of transforms[1 or batch, 8] maps an output pixel to its source. The images keep their dtype.
Tensor project(const Tensor& images, const Tensor& transforms, const Tensor& size,
               Interpolation interpolation, Border border, float fill);

// Outlines boxes[batch, n, 4] in the colours[count, channels], in turn. The images keep their dtype.
Tensor draw_boxes(const Tensor& images, const Tensor& boxes, const Tensor& colours);

}  // namespace thaw::host_ops
