#pragma once

// Matrix products on the tensor cores.

#include "gemm.cuh"

// A warp's share of a tile, on the tensor cores: float16, or float32 rounded to TF32, summed in float32.
template <class T, uint32 kRowsOf, uint32 kColumnsOf>
struct TensorCores {
  using Total = float;
  static constexpr uint32 kRows = kRowsOf, kColumns = kColumnsOf, kStep = 32 / sizeof(T);
  static constexpr bool kNeedsFiniteOperands = false;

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
  }

  template <class Panel>
  DEVICE void read_rounded(const T* panel, uint32 (&to)[4]) const {
    read<Panel>(panel, to);
    if constexpr (sizeof(T) == 4)
      FOR(i, 4) to[i] = to_tf32_bits(bit_cast<float>(to[i]));
  }

  template <class PanelA, class PanelB>
  DEVICE void multiply(const T* left, const T* right) {
    uint32 a[kRows / 16][4], b[kColumns / 16][4];
    FOR(i, kRows / 16) read_rounded<PanelA>(left + PanelA::at(16 * i, 0), a[i]);
    FOR(j, kColumns / 16) read_rounded<PanelB>(right + PanelB::at(16 * j, 0), b[j]);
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

// Float32 on the tensor cores, after Ootomo and Yokota (2022). Each operand is a TF32 number plus a TF32
// remainder, and three of the four products matter. Tensor cores truncate their sums, which over a long axis
// would add up to a bias, so they sum only kStep values of k and the ordinary cores do the rest.
template <class T, uint32 kRows, uint32 kColumns>
struct SplitTensorCores : TensorCores<T, kRows, kColumns> {
  static constexpr uint32 kStep = 16;
  static constexpr bool kNeedsFiniteOperands = true;  // An infinity's remainder is NaN.

  enum Term { kHigh, kLow };
  struct Fragment {
    uint32 terms[2][2][4];  // By Term, and by half of kStep.
  };

  template <class Panel>
  DEVICE Fragment read_split(const T* panel, uint32 row) const {
    Fragment fragment;
    FOR(half, 2) {
      uint32 whole[4];
      this->template read<Panel>(panel + Panel::at(row, 8 * half), whole);
      FOR(i, 4) {
        const uint32 high = fragment.terms[kHigh][half][i] = to_tf32_bits(bit_cast<float>(whole[i]));
        fragment.terms[kLow][half][i] = bit_cast<uint32>(bit_cast<float>(whole[i]) - bit_cast<float>(high));
      }
    }
    return fragment;
  }

  template <class PanelA, class PanelB>
  DEVICE void multiply(const T* left, const T* right) {
    Fragment b[kColumns / 16];
    FOR(j, kColumns / 16) b[j] = read_split<PanelB>(right, 16 * j);
    FOR(i, kRows / 16) {
      const Fragment a = read_split<PanelA>(left, 16 * i);
      float partial[kColumns / 8][4] = {};
      const auto add = [&](Term of_a, Term of_b) {
        FOR(half, 2)
          FOR(j, kColumns / 8) {
            const auto& quarters = b[j / 2].terms[of_b][half];
            multiply_fragments<false>(partial[j], a.terms[of_a][half], quarters[j % 2], quarters[j % 2 + 2]);
          }
      };
      add(kLow, kHigh);  // The small terms go first, or they would be truncated against the large.
      add(kHigh, kLow);
      add(kHigh, kHigh);
      FOR(j, kColumns / 8)
        FOR(l, 4) this->sums[i][j][l] += partial[j][l];
    }
  }
};
