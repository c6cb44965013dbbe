#pragma once

// Giving layers their weights. Each kind of file has its own way to say which is whose.

#include "frontends/keras/files/hdf5.h"
#include "frontends/keras/layers/layer.h"

namespace thaw::keras {

// `.h5` and `save_weights`: a group for each of the model's own layers, with its weights in order.
bool has_weights_in_order(const Hdf5File::Entry& group);
void read_weights_in_order(Layer& model, Hdf5File& file, const Hdf5File::Entry& group, const Writer& writer);

// Whether TensorFlow named them. Keras 1 has no other sign of its backend.
bool has_tensorflow_names(Hdf5File& file, const Hdf5File::Entry& group);

// `.keras` and `.weights.h5`: by the path of Python attributes. `assets` are an archive's texts, by such
// paths.
void read_weights_by_path(Layer& model, Hdf5File& file, const Dict& assets, const Writer& writer);

// TensorFlow.js: "layer/kernel".
void assign_weights_by_name(Layer& model, const std::vector<std::pair<std::string, Tensor>>& weights);

// Its own and its parts', each once.
void for_each_weight(const Layer& layer, FunctionRef<void(const Layer& owner, const Weight& weight)> visit);

}  // namespace thaw::keras
