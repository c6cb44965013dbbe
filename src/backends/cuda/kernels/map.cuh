#pragma once

// What every kernel shares. A Kernel is generated, and holds the arguments. Given an element's position and
// the seed that a template has computed for it, its compute() evaluates the pointwise nodes that follow, and
// its store() writes their results. A template computes all that it can before it stores anything, because
// the compiler must assume that a store changes what the next load reads.

#include "scalar.cuh"

// Consecutive elements, which move in one instruction.
template <class T, int kLanes>
struct alignas(sizeof(T) * kLanes < 16 ? sizeof(T) * kLanes : 16) Vec {
  DEVICE T& operator[](int lane) { return lanes[lane]; }
  DEVICE const T& operator[](int lane) const { return lanes[lane]; }
  T lanes[kLanes];
};

// Unrolled.
#define FOR(name, count) \
  UNROLL                 \
  for (int name = 0; name < int(count); ++name)
#define LET(T, name, ...) \
  Vec<T, kLanes> name;    \
  FOR(l, kLanes) name[l] = __VA_ARGS__

template <int kLanes, class T>
DEVICE const Vec<T, kLanes>& lanes_at(const T* elements, uint32 i) {
  return *reinterpret_cast<const Vec<T, kLanes>*>(elements + i);
}
template <int kLanes, class T>
DEVICE Vec<T, kLanes>& lanes_at(T* elements, uint32 i) {
  return *reinterpret_cast<Vec<T, kLanes>*>(elements + i);
}

constexpr uint32 kThreads = 256;

DEVICE uint32 this_task() { return this_block() * kThreads + this_thread(); }

// The first failure of a run, as in fault.h.
struct Fault {
  uint64 precedence;
  uint32 lock;
  uint64 evidence[62];
};

template <class... Evidence>
RARELY_CALLED void report(volatile Fault* fault, uint32 node, uint32 position, Evidence... evidence) {
  const uint64 precedence = ~(uint64(node) << 32 | position);
  while (fault->precedence < precedence) {
    if (!try_lock(const_cast<uint32*>(&fault->lock))) continue;
    if (fault->precedence < precedence) {
      fault->precedence = precedence;
      int next = 0;
      ((fault->evidence[next++] = bit_cast<uint64>(evidence)), ...);
    }
    unlock(const_cast<uint32*>(&fault->lock));
  }
}

template <int kLanes, uint32 kCount, class Kernel, class Seed>
DEVICE void map(const Kernel& kernel, Seed seed) {
  await_inputs();
  const uint32 i = this_task() * kLanes;
  if (i < kCount) kernel.store(i, kernel.compute(i, seed(i)));
}

template <int kLanes, uint32 kCount, class Kernel>
DEVICE void map(const Kernel& kernel) {
  map<kLanes, kCount>(kernel, [](uint32) { return 0; });
}

// Seeds are the sums of so many arrays, in order.
template <int kLanes, uint32 kCount, uint32 kParts, class Kernel, class T>
DEVICE void map_sums(const Kernel& kernel, const T* parts) {
  map<kLanes, kCount>(kernel, [&](uint32 i) {
    LET(Wrapping<T>, sums, 0);
    constexpr uint32 kAtOnce = kParts < 16 ? kParts : 16;
    for (uint32 first = 0; first < kParts; first += kAtOnce) {
      Vec<T, kLanes> terms[kAtOnce] = {};
      FOR(j, kAtOnce)
        if (first + j < kParts) terms[j] = lanes_at<kLanes>(parts, (first + j) * kCount + i);
      FOR(j, kAtOnce)
        FOR(l, kLanes) sums[l] += Wrapping<T>(terms[j][l]);
    }
    return sums;
  });
}

// Seeds are the transpose of a matrix, with each of its columns scaled.
template <uint32 kRows, uint32 kColumns, class Kernel, class T>
DEVICE void map_transpose(const Kernel& kernel, const T* matrix, const T* factors = nullptr) {
  map<1, kRows * kColumns>(kernel, [&](uint32 i) {
    const T x = matrix[i % kRows * kColumns + i / kRows];
    return Vec<T, 1>{factors ? op_mul(x, factors[i / kRows]) : x};
  });
}
