#pragma once

// A net from a description, for the trainer.

#include <memory>

#include "train/net.h"
#include "train/trainable.h"

namespace thaw::train {

// Its weights start as Keras's do: Glorot-uniform kernels, orthogonal recurrent kernels, and biases of zero
// but for an LSTM's forget gate. They depend only on the net and the seed.
//
// It is saved with the input "examples", and the outputs "logits" and "probabilities", or "predictions".
std::unique_ptr<TrainableModel> make_trainable(Net net, uint64_t seed);

}  // namespace thaw::train
