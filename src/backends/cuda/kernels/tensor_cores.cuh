#pragma once

// Matrix products on the tensor cores.

#include "gemm.cuh"

// A warp's share of a tile, on the tensor cores: float16, or float32 rounded to TF32, summed in float32.
template <class T, uint32 kRowsOf, uint32 kColumnsOf>
struct TensorCores {
  using Total = float;
  static constexpr uint32 kRows = kRowsOf, kColumns = kColumnsOf, kStep = 32 / sizeof(T);

  template <class PanelB>
  static constexpr uint32 kSwap = 0;

  const uint32 lane = this_thread() % 32;
  float sums[kRows / 16][kColumns / 8][4] = {};

  // 16 rows by kStep, in quarters: the upper and lower rows of the first half of k, then those of the second.
  template <class Panel>
  DEVICE void read(const T* panel, uint32 (&to)[4]) const {
    if constexpr (Panel::kAlongDepth) {
      load_quarters<false>(to, panel + Panel::at(lane % 16, lane / 16 * (kStep / 2)));
    } else if constexpr (sizeof(T) == 2) {
      load_quarters<true>(to, panel + Panel::at(lane & 8, lane / 16 * 8 + lane % 8));
    } else {
      FOR(i, 4) to[i] = bit_cast<uint32>(panel[Panel::at(i % 2 * 8 + lane / 4, i / 2 * 4 + lane % 4)]);
    }
    if constexpr (sizeof(T) == 4)
      FOR(i, 4) to[i] = to_tf32_bits(bit_cast<float>(to[i]));
  }

  template <class PanelA, class PanelB>
  DEVICE void multiply(const T* left, const T* right) {
    uint32 a[kRows / 16][4], b[kColumns / 16][4];
    FOR(i, kRows / 16) read<PanelA>(left + PanelA::at(16 * i, 0), a[i]);
    FOR(j, kColumns / 16) read<PanelB>(right + PanelB::at(16 * j, 0), b[j]);
    FOR(i, kRows / 16)
      FOR(j, kColumns / 8) {
        multiply_fragments<sizeof(T) == 2>(sums[i][j], a[i], b[j / 2][j % 2], b[j / 2][j % 2 + 2]);
      }
  }

  template <class PanelA, class PanelB, uint32 kStride>
  DEVICE void write(float* tile) const {
    FOR(i, kRows / 16)
      FOR(j, kColumns / 8)
        FOR(half, 2) {
          lanes_at<2>(tile, (16 * i + 8 * half + lane / 4) * kStride + 8 * j + lane % 4 * 2) = {
              sums[i][j][2 * half], sums[i][j][2 * half + 1]};
        }
  }
};
