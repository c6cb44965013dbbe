// Prints the float32 GFLOP/s of independent FMAs on the given number of threads.
// Build with -O2 -march=native -mtune=generic -ffp-contract=fast.

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#ifdef __AVX512F__
constexpr int kBytes = 64;
#elif defined(__AVX2__)
constexpr int kBytes = 32;
#else
constexpr int kBytes = 16;
#endif

using Vector = float __attribute__((vector_size(kBytes)));

constexpr int kSums = 12;  // More than the FMA units' latency times their number.
constexpr long kSteps = 20'000'000;

void spin(float seed) {
  Vector sums[kSums];
  for (int i = 0; i < kSums; ++i) sums[i] = Vector{} + seed * static_cast<float>(i);
  const Vector factor = Vector{} + seed;
  for (long step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  for (const Vector& sum : sums) {
    [[maybe_unused]] volatile float kept = sum[0];
  }
}

int main(int argc, char** argv) {
  const int threads = argc > 1 ? std::atoi(argv[1]) : 1;
  const auto start = std::chrono::steady_clock::now();
  {
    std::vector<std::jthread> team;
    for (int i = 0; i < threads; ++i) team.emplace_back(spin, 1.0F / static_cast<float>(argc + 1));
  }
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  std::printf("%.0f\n", 2e-9 * threads * kSteps * kSums * kBytes / sizeof(float) / seconds.count());
}
