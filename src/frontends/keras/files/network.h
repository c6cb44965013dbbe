#pragma once

// Which layer of a model is called on what, in each of the ways that Keras has written it.

#include "frontends/keras/layers/layer.h"

namespace thaw::keras {

// `model` has its parts, which `descriptions` describe in the same order.
Network read_functional(const Layer& model, const List& descriptions, const Writer& writer);
Network read_sequential(const Layer& model, const Object& description);

}  // namespace thaw::keras
