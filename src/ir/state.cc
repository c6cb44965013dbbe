#include "ir/state.h"

#include <pthread.h>
#include <unistd.h>

#include "base/error.h"

namespace thaw::ir {
namespace {

// A forked child inherits every generator, so it draws another of these before it does anything else.
uint64_t process_salt() {
  static uint64_t salt = 0;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { std::ignore = getentropy(&salt, sizeof salt); });
  return salt;
}

}  // namespace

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

void Variable::update(FunctionRef<void(Tensor&)> change) {
  const std::lock_guard lock(mutex_);
  if (!value_.defined()) fail("the variable {} has no value", quote(name_));
  if (!value_.is_exclusive()) value_ = value_.clone();
  change(value_);
}

RandomGenerator::RandomGenerator(uint64_t seed, uint64_t seed2)
    : is_seeded_(seed != 0 || seed2 != 0), seed_(seed), seed2_(seed2) {
  if (is_seeded_) return;
  process_salt();  // Watches for forks from now on.
  if (getentropy(&seed_, sizeof seed_) != 0 || getentropy(&seed2_, sizeof seed2_) != 0) {
    unsupported("the system gives no random seed");
  }
}

uint64_t RandomGenerator::seed() const { return is_seeded_ ? seed_ : seed_ ^ process_salt(); }

}  // namespace thaw::ir
