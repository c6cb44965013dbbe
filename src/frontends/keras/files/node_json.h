#pragma once

// TensorFlow's messages in protobuf's JSON form, as op layers and TensorFlow.js hold them.

#include "frontends/keras/python/object.h"
#include "frontends/tensorflow/files/graph_def.h"

namespace thaw::keras {

// Attributes that are tensors stay empty: neither keeps values there.
tf::NodeDef node_from_json(const Object& node);

tf::TfType type_from_json(const Object& type);
PartialShape shape_from_json(const Object& shape);

// 64-bit numbers are written as text.
int64_t integer_from_json(const Object& number);

// A field has a name in camel case, and its own.
Object field_of(const Object& message, std::string_view camel_case);

}  // namespace thaw::keras
