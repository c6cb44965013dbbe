// Marking and cutting out parts of images.

#include "frontends/tensorflow/ops/host_op.h"
#include "frontends/tensorflow/ops/random.h"
#include "host_ops/images.h"

namespace thaw::tf {
namespace {

using namespace ir;

// Yellow, blue, red, lime, purple, olive, maroon, navy, aqua and fuchsia. On a grey image all are white.
Value usual_colours(Value channels) {
  const std::vector<float> rgb = {1,   1,   0, 0,   0, 1, 1, 0, 0,   0, 1, 0, 0.5, 0, 0.5,
                                  0.5, 0.5, 0, 0.5, 0, 0, 0, 0, 0.5, 0, 1, 1, 1,   0, 1};
  const Value opaque =
      concat({constant(Tensor::of({10, 3}, rgb)), zeros(DType::F32, indices({10, 1})) + 1}, 1);
  return where(equal(channels, 1), 1, opaque);
}

Values lower_draw_boxes(const OpNode& node) {
  const Value images = with_rank(node[0], 4, "the images");
  const auto usual = [&] { return Values{usual_colours(size_of(images, 3))}; };
  const Value colours = node.input_count() < 3
                            ? usual()[0]
                            : if_else(
                                  equal(size_of(node[2]), 0), usual,
                                  [&] { return Values{with_rank(node[2], 2, "the colours")}; })[0];
  return {host_value("draw_boxes", {images, node[1], colours}, shaped_like(images.dtype(), images),
                     [](Arguments in) { return host_ops::draw_boxes(in[0], in[1], in[2]); })};
}

// Where each glimpse starts along an axis. The first version moves by half a glimpse in more cases.
Value glimpse_starts(const OpNode& node, Value offsets, Value image_size, Value glimpse_size) {
  const bool is_first = node.op() == "ExtractGlimpse";
  const bool centred = node.flag("centered", true), normalised = node.flag("normalized", true);
  const Value extent = cast(image_size, DType::F32);
  Value starts = normalised ? offsets * extent : offsets;
  if (centred) starts = (is_first || normalised ? starts / 2 : starts) + extent / 2;
  if (is_first || (centred && normalised)) starts = starts - cast(glimpse_size, DType::F32) / 2;
  return cast(starts, DType::I64);
}

// What lies beyond the images' edges is like their own values: those of the same channel, if it is gaussian.
Value glimpse_noise(const OpNode& node, Value images, Value shape) {
  std::string kind = node.text("noise", "uniform");
  if (kind.empty()) kind = node.flag("uniform_noise", true) ? "uniform" : "gaussian";
  if (kind == "zero") return scalar(DType::F32, 0);
  const auto over_image = [](ReduceFn fn, Value x) { return reduce(fn, x, {1, 2}, true); };
  const auto draw = [&](Random::Distribution from) {
    return apply(Random{from, DType::F32, generator_of(node)}, {shape});
  };
  const Value least = over_image(ReduceFn::Min, images), most = over_image(ReduceFn::Max, images);
  if (kind == "uniform") {
    const Value low = reduce(ReduceFn::Min, least, {3}, true), high = reduce(ReduceFn::Max, most, {3}, true);
    return low + (high - low) * draw(Random::Distribution::Uniform);
  }
  if (kind != "gaussian") fail("noise cannot be {}", quote(kind));
  const Value mean = over_image(ReduceFn::Mean, images);
  const Value deviation = sqrt(over_image(ReduceFn::Mean, (images - mean) * (images - mean)));
  return minimum(maximum(mean + deviation * draw(Random::Distribution::Normal), least), most);
}

Values lower_glimpse(const OpNode& node) {
  const Value images = with_rank(node[0], 4, "the images"), offsets = with_rank(node[2], 2, "the offsets");
  const Values sizes = elements_of(node[1]);
  if (sizes.size() != 2) fail("the size must have 2 elements");
  require_same_size(images, 0, offsets, 0, "the numbers of images and of offsets");
  check(equal(size_of(offsets, 1), 2), "an offset must have 2 elements");
  Value glimpses = images, inside = scalar(DType::Bool, 1);
  for (const int axis : {1, 2}) {
    const Value limit = size_of(images, axis), size = sizes[axis - 1];
    const Value positions =
        expand_dims(glimpse_starts(node, take(offsets, 1, axis - 1), limit, size), 1) + iota(size);
    const Value nearest = maximum(minimum(positions, limit - 1), 0);
    glimpses = gather(glimpses, nearest, axis, 1);
    inside = inside & align_left(expand_dims(equal(positions, nearest), 3 - axis), 4);
  }
  return {select(inside, glimpses, glimpse_noise(node, images, shape_of(glimpses)))};
}

constexpr OpEntry kOps[] = {
    {"DrawBoundingBoxes DrawBoundingBoxesV2", lower_draw_boxes},
    {"ExtractGlimpse ExtractGlimpseV2", lower_glimpse},
};

}  // namespace

OpTable image_part_ops() { return kOps; }

}  // namespace thaw::tf
