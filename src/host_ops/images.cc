#include "host_ops/images.h"

#include <cfloat>
#include <cmath>

#include "base/function_ref.h"

// Coordinates are computed in float32, in TensorFlow's order, because their rounding chooses the pixel.

namespace thaw::host_ops {
namespace {

struct Size {
  int64_t height;
  int64_t width;
};

Size size_from(const Tensor& size) {
  expect_shape(size, {2}, "the size");
  const Integers sizes = to_integers(size);
  if (sizes[0] <= 0 || sizes[1] <= 0) fail("the size must be positive, but is {}x{}", sizes[0], sizes[1]);
  return {sizes[0], sizes[1]};
}

struct Images {
  explicit Images(const Tensor& images) : pixels(convert(images, DType::F32)) {
    expect_rank(images, 4, "the images");
    count = images.dim(0);
    height = images.dim(1);
    width = images.dim(2);
    channels = images.dim(3);
    if (height == 0 || width == 0) fail("the images are empty: their shape is {}", to_string(images.shape()));
    first = pixels.data<float>();
  }

  const float* at(int64_t image, int64_t y, int64_t x) const {
    return first + ((image * height + y) * width + x) * channels;
  }

  Tensor pixels;
  const float* first;
  int64_t count, height, width, channels;
};

// An output position along one axis is the weighted sum of its taps.
struct Tap {
  int64_t source;
  float weight;
};
using Taps = std::vector<Tap>;

// Gives the taps of `position` along an axis, 0 for y and 1 for x, that goes from `in` to `out` pixels.
using TapRule = FunctionRef<Taps(int axis, int64_t position, int64_t in, int64_t out)>;

void add_weighted(const float* __restrict source, float weight, int64_t count, float* __restrict sum) {
  for (int64_t i = 0; i < count; ++i) sum[i] += weight * source[i];
}

Tensor resample(const Tensor& tensor, const Tensor& size, TapRule rule) {
  const Images images(tensor);
  const auto [height, width] = size_from(size);
  Tensor result = Tensor::zeros(DType::F32, {images.count, height, width, images.channels});
  if (result.size() == 0) return result;
  std::vector<Taps> columns;
  for (int64_t x = 0; x < width; ++x) {
    const Taps& taps = columns.emplace_back(rule(1, x, images.width, width));
    claim_memory(static_cast<double>(sizeof(std::vector<Tap>) + taps.size() * sizeof(Tap)));
  }
  const int64_t channels = images.channels;
  for_each_range(
      images.count * height, 4.0 * (images.width + result.dim(2)) * channels, [&](int64_t line, int64_t end) {
        std::vector<float> row(images.width * channels);
        for (float* pixel = result.data<float>() + line * result.dim(2) * channels; line < end; ++line) {
          const auto [image, y] = std::div(line, result.dim(1));
          std::fill(row.begin(), row.end(), 0.0f);
          for (const Tap& tap : rule(0, y, images.height, result.dim(1)))
            add_weighted(images.at(image, tap.source, 0), tap.weight, std::ssize(row), row.data());
          for (const Taps& taps : columns) {
            for (const Tap& tap : taps)
              add_weighted(&row[tap.source * channels], tap.weight, channels, pixel);
            pixel += channels;
          }
        }
      });
  return result;
}

// So that the weights sum to 1, or to 0 if they nearly do.
Taps normalized(Taps taps) {
  float total = 0;
  for (const Tap& tap : taps) total += tap.weight;
  const float factor = std::abs(total) >= 1000 * FLT_MIN ? 1 / total : 0;
  for (Tap& tap : taps) tap.weight *= factor;
  return taps;
}

float step_of(int64_t in, int64_t out, PixelGrid grid) {
  const int64_t corner = grid == PixelGrid::AlignCorners && out > 1 ? 1 : 0;
  return static_cast<float>(in - corner) / static_cast<float>(out - corner);
}

// Keys's cubic convolution, whose slope at distance 1 is `a`.
float cubic(float a, float x) {
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

float lanczos(float radius, float x) {
  if (x > radius) return 0;
  const float angle = static_cast<float>(M_PI) * x;
  return x <= 1e-3f ? 1 : radius * std::sin(angle) * std::sin(angle / radius) / (angle * angle);
}

float mitchell(float x) {
  if (x < 1) return (7 * x * x * x - 12 * x * x + 16.0f / 3) / 6;
  return x < 2 ? (-7.0f / 3 * x * x * x + 12 * x * x - 20 * x + 32.0f / 3) / 6 : 0;
}

float radius_of(Filter filter) {
  switch (filter) {
    case Filter::Lanczos3: return 3;
    case Filter::Lanczos5: return 5;
    case Filter::Gaussian: return 1.5f;
    case Filter::KeysCubic:
    case Filter::MitchellCubic: return 2;
    default: return 1;
  }
}

float weight_at(Filter filter, float distance) {
  switch (filter) {
    case Filter::Gaussian: return distance < radius_of(filter) ? std::exp(-2 * distance * distance) : 0;
    case Filter::Box: return distance < 0.5f ? 1 : distance == 0.5f ? 0.5f : 0;
    case Filter::Triangle: return std::max(1 - distance, 0.0f);
    case Filter::KeysCubic: return cubic(-0.5f, distance);
    case Filter::MitchellCubic: return mitchell(distance);
    default: return lanczos(radius_of(filter), distance);
  }
}

// The pixel nearest to a whole-numbered coordinate. NaN gives the first.
int64_t clamped_pixel(float coordinate, int64_t size) {
  return coordinate > 0 ? static_cast<int64_t>(std::min<double>(coordinate, static_cast<double>(size - 1)))
                        : 0;
}

// Where one of a crop's rows or columns falls in the image.
struct Sample {
  bool is_inside;
  int64_t low;
  int64_t high;
  float fraction;
};

std::vector<Sample> crop_samples(float from, float to, int64_t in, int64_t out, Interpolation interpolation) {
  if (!std::isfinite(from) || !std::isfinite(to)) fail("a box has a coordinate that is not finite");
  const auto last = static_cast<float>(in - 1);
  const float step = out > 1 ? (to - from) * last / static_cast<float>(out - 1) : 0;
  claim_memory(static_cast<double>(out) * sizeof(Sample));
  std::vector<Sample> samples;
  for (int64_t i = 0; i < out; ++i) {
    float at = out > 1 ? from * last + static_cast<float>(i) * step : 0.5f * (from + to) * last;
    const bool is_inside = at >= 0 && at <= last;
    if (interpolation == Interpolation::Nearest) at = std::round(at);
    samples.push_back({is_inside, clamped_pixel(std::floor(at), in), clamped_pixel(std::ceil(at), in),
                       at - std::floor(at)});
  }
  return samples;
}

float lerp(float a, float b, float fraction) { return a + (b - a) * fraction; }

// Brings a coordinate beyond the edge back into the image, unless the border is constant.
float fold_coordinate(float at, int64_t pixels, Border border) {
  if (border == Border::Constant) return at;
  const auto size = static_cast<float>(pixels);
  const float last = size - 1;
  if (border == Border::Reflect && at < 0) {
    at += 2 * size * std::trunc(-at / (2 * size));
    at = at < -size ? at + 2 * size : -at - 1;
  } else if (border == Border::Reflect && at > last) {
    at -= 2 * size * std::trunc(at / (2 * size));
    if (at >= size) at = 2 * size - at - 1;
  } else if (border == Border::Wrap && at < 0) {
    at += size * (std::trunc(-at / last) + 1);
  } else if (border == Border::Wrap && at > last) {
    at -= size * std::trunc(at / last);
  }
  return at > 0 ? std::min(at, last) : 0;
}

// One image on an endless background.
struct Canvas {
  const float* at(float y, float x) const {
    const bool is_inside =
        y >= 0 && y < static_cast<double>(images.height) && x >= 0 && x < static_cast<double>(images.width);
    return is_inside ? images.at(image, static_cast<int64_t>(y), static_cast<int64_t>(x)) : background.data();
  }

  void sample(float y, float x, Interpolation interpolation, float* pixel) const {
    if (interpolation == Interpolation::Nearest) {
      std::copy_n(at(std::round(y), std::round(x)), images.channels, pixel);
      return;
    }
    const float top = std::floor(y);
    const float left = std::floor(x);
    const float* corners[] = {at(top, left), at(top, left + 1), at(top + 1, left), at(top + 1, left + 1)};
    for (int64_t c = 0; c < images.channels; ++c) {
      const float upper = (left + 1 - x) * corners[0][c] + (x - left) * corners[1][c];
      const float lower = (left + 1 - x) * corners[2][c] + (x - left) * corners[3][c];
      pixel[c] = (top + 1 - y) * upper + (y - top) * lower;
    }
  }

  const Images& images;
  int64_t image;
  const std::vector<float>& background;
};

}  // namespace

Tensor resize_bicubic(const Tensor& images, const Tensor& size, PixelGrid grid) {
  return resample(images, size, [&](int, int64_t position, int64_t in, int64_t out) {
    const bool is_centred = grid == PixelGrid::HalfPixel;
    const float shift = is_centred ? 0.5f : 0;
    const float at = (static_cast<float>(position) + shift) * step_of(in, out, grid) - shift;
    // TensorFlow looks its weights up in a table of this many steps.
    constexpr float kSteps = 1024;
    const float fraction = std::rint((at - std::floor(at)) * kSteps) / kSteps;
    Taps taps;
    for (int offset = -1; offset <= 2; ++offset) {
      const int64_t source = static_cast<int64_t>(std::floor(at)) + offset;
      const int64_t inside = std::clamp<int64_t>(source, 0, in - 1);
      const float weight =
          cubic(is_centred ? -0.5f : -0.75f, std::abs(static_cast<float>(offset) - fraction));
      taps.push_back({inside, is_centred && inside != source ? 0 : weight});
    }
    return is_centred ? normalized(taps) : taps;
  });
}

Tensor resize_area(const Tensor& images, const Tensor& size, PixelGrid grid) {
  return resample(images, size, [&](int, int64_t position, int64_t in, int64_t out) {
    const float step = step_of(in, out, grid);
    const float begin = static_cast<float>(position) * step;
    const float end = static_cast<float>(position + 1) * step;
    Taps taps;
    for (auto source = static_cast<int64_t>(begin); static_cast<double>(source) < end; ++source) {
      const float covered =
          std::min(end, static_cast<float>(source + 1)) - std::max(begin, static_cast<float>(source));
      taps.push_back({std::min(source, in - 1), covered / step});
    }
    // Aligning the corners of a single pixel leaves no area to average over.
    if (step == 0) taps.push_back({0, 1});
    return taps;
  });
}

Tensor scale_and_translate(const Tensor& images, const Tensor& size, const Tensor& scale,
                           const Tensor& translation, Filter filter, bool antialias) {
  expect_shape(scale, {2}, "the scale");
  expect_shape(translation, {2}, "the translation");
  for (const float factor : scale.values<float>()) {
    if (!(factor > 0)) fail("the scale must be positive, not {}", factor);
  }
  return resample(images, size, [&](int axis, int64_t position, int64_t in, int64_t) {
    const float step = 1 / scale.data<float>()[axis];
    const float at = (static_cast<float>(position) + 0.5f) * step - step * translation.data<float>()[axis];
    Taps taps;
    if (!(at >= 0 && at <= static_cast<float>(in))) return taps;
    const float spread = antialias ? std::max(step, 1.0f) : 1;
    const float reach = radius_of(filter) * spread;
    const int64_t last = clamped_pixel(std::floor(at + reach - 0.5f), in);
    for (int64_t source = clamped_pixel(std::ceil(at - reach - 0.5f), in); source <= last; ++source) {
      taps.push_back(
          {source, weight_at(filter, std::abs((static_cast<float>(source) + 0.5f - at) * (1 / spread)))});
    }
    return normalized(taps);
  });
}

Tensor crop_and_resize(const Tensor& tensor, const Tensor& boxes, const Tensor& image_of_box,
                       const Tensor& size, Interpolation interpolation, float outside) {
  const Images images(tensor);
  const auto [height, width] = size_from(size);
  const Integers sources = to_integers(image_of_box);
  if (boxes.size() > 0 || !sources.empty()) expect_shape(boxes, {std::ssize(sources), 4}, "the boxes");
  Tensor crops(DType::F32, {std::ssize(sources), height, width, images.channels});
  if (crops.size() == 0) return crops;
  const int64_t floats = crops.size() / crops.dim(0);
  const auto crop = [&](int64_t image, const float* box, float* pixel) {
    if (image < 0 || image >= images.count) fail("a box lies in image {} of {}", image, images.count);
    const std::vector<Sample> columns =
        crop_samples(box[1], box[3], images.width, crops.dim(2), interpolation);
    for (const Sample& y : crop_samples(box[0], box[2], images.height, crops.dim(1), interpolation)) {
      for (const Sample& x : columns) {
        const float* corners[] = {images.at(image, y.low, x.low), images.at(image, y.low, x.high),
                                  images.at(image, y.high, x.low), images.at(image, y.high, x.high)};
        if (!y.is_inside || !x.is_inside) {
          std::fill_n(pixel, images.channels, outside);
        } else if (interpolation == Interpolation::Nearest) {
          std::copy_n(corners[0], images.channels, pixel);
        } else {
          for (int64_t c = 0; c < images.channels; ++c) {
            pixel[c] = lerp(lerp(corners[0][c], corners[1][c], x.fraction),
                            lerp(corners[2][c], corners[3][c], x.fraction), y.fraction);
          }
        }
        pixel += images.channels;
      }
    }
  };
  for_each_range(crops.dim(0), 2.0 * floats, [&](int64_t i, int64_t end) {
    for (; i < end; ++i) crop(sources[i], boxes.data<float>() + 4 * i, crops.data<float>() + i * floats);
  });
  return crops;
}

Tensor project(const Tensor& tensor, const Tensor& transforms, const Tensor& size,
               Interpolation interpolation, Border border, float fill) {
  const Images images(tensor);
  const auto [height, width] = size_from(size);
  const bool is_shared = transforms.size() == 8;
  expect_shape(transforms, {is_shared ? 1 : images.count, 8}, "the transforms");
  Tensor result(DType::F32, {images.count, height, width, images.channels});
  if (result.size() == 0) return convert(result, tensor.dtype());
  const Tensor typed_fill = convert(convert(Tensor::scalar(fill), tensor.dtype()), DType::F32);
  const std::vector<float> background(images.channels, typed_fill.item<float>());
  float* pixel = result.data<float>();
  for (int64_t image = 0; image < images.count; ++image) {
    const Canvas canvas = {images, image, background};
    const float* t = transforms.data<float>() + (is_shared ? 0 : 8 * image);
    for (int64_t i = 0; i < height * width; ++i, pixel += images.channels) {
      const int64_t row = i / width;
      const auto y = static_cast<float>(row);
      const auto x = static_cast<float>(i % width);
      const float depth = t[6] * x + t[7] * y + 1;
      if (depth == 0) {
        std::copy(background.begin(), background.end(), pixel);
        continue;
      }
      canvas.sample(fold_coordinate((t[3] * x + t[4] * y + t[5]) / depth, images.height, border),
                    fold_coordinate((t[0] * x + t[1] * y + t[2]) / depth, images.width, border),
                    interpolation, pixel);
    }
  }
  return convert(result, tensor.dtype());
}

}  // namespace thaw::host_ops
