#pragma once

// Lookup tables.

#include <memory>

#include "host_ops/operands.h"

namespace thaw::host_ops {

// A hash table from keys to values, which may each be small tensors. Keys are passed in bulk: their leading
// axes, before those of one key, are also the leading axes of the values. Thread-safe.
class Table {
 public:
  struct Definition {
    DType key_dtype = DType::String;
    DType value_dtype = DType::I64;
    Shape key_shape;
    Shape value_shape;
    bool is_mutable = false;  // Otherwise it is filled once, and cannot be searched until then.
    Tensors reserved_keys;    // They mark the vacant slots of an open-addressed table in a checkpoint.
  };

  explicit Table(Definition definition);
  ~Table();
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  const Definition& definition() const { return definition_; }
  int64_t size() const;

  // `fallback` is one value, or one for each key.
  Tensor find(const Tensor& keys, const Tensor& fallback) const;

  // (keys, values), as assign() takes them.
  Tensors contents() const;

  // Makes it as it was when new.
  void clear();

  // Replaces everything.
  void assign(const Tensor& keys, const Tensor& values);

  // For a mutable table.
  void insert(const Tensor& keys, const Tensor& values);
  void erase(const Tensor& keys);

 private:
  class Entries;
  struct State;

  Shape leading_shape(const Tensor& keys) const;
  void expect_values(const Tensor& values, int64_t count) const;

  Definition definition_;
  std::unique_ptr<State> state_;
};

}  // namespace thaw::host_ops
