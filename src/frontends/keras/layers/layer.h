#pragma once

// A model as its file describes it: a tree of layers, some of which are networks of others.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frontends/keras/functions/context.h"
#include "frontends/keras/python/interpreter.h"
#include "thaw/model.h"

namespace thaw::keras {

// A layer's `config`. A fallback stands in for one that is absent or None, and errors name the key.
class Settings {
 public:
  explicit Settings(Object config) : config_(std::move(config)) {}

  const Dict& entries() const { return config_.entries(); }
  const Object& operator[](std::string_view key) const { return config_[key]; }
  bool has(std::string_view key) const { return !config_[key].is_none(); }

  bool flag(std::string_view key, bool fallback = false) const;
  int64_t integer(std::string_view key, const Object& fallback = {}) const;
  double real(std::string_view key, const Object& fallback = {}) const;
  std::string text(std::string_view key, const Object& fallback = {}) const;

  // One for each of `count` axes. A single number serves for all.
  Shape per_axis(std::string_view key, int count, const Object& fallback = {}) const;

  // The name of its dtype or policy, such as "mixed_float16", and the floats that this means. Either may be
  // empty.
  std::string policy() const;
  std::optional<DType> float_type() const;

  bool is_channels_first() const { return config_["data_format"].equals("channels_first"); }

 private:
  Object config_;
};

struct Weight {
  std::string name;  // With the attribute that holds it, if that is an inner layer: "query_dense/kernel".
  bool is_learned;   // As opposed to a statistic.
  Tensor value;
  std::vector<size_t> places;  // Where an HDF5 file has its elements. A shared one may be there twice.
};

struct Layer;

// One call of a layer. Its arguments hold a Reference for each tensor.
struct Step {
  std::string name;  // The layer's, and from its second call "@1" and so on.
  std::shared_ptr<const Layer> layer;
  List arguments;
  Dict keywords;
  std::vector<std::string> inputs;
  std::map<int64_t, std::string> outputs;  // By position: "lstm", "lstm:1". The first, and those in use.
};

struct Network {
  std::vector<TensorSpec> inputs;
  bool takes_dictionary = false;  // Its inputs are then in the order of the keys.
  std::vector<TensorSpec> outputs;
  std::vector<Step> steps;  // In an order in which they can run.
};

struct LayerType;

struct Layer {
  struct Part {
    std::string attribute;  // In Python: "forward_layer". Empty for a list's item.
    std::shared_ptr<Layer> layer;
  };

  std::string name;
  std::string class_name;
  Settings config;
  const LayerType* type = nullptr;
  std::string refusal;  // Why it cannot run, as the rest of a sentence about it. Otherwise empty.

  std::vector<Weight> weights;  // In the order in which Keras makes them.
  std::vector<Part> parts;
  std::optional<Network> network;
  std::optional<PythonFunction> function;

  // What an archive holds for it besides the weights, by name. A layer that `takes_extras` does without some.
  Dict extras;
  bool takes_extras = false;

  bool has_state = false;  // It, or a part, carries something from one call to the next.
  mutable std::vector<std::shared_ptr<ir::Variable>> state;

  void add_weight(std::string weight_name, bool is_present = true);
  void add_statistic(std::string weight_name);

  const Layer* part(std::string_view attribute) const;  // Null if there is none.

  // Users' own classes often have a built-in one's name, and an HDF5 file does not say which it means.
  void expect_built_in(std::string_view setting) const;
};

[[noreturn]] void refuse_as_custom();

}  // namespace thaw::keras
