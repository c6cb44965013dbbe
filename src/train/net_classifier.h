#pragma once

// A net from a description, for the trainer.

#include <memory>

#include "train/classifier.h"
#include "train/net.h"

namespace thaw::train {

// Its weights start as Keras's do: Glorot-uniform kernels, orthogonal recurrent kernels, and biases of zero
// but for an LSTM's forget gate. They depend only on the net and the seed.
std::unique_ptr<Classifier> make_classifier(Net net, uint64_t seed);

}  // namespace thaw::train
