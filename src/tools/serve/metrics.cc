#include "tools/serve/metrics.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace thaw::serve {
namespace {

struct Family {
  Metric metric;
  std::string_view name;
  std::array<std::string_view, 3> labels;

  // A histogram's bounds are first * growth^i. A counter has none.
  int bounds = 0;
  double first = 0, growth = 0;
};

constexpr Family kFamilies[] = {
    {Metric::RequestCount, "request_count", {"model_name", "status"}},
    {Metric::RequestLatency, "request_latency", {"model_name", "API", "entrypoint"}, 33, 10, 1.8},
    {Metric::RuntimeLatency, "runtime_latency", {"model_name", "API", "runtime"}, 33, 10, 1.8},
    {Metric::WarmupLatency, "model_warmup_latency", {"model_path", "status"}, 33, 10, 1.8},
    {Metric::ExampleCounts, "request_example_counts", {"model"}, 15, 1, 2},
    {Metric::ExampleTotal, "request_example_count_total", {"model"}},
    {Metric::QueuingLatency, "batching_session:queuing_latency", {"thread_pool_name"}, 33, 100, 1.2},
};

const Family& family_of(Metric metric) { return *std::ranges::find(kFamilies, metric, &Family::metric); }

std::string label_list(const Family& family, const Metrics::Labels& values) {
  std::vector<std::string> labels;
  for (size_t i = 0; i < values.size() && !family.labels[i].empty(); ++i) {
    const std::string escaped = replace_all(replace_all(printable(values[i]), "\\", "\\\\"), "\"", "\\\"");
    labels.push_back(fmt::format("{}=\"{}\"", family.labels[i], escaped));
  }
  return join(labels, ",");
}

}  // namespace

void Metrics::add(Metric metric, Labels labels, double value) {
  const Family& family = family_of(metric);
  int bucket = 0;
  for (double bound = family.first; bucket < family.bounds && value > bound; bound *= family.growth) ++bucket;
  const std::lock_guard lock(mutex_);
  Series& series = series_[metric][std::move(labels)];
  series.sum += value;
  ++series.counts[bucket];
}

std::string Metrics::text() const {
  const auto snapshot = [&] {
    const std::lock_guard lock(mutex_);
    return series_;
  }();
  std::string text;
  for (const auto& [metric, members] : snapshot) {
    const Family& family = family_of(metric);
    const std::string name = fmt::format(":tensorflow:serving:{}", family.name);
    text += fmt::format("# TYPE {} {}\n", name, family.bounds > 0 ? "histogram" : "counter");
    for (const auto& [values, series] : members) {
      const std::string labels = label_list(family, values);
      if (family.bounds == 0) {
        text += fmt::format("{}{{{}}} {}\n", name, labels, series.sum);
        continue;
      }
      int64_t count = 0;
      for (int bucket = 0; bucket <= family.bounds; ++bucket) {
        const std::string bound = bucket < family.bounds
                                      ? fmt::format("{:g}", family.first * std::pow(family.growth, bucket))
                                      : "+Inf";
        text += fmt::format("{}_bucket{{{},le=\"{}\"}} {}\n", name, labels, bound,
                            count += series.counts[bucket]);
      }
      text += fmt::format("{0}_sum{{{1}}} {2}\n{0}_count{{{1}}} {3}\n", name, labels, series.sum, count);
    }
  }
  return text;
}

}  // namespace thaw::serve
