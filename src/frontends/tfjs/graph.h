#pragma once

// A graph model as the GraphDef that it was made from.

#include "frontends/tensorflow/files/model_file.h"
#include "frontends/tfjs/weights.h"

namespace thaw::tfjs {

// Fills in the graph, with its constants' values and without the ops that only TensorFlow.js has, and its
// signature. `model` is the whole of the JSON.
void read_graph(const keras::Object& model, const NamedWeights& weights, tf::ModelFile& file);

}  // namespace thaw::tfjs
