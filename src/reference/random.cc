// Philox-4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"). Counters and bits are used
// as TensorFlow's CPU kernels use them, so that a seeded op gives the same numbers.

#include "reference/random.h"

#include <array>
#include <cmath>
#include <numbers>

#include "base/convert.h"
#include "ir/state.h"
#include "reference/kernels.h"

namespace thaw::reference {
namespace {

using Distribution = ir::Random::Distribution;

constexpr int kWordsPerBlock = 4;
// Each sample reserves this many blocks, which leaves rejection sampling room to spare.
constexpr uint64_t kReserve = 256;

class Stream {
 public:
  explicit Stream(PhiloxState state) : key_(state.key), lane_(state.lane), block_(state.block) {}

  uint32_t word() {
    if (used_ == kWordsPerBlock) refill();
    return words_[used_++];
  }

  // In [0, 1), with as many random bits as the type's mantissa has.
  double uniform(DType dtype) {
    const int bits = dtype == DType::F64 ? 52 : dtype == DType::F32 ? 23 : dtype == DType::F16 ? 10 : 7;
    uint64_t mantissa = word();
    if (dtype == DType::F64) mantissa = mantissa << 32 | word();
    return std::ldexp(static_cast<double>(mantissa & ((uint64_t{1} << bits) - 1)), -bits);
  }

  // Box and Muller's transform.
  std::array<double, 2> normal_pair(DType dtype) {
    const DType source = dtype == DType::F64 ? DType::F64 : DType::F32;
    const double radius = std::sqrt(-2 * std::log(std::max(uniform(source), 1e-7)));
    double angle = 2 * std::numbers::pi * uniform(source);
    if (source == DType::F32) angle = static_cast<float>(angle);
    return {radius * std::sin(angle), radius * std::cos(angle)};
  }

 private:
  static uint32_t low(uint64_t x) { return static_cast<uint32_t>(x); }
  static uint32_t high(uint64_t x) { return static_cast<uint32_t>(x >> 32); }

  void refill() {
    words_ = {low(block_), high(block_), low(lane_), high(lane_)};
    uint32_t key0 = low(key_), key1 = high(key_);
    for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
      const uint64_t a = uint64_t{0xD2511F53} * words_[0], b = uint64_t{0xCD9E8D57} * words_[2];
      words_ = {high(b) ^ words_[1] ^ key0, low(b), high(a) ^ words_[3] ^ key1, low(a)};
    }
    ++block_;
    used_ = 0;
  }

  uint64_t key_, lane_, block_;
  std::array<uint32_t, kWordsPerBlock> words_{};
  int used_ = kWordsPerBlock;
};

void fill_normal(std::span<double> samples, Stream stream, DType dtype, double limit) {
  for (auto out = samples.begin(); out != samples.end();) {
    for (double sample : stream.normal_pair(dtype)) {
      if (out != samples.end() && std::abs(sample) < limit) *out++ = sample;
    }
  }
}

}  // namespace

Tensor sample(Distribution distribution, DType dtype, const Shape& shape, PhiloxState state) {
  Tensor result(distribution == Distribution::Bits ? DType::U64 : DType::F64, shape);
  Stream stream(state);
  switch (distribution) {
    case Distribution::Bits:
      for (uint64_t& bits : result.values<uint64_t>()) {
        bits = stream.word();
        if (size_of(dtype) == 8) bits |= uint64_t{stream.word()} << 32;
      }
      break;
    case Distribution::Uniform:
      for (double& sample : result.values<double>()) sample = stream.uniform(dtype);
      break;
    case Distribution::Normal: fill_normal(result.values<double>(), stream, dtype, INFINITY); break;
    case Distribution::TruncatedNormal:
      // Each group of samples starts at a place of its own, however many its neighbours reject.
      for (int64_t i = 0, group = dtype == DType::F64 ? 2 : 4; i < result.size(); i += group) {
        fill_normal(result.values<double>().subspan(i, std::min(group, result.size() - i)),
                    Stream({state.key, state.lane, state.block + i * kReserve / kWordsPerBlock}), dtype, 2);
      }
      break;
  }
  return convert(result, dtype);
}

Tensor random(const ir::Random& op, const Shape& shape) {
  const uint64_t first = op.generator->advance(element_count(shape) * kReserve);
  return sample(op.distribution, op.dtype, shape, {op.generator->seed(), op.generator->seed2(), first});
}

}  // namespace thaw::reference
