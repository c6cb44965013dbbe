// Philox-4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"). Counters and bits are used
// as TensorFlow's CPU kernels use them, so that a seeded op gives the same numbers.

#include "reference/random.h"

#include <array>
#include <cmath>
#include <numbers>

#include "base/convert.h"
#include "base/parallel.h"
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
    const int64_t count = int64_t{1} << bits;
    return static_cast<double>(static_cast<int64_t>(mantissa) & (count - 1)) / static_cast<double>(count);
  }

  // Box and Muller's transform.
  std::array<double, 2> normal_pair(DType dtype) {
    return dtype == DType::F64 ? normal_pair_in<double>() : normal_pair_in<float>();
  }

 private:
  template <class T>
  std::array<double, 2> normal_pair_in() {
    const T radius = std::sqrt(-2 * std::log(static_cast<T>(std::max(uniform(dtype_of<T>), 1e-7))));
    const auto angle = static_cast<T>(2 * std::numbers::pi * uniform(dtype_of<T>));
    return {radius * std::sin(angle), radius * std::cos(angle)};
  }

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

// How many samples one block of words gives.
int64_t group_size(DType dtype) { return size_of(dtype) == 8 ? 2 : 4; }

// `first` starts a group.
void fill(Distribution distribution, DType dtype, PhiloxState state, int64_t first,
          std::span<double> samples) {
  const int64_t group = group_size(dtype);
  Stream stream({state.key, state.lane, state.block + first / group});
  if (distribution == Distribution::Normal) return fill_normal(samples, stream, dtype, INFINITY);
  if (distribution == Distribution::Uniform) {
    for (double& sample : samples) sample = stream.uniform(dtype);
    return;
  }
  // Each group of samples starts at a place of its own, however many its neighbours reject.
  for (int64_t i = 0; i < std::ssize(samples); i += group) {
    fill_normal(samples.subspan(i, std::min(group, std::ssize(samples) - i)),
                Stream({state.key, state.lane, state.block + (first + i) * kReserve / kWordsPerBlock}), dtype,
                2);
  }
}

void fill_bits(DType dtype, PhiloxState state, int64_t first, std::span<uint64_t> samples) {
  Stream stream({state.key, state.lane, state.block + first / group_size(dtype)});
  for (uint64_t& bits : samples) {
    bits = stream.word();
    if (size_of(dtype) == 8) bits |= uint64_t{stream.word()} << 32;
  }
}

}  // namespace

Tensor sample(Distribution distribution, DType dtype, const Shape& shape, PhiloxState state) {
  constexpr int64_t kBlock = 512;
  Tensor result(dtype, shape);
  for_each_range(ceil_div(result.size(), kBlock), 20.0 * kBlock, [&](int64_t block, int64_t end) {
    for (; block < end; ++block) {
      const int64_t first = block * kBlock, count = std::min(kBlock, result.size() - first);
      std::byte* const out = result.bytes() + first * size_of(dtype);
      if (distribution == Distribution::Bits) {
        uint64_t bits[kBlock];
        fill_bits(dtype, state, first, std::span(bits, count));
        convert_elements(DType::U64, bits, dtype, out, count);
      } else {
        double samples[kBlock];
        fill(distribution, dtype, state, first, std::span(samples, count));
        convert_elements(DType::F64, samples, dtype, out, count);
      }
    }
  });
  return result;
}

Tensor random(const ir::Random& op, const Shape& shape) {
  const uint64_t first = op.generator->advance(element_count(shape) * kReserve);
  return sample(op.distribution, op.dtype, shape, {op.generator->seed(), op.generator->seed2(), first});
}

}  // namespace thaw::reference
