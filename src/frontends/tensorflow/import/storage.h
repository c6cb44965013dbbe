#pragma once

// The things that hold a value which ops read, and perhaps write, through a handle or a reference.

#include <map>

#include "frontends/tensorflow/files/checkpoint.h"
#include "frontends/tensorflow/import/lowering.h"
#include "ir/state.h"

namespace thaw::tf {

struct Context;

class Storage : public Resource {
 public:
  virtual Value read(Context& context) = 0;
  // Unless `reshapes`, the value is meant to have the declared shape.
  virtual void write(Context& context, Value value, bool reshapes = false) = 0;
  virtual Value is_initialized(Context& context);
};

// A tensor in a checkpoint, which is not read until something needs it.
class StoredTensor final : public Storage {
 public:
  StoredTensor(std::shared_ptr<const Checkpoint> checkpoint, std::string key, std::string slice, TfType type)
      : checkpoint_(std::move(checkpoint)), key_(std::move(key)), slice_(std::move(slice)), type_(type) {}

  const std::string& key() const { return key_; }
  const std::string& slice() const { return slice_; }
  bool exists() const { return checkpoint_->find(key_) != nullptr; }

  // From the checkpoint's index alone. Throws if the tensor is missing or has another dtype.
  ir::Type type() const;
  Tensor load() const;

  Value read(Context& context) override;
  void write(Context& context, Value value, bool reshapes) override;

 private:
  std::shared_ptr<const Checkpoint> checkpoint_;
  std::string key_;
  std::string slice_;
  TfType type_;
};

// One of the model's variables. Until some graph writes it, it is imported as a constant.
class ModelVariable final : public Storage {
 public:
  ModelVariable(std::string name, TfType type, PartialShape shape)
      : name_(std::move(name)), type_(type), declared_shape_(std::move(shape)) {}

  // Gives it a value that is loaded on first use.
  void bind(std::shared_ptr<const StoredTensor> stored) { stored_ = source_ = std::move(stored); }
  void load(const Context& context);
  void initialize(Tensor value);

  const std::string& name() const { return name_; }
  bool has_supported_type() const { return type_.dtype().has_value(); }
  bool has_source() const { return stored_ || state_; }
  const StoredTensor* source() const { return source_.get(); }  // Null unless it is restored.
  Tensor value() const { return state_ && state_->is_initialized() ? state_->read() : Tensor(); }
  int64_t element_count() const;  // 0 if it is not known.

  Value read(Context& context) override;
  void write(Context& context, Value value, bool reshapes) override;
  Value is_initialized(Context& context) override;

 private:
  DType dtype() const;
  ir::Type stored_type() const;
  void create_state(const ir::Type& first_value);
  bool is_constant(const Context& context);

  std::string name_;
  TfType type_;
  PartialShape declared_shape_;
  std::shared_ptr<const StoredTensor> source_;
  std::shared_ptr<const StoredTensor> stored_;  // The same, but null once it is loaded.
  std::shared_ptr<ir::Variable> state_;         // Null until there is a value or a writer.
  bool is_written_ = false;                     // By a graph other than those that load the model.
  bool was_constant_ = false;
};

// Cells are ordered by age. The second number tells apart those that count as being made together.
using CellId = std::pair<int, int>;

// State that lasts for one call, such as a TensorArray. It never exists as such in the core: Context::cells
// holds its current value, which branches and loops pass along.
class Cell : public Storage {
 public:
  explicit Cell(Context& context);
  explicit Cell(CellId id) : id_(id) {}

  CellId id() const { return id_; }

  Value read(Context& context) override;
  void write(Context& context, Value value, bool reshapes = false) override;

 private:
  CellId id_;
};

}  // namespace thaw::tf
