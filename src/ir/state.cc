#include "ir/state.h"

#include <unistd.h>

#include "base/error.h"

namespace thaw::ir {

bool Variable::is_initialized() const {
  const std::lock_guard lock(mutex_);
  return value_.defined();
}

Tensor Variable::read() const {
  const std::lock_guard lock(mutex_);
  if (!value_.defined()) fail("the variable {} has no value", quote(name_));
  return value_;
}

void Variable::write(Tensor value) {
  if (!covers(type_, type_of(value))) {
    fail("the variable {} is {}, and cannot take {}", quote(name_), to_string(type_),
         to_string(type_of(value)));
  }
  const std::lock_guard lock(mutex_);
  value_ = std::move(value);
}

RandomGenerator::RandomGenerator(uint64_t seed, uint64_t seed2) : seed_(seed), seed2_(seed2) {
  if (seed != 0 || seed2 != 0) return;
  if (getentropy(&seed_, sizeof seed_) != 0 || getentropy(&seed2_, sizeof seed2_) != 0) {
    unsupported("the system gives no random seed");
  }
}

}  // namespace thaw::ir
