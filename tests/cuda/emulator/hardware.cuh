#pragma once

// src/backends/cuda/kernels/hardware.cuh for the host's compiler. It includes nothing, and so compiles
// quickly.

#define DEVICE inline
#define RARELY_CALLED
#define UNROLL
#define NO_UNROLL
#define memcpy __builtin_memcpy

#include "thread.h"

static const EmulatedThread* current;

#define ENTRY(threads, resident)                                                     \
  extern "C" void thaw_kernel(const EmulatedThread* thread, const void* arguments) { \
    current = thread;                                                                \
    static_cast<const Kernel*>(arguments)->run();                                    \
  }

inline unsigned this_thread() { return current->number; }
inline unsigned this_block() { return current->block; }
inline unsigned block_count() { return current->blocks; }
inline void barrier() { current->barrier(); }
template <class T>
T* shared() {
  return static_cast<T*>(current->shared);
}

inline void await_inputs() {}
inline void prefetch(const void*) {}
template <class Chunk>
void fetch(Chunk* to, const Chunk* from, bool exists) {
  *to = exists ? *from : Chunk{};
}
inline void end_fetch_group() {}
template <int>
void await_fetches() {}

inline unsigned short to_half_bits(float x) { return current->to_half_bits(x); }
inline float from_half_bits(unsigned short bits) { return current->from_half_bits(bits); }
inline unsigned to_tf32_bits(float x) { return (__builtin_bit_cast(unsigned, x) + 0x1000) & ~0x1fffU; }

// What each thread of this one's warp offers. All warps of a block must call it together.
template <class T>
const T* exchange(const T& offered) {
  static T offers[1024];
  barrier();
  offers[this_thread()] = offered;
  barrier();
  return offers + this_thread() / 32 * 32;
}

template <bool kTransposed>
void load_quarters(unsigned (&to)[4], const void* row) {
  const auto* rows = exchange(static_cast<const unsigned short*>(row));
  const unsigned group = this_thread() % 32 / 4, first = this_thread() % 4 * 2;
  for (int i = 0; i < 4; ++i, rows += 8) {
    const auto at = [&](unsigned column) -> unsigned {
      return kTransposed ? rows[column][group] : rows[group][column];
    };
    to[i] = at(first) | at(first + 1) << 16;
  }
}

template <bool kHalves>
void multiply_fragments(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  struct Fragments {
    float words[6][2];
  } own = {};
  for (int i = 0; i < 6; ++i) {
    const unsigned word = i < 4 ? a[i] : i == 4 ? b0 : b1;
    own.words[i][0] = kHalves ? from_half_bits(word) : __builtin_bit_cast(float, word & ~0x1fffU);
    own.words[i][1] = kHalves ? from_half_bits(word >> 16) : 0;
  }
  const Fragments* lanes = exchange(own);
  for (unsigned i = 0; i < 4; ++i) {
    const Fragments *row = lanes + this_thread() % 32 / 4 * 4,
                    *column = lanes + (this_thread() % 4 * 2 + i % 2) * 4;
    for (int k = 0; k < 16; ++k)
      c[i] += row[k / 2 % 4].words[i / 2 + k / 8 * 2][k % 2] * column[k / 2 % 4].words[4 + k / 8][k % 2];
  }
}

inline int count_bits(unsigned long long x) { return __builtin_popcountll(x); }
inline bool try_lock(unsigned*) { return true; }
inline void unlock(unsigned*) {}

#define MATH(name)                                                        \
  template <class T, class... Rest>                                       \
  T name(T x, Rest... rest) {                                             \
    if constexpr (sizeof(T) == 4) return __builtin_##name##f(x, rest...); \
    return __builtin_##name(x, rest...);                                  \
  }
// clang-format off
MATH(fabs) MATH(rint) MATH(floor) MATH(ceil) MATH(sqrt) MATH(exp) MATH(expm1) MATH(log) MATH(log1p) MATH(erf)
MATH(erfc) MATH(sin) MATH(cos) MATH(tan) MATH(asin) MATH(acos) MATH(atan) MATH(sinh) MATH(cosh) MATH(tanh)
MATH(asinh) MATH(acosh) MATH(atanh) MATH(fmod) MATH(pow) MATH(atan2) MATH(fma)
    // clang-format on
