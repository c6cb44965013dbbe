#pragma once

// Kernels that walk along an axis. None uses atomics, so each gives the same bits every time.

#include "map.cuh"

// A reducer has a Total, with none(), of(element, position), join(earlier, later) and result(total, count).

template <class T, class Float>
using Widest =
    Either<kIsFloat<T>, Either<sizeof(T) == 8, double, Float>, Either<kIsSigned<T>, int64, uint64>>;

#define REDUCER(Name, identity, function, ...)                             \
  template <class T, class Float = float>                                  \
  struct Name {                                                            \
    using Total = __VA_ARGS__;                                             \
    static DEVICE Total none() { return identity; }                        \
    static DEVICE Total of(T x, uint32) { return Working<T>(x); }          \
    static DEVICE Total join(Total a, Total b) { return function(a, b); }  \
    static DEVICE T result(Total total, uint32) { return cast<T>(total); } \
  }

REDUCER(reduce_sum, 0, op_add, Widest<T, Float>);
REDUCER(reduce_prod, 1, op_mul, Widest<T, double>);
REDUCER(reduce_min, extreme<T>(true), op_min, Working<T>);
REDUCER(reduce_max, extreme<T>(false), op_max, Working<T>);

template <class T>
struct reduce_mean : reduce_sum<T> {
  using Total = typename reduce_sum<T>::Total;
  static DEVICE T result(Total total, uint32 count) { return cast<T>(total / Total(count)); }
};

// As in TensorFlow, NaN never wins, and nor does an infinity at the losing end.
template <class T, bool kLargest>
struct reduce_position {
  struct Total {
    Working<T> best;
    uint32 position;
  };
  static DEVICE bool beats(Total a, Total b) { return kLargest ? a.best > b.best : a.best < b.best; }
  static DEVICE Total none() { return {extreme<T>(!kLargest), 0}; }
  static DEVICE Total of(T x, uint32 at) { return beats({x, at}, none()) ? Total{x, at} : none(); }
  static DEVICE Total join(Total a, Total b) {
    return beats(b, a) || (b.best == a.best && b.position < a.position) ? b : a;
  }
  static DEVICE int64 result(Total total, uint32) { return total.position; }
};

// How a block is shared out: kTeam threads work on each of kLines lines. Neighbouring threads take
// neighbouring elements, which lie either along a line or across the lines.
template <uint32 kLinesOf, uint32 kLengthOf, uint32 kTeamOf, bool kAlong>
struct Lines {
  static constexpr uint32 kLines = kLinesOf, kLength = kLengthOf, kTeam = kTeamOf;
  static constexpr uint32 kPerBlock = kThreads / kTeam, kBlocks = ceil_div(kLines, kPerBlock);
  static constexpr uint32 kNeighbour = kAlong ? 1 : kPerBlock;  // From a thread to the next of its team.

  const uint32 member = this_thread() / kNeighbour % kTeam;
  const uint32 line =
      this_block() % kBlocks * kPerBlock + (kAlong ? this_thread() / kTeam : this_thread() % kPerBlock);
};

// Each line is cut into kParts. Calls write(line, part, total of read(line, position)).
template <class Reducer, class Lines, uint32 kParts, class Read, class Write>
DEVICE void reduce(Read read, Write write) {
  using Total = typename Reducer::Total;
  constexpr uint32 kStride = kParts * Lines::kTeam, kSteps = ceil_div(Lines::kLength, kStride);
  constexpr uint32 kAtOnce = kSteps < 8 ? kSteps : 8;
  const Lines own;
  const uint32 part = this_block() / Lines::kBlocks, line = least(own.line, Lines::kLines - 1);
  await_inputs();

  Total total = Reducer::none();
  NO_UNROLL
  for (uint32 at = part * Lines::kTeam + own.member; at < Lines::kLength; at += kAtOnce * kStride) {
    Total terms[kAtOnce], few = Reducer::none();
    FOR(j, kAtOnce) terms[j] = read(line, least(at + j * kStride, Lines::kLength - 1));
    FOR(j, kAtOnce)
      if (at + j * kStride < Lines::kLength) few = Reducer::join(few, terms[j]);
    total = Reducer::join(total, few);
  }
  Total* const totals = shared<Total>() + this_thread();
  UNROLL
  for (uint32 half = Lines::kTeam / 2; half > 0; half /= 2) {
    if (own.member >= half && own.member < 2 * half) *totals = total;
    barrier();
    if (own.member < half) total = Reducer::join(total, totals[half * Lines::kNeighbour]);
  }
  if (own.member == 0 && own.line < Lines::kLines) write(line, part, total);
}

// Each thread totals a stretch of its line, and then goes over it again with the total of all before it.
template <class Reducer, class Lines, uint32 kInner, bool kExclusive, bool kReverse, class Kernel>
DEVICE void scan(const Kernel& kernel) {
  using Total = typename Reducer::Total;
  constexpr uint32 kLength = Lines::kLength, kStretch = ceil_div(kLength, Lines::kTeam);
  const Lines own;
  const uint32 begin = own.member * kStretch,
               end = own.line < Lines::kLines ? least(begin + kStretch, kLength) : 0;
  const auto place = [&](uint32 at) {
    return (own.line / kInner * kLength + (kReverse ? kLength - 1 - at : at)) * kInner + own.line % kInner;
  };
  const auto add = [&](Total total, uint32 at) {
    return Reducer::join(total, Reducer::of(kernel.operand0(place(at))[0], 0));
  };
  await_inputs();

  Total total = Reducer::none(), *const totals = shared<Total>() + this_thread();
  for (uint32 at = begin; at < end; ++at) total = add(total, at);
  *totals = total;
  barrier();
  total = Reducer::none();
  for (uint32 back = own.member; back > 0; --back)
    total = Reducer::join(total, *(totals - back * Lines::kNeighbour));
  for (uint32 at = begin; at < end; ++at) {
    const Total before = total;
    total = add(total, at);
    const auto result = Reducer::result(kExclusive ? before : total, 0);
    kernel.store(place(at), kernel.compute(place(at), &result));
  }
}

// Each element counts those of its row that come before it. NaN is the largest number.
template <uint32 kCount, uint32 kLength, uint32 kKept, bool kDescending, class T>
DEVICE void sort(const T* keys, T* values, int64* positions) {
  const uint32 i = this_task(), row = i / kLength, own = i % kLength;
  const auto is_less = [](Working<T> a, Working<T> b) { return a < b || (b != b && a == a); };
  await_inputs();
  if (i >= kCount) return;
  const T key = keys[i];
  uint32 rank = 0;
  for (uint32 at = 0; at < kLength && rank < kKept; ++at) {
    const T other = keys[row * kLength + at];
    rank += is_less(other, key) ? !kDescending : is_less(key, other) ? kDescending : at < own;
  }
  if (rank >= kKept) return;
  values[row * kKept + rank] = key;
  positions[row * kKept + rank] = own;
}

// A thread owns one column of every kOwners-th slice, and applies the updates to those in order.
template <uint32 kUpdates, uint32 kSlice, uint32 kOwners, class Kernel, class T, class Combine>
DEVICE void scatter(const Kernel& kernel, T* result, Combine combine) {
  const uint32 owner = this_task() / kSlice, column = this_task() % kSlice;
  await_inputs();
  for (uint32 update = 0; update < kUpdates && owner < kOwners; ++update) {
    const int32 slice = kernel.addressed_slice(update);
    if (slice < 0 || slice % kOwners != owner) continue;
    T& target = result[slice * kSlice + column];
    target = combine(target, kernel.operand2(update * kSlice + column)[0]);
  }
}
