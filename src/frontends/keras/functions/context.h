#pragma once

// What every layer and function may ask about while a model is lowered.

#include <string_view>

#include "frontends/tensorflow/single_ops.h"

namespace thaw::keras {

// The Keras that saved a model. Where releases differ, the model means what it meant there.
struct Writer {
  int major = 2;
  int minor = 0;
  bool is_multi_backend = false;  // Keras 1 to 2.3, as opposed to TensorFlow's own.
  bool is_theano = false;
  bool is_guessed = false;  // The file names no release, so only `major` is sure.

  // From "2.2.4-tf" and the like.
  static Writer of_version(std::string_view version);

  bool is_early_keras_3() const { return major == 3 && minor < 4; }

  bool at_least(int some_major, int some_minor = 0) const {
    return major > some_major || (major == some_major && minor >= some_minor);
  }
};

// Values that stand in for weights, by the storage of those.
using Substitutes = std::map<const std::byte*, ir::Value>;

struct Context {
  const Writer& writer;
  tf::SingleOps& ops;
  const Substitutes* substitutes = nullptr;
  int64_t layer_calls = 0;
  int64_t function_values = 0;  // That they have taken and given.
};

}  // namespace thaw::keras
