#pragma once

// What outlives a call. Ops point at their state, so every plan made from a model sees the same.

#include <atomic>
#include <mutex>
#include <string>

#include "base/function_ref.h"
#include "ir/type.h"

namespace thaw::ir {

// No tensor that has been read is ever changed, so a reader keeps a consistent snapshot.
class Variable {
 public:
  Variable(std::string name, Type type) : name_(std::move(name)), type_(std::move(type)) {}

  const std::string& name() const { return name_; }
  const Type& type() const { return type_; }

  bool is_initialized() const;
  Tensor read() const;       // Throws if there is no value yet.
  void write(Tensor value);  // Throws unless type() covers the value.

  // Changes the elements, in place unless a reader still holds them. Throws if there is no value yet.
  void update(FunctionRef<void(Tensor&)> change);

 private:
  std::string name_;
  Type type_;
  mutable std::mutex mutex_;
  Tensor value_;
};

// A position in a counter-based stream of random numbers.
class RandomGenerator {
 public:
  // Two zero seeds ask for a different stream each time, as in TensorFlow, and in each forked process.
  RandomGenerator(uint64_t seed, uint64_t seed2);

  uint64_t seed() const;
  uint64_t seed2() const { return seed2_; }

  // Reserves `count` positions and returns the first.
  uint64_t advance(uint64_t count) { return position_.fetch_add(count); }

 private:
  bool is_seeded_;
  uint64_t seed_;
  uint64_t seed2_;
  std::atomic<uint64_t> position_ = 0;
};

}  // namespace thaw::ir
