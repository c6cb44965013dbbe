#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "Vfloat_add.h"
#include "Vfloat_multiply.h"
#include "hardware/flushed.h"

namespace thaw::board {
namespace {

struct Operands {
  uint32_t a, b;
};

// Every pairing of zeros, subnormals, infinities, NaNs, and numbers at the edges of rounding and of the
// range.
std::vector<Operands> special_operands() {
  std::vector<uint32_t> values;
  for (const uint32_t sign : {0, 1}) {
    for (const uint32_t exponent :
         {0, 1, 2, 24, 25, 63, 64, 95, 101, 102, 103, 104, 126, 127, 128, 190, 191, 230, 253, 254, 255}) {
      for (const uint32_t fraction : {0, 1, 2, 0x3504F3, 0x3FFFFF, 0x400000, 0x400001, 0x7FFFFE, 0x7FFFFF}) {
        values.push_back(sign << 31 | exponent << 23 | fraction);
      }
    }
  }
  std::vector<Operands> all;
  for (const uint32_t a : values) {
    for (const uint32_t b : values) all.push_back({a, b});
  }
  return all;
}

// Random bits alone would seldom tie, cancel or even overlap.
std::vector<Operands> seeded_operands() {
  std::mt19937 engine(1);
  const auto random = [&] { return static_cast<uint32_t>(engine()); };
  const auto few_digits = [&](uint32_t bits) { return bits & ~0u << random() % 24; };
  std::vector<Operands> all;
  for (int i = 0; i < 200'000; ++i) {
    const uint32_t a = random();
    const uint32_t overlapping = (a ^ (random() & 0x807FFFFF)) - (random() % 36 << 23);
    all.push_back({a, random()});
    all.push_back({a, overlapping});
    all.push_back({few_digits(overlapping), few_digits(a)});
    all.push_back({a, a ^ 0x80000000 ^ random() >> (7 + random() % 25)});
  }
  return all;
}

// Feeds a pair in every enabled cycle, and stalls now and then.
template <class Unit>
void expect_results(int cycles, uint32_t (*expected)(uint32_t, uint32_t), const std::vector<Operands>& all) {
  VerilatedContext context;
  context.threads(1);
  Unit unit(&context);
  const auto tick = [&](bool enable, Operands operands) {
    unit.enable = enable;
    unit.a = operands.a;
    unit.b = operands.b;
    for (const int level : {0, 1}) {
      unit.clock = level;
      unit.eval();
    }
  };
  for (size_t entered = 1; entered < all.size() + cycles; ++entered) {
    tick(true, all[(entered - 1) % all.size()]);
    if (entered % 7 == 0) tick(false, {0x12345678, 0x42424242});
    if (entered < cycles) continue;
    const auto [a, b] = all[entered - cycles];
    ASSERT_EQ(unit.result, expected(a, b)) << std::hex << "operands " << a << " and " << b;
  }
}

TEST(FloatAdd, SpecialValues) { expect_results<Vfloat_add>(4, flushed::add, special_operands()); }

TEST(FloatAdd, SeededValues) { expect_results<Vfloat_add>(4, flushed::add, seeded_operands()); }

TEST(FloatMultiply, SpecialValues) {
  expect_results<Vfloat_multiply>(2, flushed::multiply, special_operands());
}

TEST(FloatMultiply, SeededValues) {
  expect_results<Vfloat_multiply>(2, flushed::multiply, seeded_operands());
}

}  // namespace
}  // namespace thaw::board
