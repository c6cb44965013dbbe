// Setting the attributes of an eager op. The front end holds a single value as a list of one.

#include "bindings/tensorflow_c/buffer.h"
#include "bindings/tensorflow_c/eager.h"
#include "bindings/tensorflow_c/status.h"

using namespace thaw;
using namespace thaw::tensorflow_c;

namespace {

// As in TensorFlow, the first value stands, even if it came from an input.
void set(TFE_Op* op, const char* name, tf::Attribute value) {
  op->node.attributes.emplace(name, std::move(value));
}

}  // namespace

void TFE_OpSetAttrBoolList(TFE_Op* op, const char* name, const unsigned char* values, int count) {
  set(op, name, {.booleans = std::vector<bool>(values, values + count)});
}

void TFE_OpSetAttrFloatList(TFE_Op* op, const char* name, const float* values, int count) {
  set(op, name, {.floats = {values, values + count}});
}

void TFE_OpSetAttrIntList(TFE_Op* op, const char* name, const int64_t* values, int count) {
  set(op, name, {.integers = {values, values + count}});
}

void TFE_OpSetAttrShapeList(TFE_Op* op, const char* name, const int64_t** dims, const int* ranks, int count,
                            TF_Status* status) {
  attempt(status, [&] {
    std::vector<PartialShape> shapes(count);
    for (int i = 0; i < count; ++i) {
      if (ranks[i] >= 0) shapes[i].emplace(dims[i], dims[i] + ranks[i]);
    }
    set(op, name, {.shapes = std::move(shapes)});
  });
}

void TFE_OpSetAttrStringList(TFE_Op* op, const char* name, const void* const* texts, const size_t* lengths,
                             int count) {
  std::vector<std::string> strings(count);
  for (int i = 0; i < count; ++i) strings[i] = view_of(texts[i], lengths[i]);
  set(op, name, {.strings = std::move(strings)});
}

void TFE_OpSetAttrTypeList(TFE_Op* op, const char* name, const TF_DataType* types, int count) {
  Types converted(count);
  std::transform(types, types + count, converted.begin(), type_of);
  set(op, name, {.types = std::move(converted)});
}

void TFE_OpSetAttrTensor(TFE_Op* op, const char* name, TF_Tensor* tensor, TF_Status* status) {
  attempt(status, [&] {
    set(op, name,
        {.tensors = {{tensor->type, tensor->shape, [value = to_engine(*tensor).clone()] { return value; }}}});
  });
}

void TFE_OpSetAttrBool(TFE_Op* op, const char* name, unsigned char value) {
  TFE_OpSetAttrBoolList(op, name, &value, 1);
}
void TFE_OpSetAttrFloat(TFE_Op* op, const char* name, float value) {
  TFE_OpSetAttrFloatList(op, name, &value, 1);
}
void TFE_OpSetAttrInt(TFE_Op* op, const char* name, int64_t value) {
  TFE_OpSetAttrIntList(op, name, &value, 1);
}
void TFE_OpSetAttrType(TFE_Op* op, const char* name, TF_DataType type) {
  TFE_OpSetAttrTypeList(op, name, &type, 1);
}

void TFE_OpSetAttrShape(TFE_Op* op, const char* name, const int64_t* dims, int rank, TF_Status* status) {
  TFE_OpSetAttrShapeList(op, name, &dims, &rank, 1, status);
}

void TFE_OpSetAttrString(TFE_Op* op, const char* name, const void* text, size_t length) {
  TFE_OpSetAttrStringList(op, name, &text, &length, 1);
}
