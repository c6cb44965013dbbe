#pragma once

// Older names of classes and settings.

#include "frontends/keras/python/object.h"

namespace thaw::keras {

// Adds today's names for Keras 1's settings, and replaces classes that have become options of others.
void upgrade_description(std::string& class_name, Dict& config);

}  // namespace thaw::keras
