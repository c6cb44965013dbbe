#pragma once

// One matrix product serves dense layers, convolutions and both their gradients:
//   result[batch, m, n] = sum over k of A(batch, m, k) * B(batch, n, k).
// An operand says where its elements are. Runs of kRun of them lie together, along k or across it. Those that
// do not exist are zeros of padding or, with kHasGaps, no terms at all.

#include "window.cuh"

template <uint32 kRowsOf, uint32 kDepthOf, bool kAlongDepthOf, uint32 kStride, uint32 kBatchStride>
struct Matrix {
  static constexpr uint32 kRows = kRowsOf, kDepth = kDepthOf, kRun = kAlongDepthOf ? kDepth : kRows;
  static constexpr bool kAlongDepth = kAlongDepthOf, kHasGaps = false;
  static DEVICE Place locate(uint32 batch, uint32 row, uint32 k) {
    return {batch * kBatchStride + (kAlongDepth ? row * kStride + k : k * kStride + row), true};
  }
};

// The inputs under each output pixel's window, or, backwards, the outputs whose windows cover each input.
template <class W, bool kBackwards>
struct Patches {
  static constexpr uint32 kRun = kBackwards ? W::kGroupFilters : W::kGroupChannels;
  static constexpr uint32 kRows = kBackwards ? W::kInputs : W::kOutputs, kDepth = W::kTaps * kRun;
  static constexpr bool kAlongDepth = true, kHasGaps = kBackwards;
  static DEVICE Place locate(uint32 group, uint32 row, uint32 k) {
    const Place pixel = kBackwards ? W::target(row, k / kRun) : W::source(row, k / kRun);
    return {(pixel.number * W::kGroups + group) * kRun + k % kRun, pixel.exists};
  }
};

// The weights that meet each input channel.
template <class W>
struct BackwardFilter {
  static constexpr uint32 kRun = W::kGroupFilters, kRows = W::kGroupChannels, kDepth = W::kTaps * kRun;
  static constexpr bool kAlongDepth = true;
  static DEVICE Place locate(uint32 group, uint32 row, uint32 k) {
    return {(k / kRun * kRows + row) * W::kFilters + group * kRun + k % kRun, true};
  }
};

template <class Operand>
struct Transposed {
  static constexpr uint32 kRows = Operand::kDepth, kDepth = Operand::kRows, kRun = Operand::kRun;
  static constexpr bool kAlongDepth = !Operand::kAlongDepth, kHasGaps = Operand::kHasGaps;
  static DEVICE Place locate(uint32 batch, uint32 row, uint32 k) { return Operand::locate(batch, k, row); }
};

// A piece of an operand in shared memory, laid out as it is in the device's, so that it is fetched without
// passing through registers. The padding spreads a warp's reads over all banks.
template <class T, class Operand, uint32 kRowsOf, uint32 kDepth>
struct Panel {
  static constexpr bool kAlongDepth = Operand::kAlongDepth;
  static constexpr uint32 kRows = kRowsOf, kWidth = kAlongDepth ? kDepth : kRows;
  static constexpr uint32 kStride = kWidth + (kAlongDepth ? 16 / sizeof(T) : 8);
  static constexpr uint32 kLines = kAlongDepth ? kRows : kDepth, kSize = kLines * kStride;

  static DEVICE uint32 at(uint32 row, uint32 k) {
    return kAlongDepth ? row * kStride + k : k * kStride + row;
  }

  template <uint32 kTeam>
  static DEVICE void load(T* panel, const T* source, uint32 batch, uint32 first_row, uint32 first_k) {
    constexpr uint32 kAligned = Operand::kRun & (0 - Operand::kRun);
    constexpr uint32 kLanes = kAligned < 16 / sizeof(T) ? kAligned : 16 / sizeof(T);
    constexpr uint32 kChunks = kWidth / kLanes, kTotal = kLines * kChunks;
    FOR(j, ceil_div(kTotal, kTeam)) {
      // Where it can, a thread keeps to one column, and works out its address once.
      const uint32 i = this_thread() + (kTeam % kChunks == 0 ? 0 : j * kTeam);
      const uint32 line = i / kChunks + (kTeam % kChunks == 0 ? j * (kTeam / kChunks) : 0);
      if (kTotal % kTeam != 0 && line >= kLines) break;
      const uint32 column = i % kChunks * kLanes;
      const uint32 row = first_row + (kAlongDepth ? line : column),
                   k = first_k + (kAlongDepth ? column : line);
      const Place place = Operand::locate(batch, row, k);
      const bool exists = place.exists & (Operand::kRows % kRows == 0 || row < Operand::kRows) &
                          (Operand::kDepth % kDepth == 0 || k < Operand::kDepth);
      fetch(&lanes_at<kLanes>(panel, line * kStride + column),
            &lanes_at<kLanes>(source, exists ? place.number : 0), exists);
    }
  }
};

// A warp's share of a tile, on the ordinary cores. Its threads form 4 rows by 8 columns, in the order that
// lets a 16-byte read of shared memory serve half a warp at once.
template <class T, uint32 kRowsOf, uint32 kColumnsOf>
struct Cores {
  using Total = Wrapping<T>;
  static constexpr uint32 kRows = kRowsOf, kColumns = kColumnsOf, kStep = 4;
  static constexpr int kM = kRows / 4, kN = kColumns / 8;

  const uint32 y = (this_thread() & 1) | (this_thread() >> 3 & 2), x = this_thread() >> 1 & 7;
  Total sums[kM][kN] = {};

  // The i-th row of one of kSharers threads.
  template <class Panel, uint32 kSharers>
  static DEVICE uint32 row(uint32 thread, uint32 i) {
    return Panel::kAlongDepth ? i * kSharers + thread : (i / 4 * kSharers + thread) * 4 + i % 4;
  }

  template <class Panel, uint32 kSharers, int kCount>
  static DEVICE void read(const T* panel, uint32 thread, Total (&to)[kStep][kCount]) {
    const T* const own = panel + Panel::at(row<Panel, kSharers>(thread, 0), 0);
    FOR(j, kCount) {
      const int i = Panel::kAlongDepth ? j : j / 4 * 4, k = Panel::kAlongDepth ? 0 : j % 4;
      const Vec<T, 4> run = lanes_at<4>(own, Panel::at(row<Panel, kSharers>(0, i), k));
      FOR(l, 4) (Panel::kAlongDepth ? to[l][i] : to[k][i + l]) = run[l];
    }
  }

  template <class PanelA, class PanelB>
  DEVICE void multiply(const T* left, const T* right) {
    Total a[kStep][kM], b[kStep][kN];
    read<PanelA, 4>(left, y, a);
    read<PanelB, 8>(right, x, b);
    FOR(k, kStep)
      FOR(i, kM)
        FOR(turn, kN) {
          const int j = i % 2 ? kN - 1 - turn : turn;  // Each product shares a register with the one before.
          sums[i][j] = multiply_add(a[k][i], b[k][j], sums[i][j]);
        }
  }

  // Neighbouring columns are written swapped. That puts each sum in the other register bank from the element
  // of B that it is read with, since 16-byte reads and writes both take aligned registers.
  template <class PanelB>
  static constexpr uint32 kSwap = !PanelB::kAlongDepth;

  template <class PanelA, class PanelB, uint32 kStride>
  DEVICE void write(Total* tile) const {
    constexpr int kLanes = PanelB::kAlongDepth ? 1 : 4;
    FOR(i, kM)
      FOR(j, kN / kLanes) {
        LET(Total, run, sums[i][j * kLanes + (l ^ kSwap<PanelB>)]);
        lanes_at<kLanes>(tile, row<PanelA, 4>(y, i) * kStride + row<PanelB, 8>(x, j * kLanes)) = run;
      }
  }
};

// A block computes kWarpsM by kWarpsN warps' worth of the result. kSlices such sets of warps take a part each
// of every kDepth values of k, so that a small result can keep many threads busy.
template <class WarpOf, uint32 kWarpsMOf, uint32 kWarpsNOf, uint32 kSlicesOf, uint32 kDepthOf,
          uint32 kStagesOf>
struct Tile {
  using Warp = WarpOf;
  static constexpr uint32 kWarpsM = kWarpsMOf, kWarpsN = kWarpsNOf, kSlices = kSlicesOf;
  static constexpr uint32 kRows = kWarpsM * Warp::kRows, kColumns = kWarpsN * Warp::kColumns;
  static constexpr uint32 kDepth = kDepthOf, kStages = kStagesOf, kTeam = 32 * kWarpsM * kWarpsN * kSlices;
};

// Asks for constants while the kernels before this one still run.
template <uint32 kTeam, class T>
DEVICE void prefetch_all(const T* elements, uint32 count) {
  constexpr uint32 kLine = 128 / sizeof(T);
  NO_UNROLL
  for (uint32 i = (this_block() + this_thread() * block_count()); i < count / kLine;
       i += block_count() * kTeam)
    prefetch(elements + i * kLine);
}

// For sums that have met a NaN or an infinity, which the fast way may have spread.
template <class A, class B, class T>
RARELY_CALLED Working<T> plain_sum(const T* left, const T* right, uint32 batch, uint32 m, uint32 n,
                                   uint32 first_k, uint32 count) {
  Working<T> sum = 0;
  NO_UNROLL
  for (uint32 k = first_k; k < least(first_k + count, A::kDepth); ++k) {
    const Place place = A::locate(batch, m, k);
    if (A::kHasGaps && !place.exists) continue;
    const Working<T> a = place.exists ? Working<T>(left[place.number]) : 0;
    sum = fma(a, Working<T>(right[B::locate(batch, n, k).number]), sum);
  }
  return sum;
}

// With kInterleaved, the result is [m, batch, n]. If there are more blocks than tiles, each takes `steps`
// times Tile::kDepth values of k, and the results of these parts follow one another.
template <class Tile, class A, class B, uint32 kBatches, bool kInterleaved, int kLanes, class Kernel, class T>
DEVICE void gemm(const Kernel& kernel, const T* left, const T* right, uint32 steps) {
  using Warp = typename Tile::Warp;
  using Total = typename Warp::Total;
  using PanelA = Panel<T, A, Tile::kRows, Tile::kDepth>;
  using PanelB = Panel<T, B, Tile::kColumns, Tile::kDepth>;
  constexpr uint32 kM = A::kRows, kN = B::kRows, kStages = Tile::kStages, kTeam = Tile::kTeam;
  constexpr uint32 kTilesM = ceil_div(kM, Tile::kRows), kTilesN = ceil_div(kN, Tile::kColumns);
  constexpr uint32 kStage = PanelA::kSize + PanelB::kSize, kShare = Tile::kDepth / Tile::kSlices;

  const uint32 m0 = this_block() / kTilesN % kTilesM * Tile::kRows,
               n0 = this_block() % kTilesN * Tile::kColumns;
  const uint32 batch = this_block() / (kTilesM * kTilesN) % kBatches;
  const uint32 part = this_block() / (kTilesM * kTilesN * kBatches), first_step = part * steps;
  steps = least(steps, ceil_div(A::kDepth, Tile::kDepth) - first_step);
  const uint32 number = this_thread() / 32, slice = number / (Tile::kWarpsM * Tile::kWarpsN);
  const uint32 warp_m = number / Tile::kWarpsN % Tile::kWarpsM * Warp::kRows;
  const uint32 warp_n = number % Tile::kWarpsN * Warp::kColumns;

  const auto load = [&](uint32 step, uint32 stage) {
    if (step < steps) {
      T* const panels = shared<T>() + stage * kStage;
      const uint32 k = (first_step + step) * Tile::kDepth;
      PanelA::template load<kTeam>(panels, left, batch, m0, k);
      PanelB::template load<kTeam>(panels + PanelA::kSize, right, batch, n0, k);
    }
    end_fetch_group();
  };
  await_inputs();
  NO_UNROLL
  for (uint32 step = 0; step < kStages - 1; ++step) load(step, step);

  Warp warp;
  NO_UNROLL
  for (uint32 step = 0, stage = 0, spare = kStages - 1; step < steps; ++step) {
    await_fetches<kStages - 2>();
    barrier();
    load(step + kStages - 1, spare);
    const T* const a = shared<T>() + stage * kStage + PanelA::at(warp_m, slice * kShare);
    const T* const b = shared<T>() + stage * kStage + PanelA::kSize + PanelB::at(warp_n, slice * kShare);
    FOR(j, kShare / Warp::kStep) {
      warp.template multiply<PanelA, PanelB>(a + PanelA::at(0, j * Warp::kStep),
                                             b + PanelB::at(0, j * Warp::kStep));
    }
    spare = stage;
    stage = stage + 1 == kStages ? 0 : stage + 1;
  }

  // The sums go through shared memory, to be added over the slices and written in whole rows.
  constexpr uint32 kStride = Tile::kColumns + 8, kRuns = Tile::kColumns / kLanes,
                   kSwap = Warp::template kSwap<PanelB>;
  barrier();
  warp.template write<PanelA, PanelB, kStride>(shared<Total>() + (slice * Tile::kRows + warp_m) * kStride +
                                               warp_n);
  barrier();

  constexpr uint32 kRounds = ceil_div(Tile::kRows * kRuns, kTeam), kAtOnce = kRounds % 4 == 0   ? 4
                                                                             : kRounds % 2 == 0 ? 2
                                                                                                : 1;
  NO_UNROLL
  for (uint32 first = 0; first < kRounds; first += kAtOnce) {
    typename Kernel::Results results[kAtOnce];
    Place places[kAtOnce];
    FOR(j, kAtOnce) {
      const uint32 i = (first + j) * kTeam + this_thread(), column = i % kRuns * kLanes;
      const uint32 row = least(i / kRuns, Tile::kRows - 1);
      Vec<Total, kLanes> sums;
      FOR(s, Tile::kSlices) {
        const auto terms =
            lanes_at<kLanes>(shared<Total>(), (s * Tile::kRows + row) * kStride + (column ^ kSwap / kLanes));
        FOR(l, kLanes) sums[l] = (s == 0 ? terms[l ^ kSwap % kLanes] : sums[l] + terms[l ^ kSwap % kLanes]);
      }
      const uint32 m = least(m0 + row, kM - 1), n = least(n0 + column, kN - kLanes);
      places[j] = {(part * kBatches * kM + (kInterleaved ? m * kBatches + batch : batch * kM + m)) * kN + n,
                   m == m0 + i / kRuns && row == i / kRuns && n == n0 + column};
      if constexpr (A::kHasGaps && kIsFloat<T>) {
        FOR(l, kLanes)
          if (sums[l] * 0 != 0) {
            sums[l] = plain_sum<A, B>(left, right, batch, m, n + l, first_step * Tile::kDepth,
                                      steps * Tile::kDepth);
          }
      }
      results[j] = kernel.compute(places[j].number, sums);
    }
    FOR(j, kAtOnce)
      if (places[j].exists) kernel.store(places[j].number, results[j]);
  }
}
