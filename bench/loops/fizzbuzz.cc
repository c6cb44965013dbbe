// FizzBuzz in plain C++. Prints the median seconds of a call, and then the three counts.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

// `noipa` keeps the compiler from noticing that every call gives the same answer.
[[gnu::noipa]] std::array<int, 3> fizzbuzz(int n) {
  int fizz = 0, buzz = 0, both = 0;
  for (int i = 0; i < n; ++i) {
    if (i % 6 == 0) {
      ++both;
    } else if (i % 3 == 0) {
      ++buzz;
    } else if (i % 2 == 0) {
      ++fizz;
    }
  }
  return {fizz, buzz, both};
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const int n = std::atoi(argv[1]);
  std::array<int, 3> counts{};
  std::vector<double> seconds(2001);
  for (double& elapsed : seconds) {
    const auto start = std::chrono::steady_clock::now();
    counts = fizzbuzz(n);
    elapsed = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(seconds);
  std::printf("%g %d %d %d\n", seconds[seconds.size() / 2], counts[0], counts[1], counts[2]);
}
