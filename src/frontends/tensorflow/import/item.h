#pragma once

// The values of an import.

#include "frontends/tensorflow/import/lowering.h"
#include "frontends/tensorflow/import/obstacles.h"

namespace thaw::tf {

// What an edge of the TensorFlow graph carries during import.
struct Item {
  enum class Form : uint8_t {
    Absent,  // A control edge, a dead output, or a filler such as FakeParam.
    Tensor,  // Or a list.
    Handle,
    Reference,  // To a Storage, which is read when the value is needed.
    Blocked,
  };

  static Item tensor(Value value) { return {Form::Tensor, value}; }
  static Item handle(std::shared_ptr<Resource> resource) {
    return {Form::Handle, {}, {}, std::move(resource)};
  }
  static Item reference(std::shared_ptr<Resource> storage) {
    return {Form::Reference, {}, {}, std::move(storage)};
  }
  // Absent if there is no obstacle.
  static Item blocked(Obstacle obstacle) {
    return {obstacle ? Form::Blocked : Form::Absent, {}, {}, {}, obstacle};
  }

  bool is_absent() const { return form == Form::Absent; }
  bool is_tensor() const { return form == Form::Tensor; }

  Form form = Form::Absent;
  Value value;
  Value item_shape;  // Of a list whose items' shape was declared, but is not known before the run.
  std::shared_ptr<Resource> resource;
  Obstacle obstacle;
};
using Items = std::vector<Item>;

}  // namespace thaw::tf
