#include "tools/cli/tables.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"
#include "base/text.h"

namespace thaw::cli {
namespace {

std::string rate(const StepProfile& step) {
  return step.flops > 0 && step.seconds > 0 ? fmt::format("{:.1f}", step.flops / step.seconds / 1e9) : "";
}

}  // namespace

std::string figure(double value) {
  const int decimals = value > 0 ? std::clamp(2 - static_cast<int>(std::floor(std::log10(value))), 0, 6) : 0;
  return fmt::format("{:.{}f}", value, decimals);
}

void print_table(std::string_view alignment, std::vector<Row> rows) {
  std::vector<size_t> widths(alignment.size());
  for (Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = printable(row[i]);
      if (row.size() == widths.size() || i + 1 < row.size()) widths[i] = std::max(widths[i], row[i].size());
    }
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const bool left = alignment[i] == '<' || row.size() < widths.size();
      line += left ? fmt::format("{:<{}}  ", row[i], widths[i]) : fmt::format("{:>{}}  ", row[i], widths[i]);
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void print_profile(const Profile& profile) {
  StepProfile total;
  std::map<std::string, StepProfile> by_op;
  for (const StepProfile& step : profile) {
    for (StepProfile* sum : {&total, &by_op[step.op]}) {
      sum->seconds += step.seconds;
      sum->flops += step.flops;
    }
  }
  const auto costs = [&](const StepProfile& step) -> Row {
    return {fmt::format("{:.3f}", 1e3 * step.seconds),
            fmt::format("{:.1f}%", 100 * step.seconds / total.seconds), rate(step)};
  };
  std::vector<Row> steps = {{"ms", "share", "GFLOP/s", "op", "result", "node", "algorithm"}};
  for (const StepProfile& step : profile) {
    Row& row = steps.emplace_back(costs(step));
    row.insert(row.end(), {step.op, step.result, step.name, step.algorithm});
  }
  std::multimap<double, std::string, std::greater<>> slowest_first;
  for (const auto& [op, sum] : by_op) slowest_first.emplace(sum.seconds, op);
  std::vector<Row> ops = {{"ms", "share", "GFLOP/s", "op"}};
  for (const auto& entry : slowest_first)
    ops.emplace_back(costs(by_op[entry.second])).push_back(entry.second);
  ops.emplace_back(costs(total)).emplace_back("all");
  fmt::print("\n");
  print_table(">>><<<<", steps);
  fmt::print("\n");
  print_table(">>><", ops);
}

}  // namespace thaw::cli
