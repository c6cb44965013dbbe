// Preprocessing of numbers and pictures. Augmentation happens only in training.

#include "frontends/keras/layers/window.h"

namespace thaw::keras {
namespace {

using namespace ir;
using C = const Call&;

Object rescaling(C call) {
  const Values terms =
      with_common_dtype({call.real_input(), call.config()["scale"], call.config()["offset"].otherwise(0)});
  return terms[0] * terms[1] + terms[2];
}

Shape target_size(C call) {
  return {call.config().per_axis("height", 1)[0], call.config().per_axis("width", 1)[0]};
}

// These layers also take one picture.
Object on_pictures(C call, Value x, FunctionRef<Value(Value)> function) {
  return x.rank() == 3 ? squeeze(as_images(call, expand_dims(x, 0), 2, function), 0)
                       : as_images(call, x, 2, function);
}

Value resized(C call, Value images, bool keeps_proportions) {
  const Shape size = target_size(call);
  const Value result = resize_images(
      call.context, keeps_proportions ? crop_to_proportions(images, size) : images, indices(size),
      call.config().text("interpolation", "bilinear"), call.config().flag("antialias"));
  return cast_resized(call.writer(), result, images.dtype());
}

Object resizing(C call) {
  if (call.config().flag("pad_to_aspect_ratio")) unsupported("pad_to_aspect_ratio is not supported");
  return on_pictures(call, call.writer().at_least(3) ? call.input() : call.real_input(), [&](Value images) {
    return resized(call, images, call.config().flag("crop_to_aspect_ratio"));
  });
}

// A picture that is too small is enlarged.
Object center_crop(C call) {
  return on_pictures(call, call.real_input(), [&](Value images) {
    const Value size = indices(target_size(call)), spare = shape_of(images, 1, 3) - size;
    const auto crop = [&] {
      return Values{slice(images, make_shape({index(0), spare / 2, index(0)}),
                          make_shape({size_of(images, 0), size, size_of(images, 3)}))};
    };
    return if_else(reduce_all(ReduceFn::Min, spare >= 0.0), crop,
                   [&] { return Values{resized(call, images, true)}; })[0];
  });
}

// Keras 3.6 and 3.7 start where a crop to the target's proportions would, but take no more than the target.
Value corner_crop(C call, Value images) {
  const Value size = indices(target_size(call)), whole = shape_of(images, 1, 3);
  const Value start = (whole - shape_of(crop_to_proportions(images, target_size(call)), 1, 3)) / 2;
  return slice(images, make_shape({index(0), start, index(0)}),
               make_shape({size_of(images, 0), minimum(size, whole - start), size_of(images, 3)}));
}

Object random_crop(C call) {
  if (call.writer().at_least(3, 8)) return call.input();
  return on_pictures(call, call.real_input(), [&](Value images) {
    return call.writer().at_least(3, 6) ? resized(call, corner_crop(call, images), false)
                                        : resized(call, images, true);
  });
}

Object auto_contrast(C call) {
  const Object range = call.config()["value_range"].otherwise(List{0, 255});
  if (range.items().size() != 2) fail("value_range must be two numbers");
  const double least = range.items()[0].real(), most = range.items()[1].real();
  const Value x = tf::with_rank(call.real_input(), 4, "the images");
  const Value low = reduce(ReduceFn::Min, x, {1, 2}, true),
              span = reduce(ReduceFn::Max, x, {1, 2}, true) - low;
  return select(span > 0, (x - low) / span * (most - least) + least, x);
}

void allow_random_state(Layer& layer, PartReader&) { layer.takes_extras = true; }

constexpr LayerType kPreprocessings[] = {
    {"Rescaling", rescaling, Masks::PassInKeras3},
    {"Resizing", resizing},
    {"CenterCrop", center_crop},
    {"RandomCrop", random_crop},
    {"AutoContrast", auto_contrast},
    {"AugMix CutMix Mosaic RandAugment RandomElasticTransform RandomErasing RandomFlip RandomGaussianBlur "
     "RandomPerspective RandomRotation RandomSharpness RandomShear RandomTranslation RandomZoom Solarization",
     [](C call) -> Object { return call.real_input(); }, Masks::Own, allow_random_state},
    {"MixUp RandomBrightness RandomColorDegeneration RandomColorJitter RandomContrast RandomGrayscale "
     "RandomHue RandomInvert RandomPosterization RandomSaturation",
     [](C call) -> Object { return call.writer().at_least(3, 6) ? call.input() : call.real_input(); },
     Masks::Own, allow_random_state},
    {"RandomHeight RandomWidth", [](C call) -> Object { return call.input(); }, Masks::Own,
     allow_random_state},
};

}  // namespace

std::span<const LayerType> preprocessing_layers() { return kPreprocessings; }

}  // namespace thaw::keras
