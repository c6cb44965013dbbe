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
Object on_pictures(C call, FunctionRef<Value(Value)> function) {
  const Value x = call.real_input();
  return x.rank() == 3 ? squeeze(as_images(call, expand_dims(x, 0), 2, function), 0)
                       : as_images(call, x, 2, function);
}

Value resized(C call, Value images, bool keeps_proportions) {
  const Shape size = target_size(call);
  return cast(resize_images(call.context, keeps_proportions ? crop_to_proportions(images, size) : images,
                            indices(size), call.config().text("interpolation", "bilinear"),
                            call.config().flag("antialias")),
              images.dtype());
}

Object resizing(C call) {
  if (call.config().flag("pad_to_aspect_ratio")) unsupported("pad_to_aspect_ratio is not supported");
  return on_pictures(
      call, [&](Value images) { return resized(call, images, call.config().flag("crop_to_aspect_ratio")); });
}

// A picture that is too small is enlarged.
Object center_crop(C call) {
  return on_pictures(call, [&](Value images) {
    const Value size = indices(target_size(call)), spare = shape_of(images, 1, 3) - size;
    const auto crop = [&] {
      return Values{slice(images, make_shape({index(0), spare / 2, index(0)}),
                          make_shape({size_of(images, 0), size, size_of(images, 3)}))};
    };
    return if_else(reduce_all(ReduceFn::Min, spare >= 0.0), crop,
                   [&] { return Values{resized(call, images, true)}; })[0];
  });
}

Object random_crop(C call) {
  if (call.writer().at_least(3, 8)) return call.real_input();
  return on_pictures(call, [&](Value images) { return resized(call, images, true); });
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

constexpr LayerType kPreprocessings[] = {
    {"Rescaling", rescaling, Masks::PassInKeras3},
    {"Resizing", resizing},
    {"CenterCrop", center_crop},
    {"RandomCrop", random_crop},
    {"AutoContrast", auto_contrast},
    {"AugMix CutMix MixUp Mosaic RandAugment RandomBrightness RandomColorDegeneration RandomColorJitter "
     "RandomContrast "
     "RandomElasticTransform RandomErasing RandomFlip RandomGaussianBlur RandomGrayscale RandomHeight "
     "RandomHue "
     "RandomInvert RandomPerspective RandomPosterization RandomRotation RandomSaturation RandomSharpness "
     "RandomShear "
     "RandomTranslation RandomWidth RandomZoom Solarization",
     [](C call) -> Object { return call.real_input(); }, Masks::Own,
     [](Layer& layer, PartReader&) { layer.takes_extras = true; }},  // The state of a random stream.
};

}  // namespace

std::span<const LayerType> preprocessing_layers() { return kPreprocessings; }

}  // namespace thaw::keras
