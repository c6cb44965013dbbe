#pragma once

// What the lowering of a layer sees, and the tables of those.

#include "frontends/keras/functions/function.h"
#include "frontends/keras/layers/layer.h"

namespace thaw::keras {

struct Call {
  Context& context;
  const Layer& layer;
  List arguments;
  Dict keywords;
  bool is_training = false;  // The model fixed this call's `training`.

  const Settings& config() const { return layer.config; }
  const Writer& writer() const { return context.writer; }

  // None if it was not given. A keyword that is None counts as not given.
  const Object& keyword(std::string_view name) const;
  const Object& argument(size_t position, std::string_view name) const;

  // What it computes in. Half precision is done in float32.
  DType dtype() const;

  // The first argument, with floats in that dtype: one tensor, or the list that it is.
  Value input() const;
  Values inputs() const;
  Value real_input() const { return ir::cast(input(), dtype()); }

  // The first tensor's, unless the call names another. Null if there is none.
  Value mask() const;

  // In that dtype. Null if the layer has no such weight.
  Value weight(std::string_view name) const;

  // Adds the bias, if there is one, and applies the setting `activation`.
  Value finish(Value product) const;
  Value activate(Value x, std::string_view setting = "activation", const char* fallback = "linear") const;

  // A call of one of its parts.
  Call on(const Layer& part, List part_arguments, Dict part_keywords = {}) const;

  // Lowers it, and gives the result its mask.
  Object run() const;
};

// Reads the layers inside another.
class PartReader {
 public:
  virtual ~PartReader() = default;

  // The same layer for each description that the file marks as the same object.
  virtual std::shared_ptr<Layer> read_shared(const Object& description) = 0;
  virtual std::shared_ptr<Layer> read(const Object& description) = 0;
};

enum class Masks : uint8_t {
  Own,   // The result has the mask that the lowering gave it, and by default none.
  Pass,  // It has the input's.
  PassInKeras3,
};

struct LayerType {
  std::string_view names;  // Of classes, between spaces.
  Object (*lower)(const Call& call);
  Masks masks = Masks::Own;
  // Lists its weights and parts. Throws Unsupported, with the rest of a sentence, for what cannot run.
  void (*prepare)(Layer& layer, PartReader& reader) = nullptr;
};

std::span<const LayerType> attention_layers();
std::span<const LayerType> audio_layers();
std::span<const LayerType> category_layers();
std::span<const LayerType> convolution_layers();
std::span<const LayerType> core_layers();
std::span<const LayerType> function_layers();
std::span<const LayerType> merging_layers();
std::span<const LayerType> normalization_layers();
std::span<const LayerType> pooling_layers();
std::span<const LayerType> preprocessing_layers();
std::span<const LayerType> recurrent_layers();
std::span<const LayerType> reshaping_layers();
std::span<const LayerType> wrapper_layers();

// Two types that many classes have.
inline constexpr std::string_view kOperationType = "<operation>";
inline constexpr std::string_view kNetworkType = "<network>";

const LayerType* find_layer_type(std::string_view class_name);

// The digit in a name such as "Conv2DTranspose".
int spatial_rank_of(const Layer& layer);

// Fails unless a weight's axis is as long as the setting says, as when the weights are another model's.
void expect_size(const Call& call, Value weight, int axis, std::string_view setting, int64_t times = 1);

// "Conv2DTranspose" is "conv2d_transpose", as Keras has it.
std::string snake_case(std::string_view name);

}  // namespace thaw::keras
