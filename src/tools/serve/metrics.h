#pragma once

// Counters and histograms under TensorFlow Serving's names, in Prometheus's text format.

#include <array>
#include <chrono>
#include <map>
#include <mutex>
#include <string>

namespace thaw::serve {

using Clock = std::chrono::steady_clock;

inline double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

// metrics.cc has each one's labels.
enum class Metric {
  RequestCount,
  RequestLatency,
  RuntimeLatency,
  WarmupLatency,
  ExampleCounts,
  ExampleTotal,
  QueuingLatency
};

// Thread-safe. Each set of labels is kept for good, so no label may be a client's free choice.
class Metrics {
 public:
  using Labels = std::array<std::string, 3>;

  void add(Metric metric, Labels labels, double value = 1);

  std::string text() const;

 private:
  static constexpr int kBounds = 33;

  struct Series {
    double sum = 0;
    std::array<int64_t, kBounds + 1> counts{};
  };

  mutable std::mutex mutex_;
  std::map<Metric, std::map<Labels, Series>> series_;
};

}  // namespace thaw::serve
