#include "tools/check/reports.h"

#include "base/error.h"
#include "base/text.h"

namespace thaw::tools {
namespace {

// A spreadsheet takes a cell that starts with one of these for a formula, quoted or not.
std::string csv_text(std::string_view text) {
  std::string cell = printable(text);
  if (cell.find_first_of("=+-@") == 0) cell.insert(0, "'");
  return cell.find_first_of(",;\"") == std::string::npos ? cell : '"' + replace_all(cell, "\"", "\"\"") + '"';
}

}  // namespace

std::vector<std::string> details_of(const CheckResult& result) {
  std::vector<std::string> lines;
  for (const Verdict& verdict : result.verdicts) {
    const std::string& text = verdict.problem.empty() ? verdict.comparison.mismatch : verdict.problem;
    if (!text.empty() && !result.reason.ends_with(text)) lines.push_back(verdict.reference + ": " + text);
  }
  if (const std::optional<Divergence>& found = result.divergence) {
    lines.push_back(fmt::format("first wrong: {}, {}{}{}", quote(found->tensor), found->op,
                                found->inputs.empty() ? "" : " of ", found->inputs));
    lines.push_back(fmt::format("{}; relative error {:.2g}", found->comparison.mismatch,
                                found->comparison.relative_error));
    if (found->only_when_fused)
      lines.emplace_back("it is right when the tensors before it are fetched too, so a fusion is at fault");
    if (found->only_a_tie)
      lines.emplace_back(
          "it is right on the reference's own inputs, so rounding has only broken a tie the other way");
    lines.push_back(found->saved.empty() ? "--save-node FOLDER saves that node alone as a small case"
                                         : found->saved);
  }
  lines.insert(lines.end(), result.notes.begin(), result.notes.end());
  for (std::string& line : lines) line = replace_all(line, "\n", "; ");
  return lines;
}

std::string junit_xml(const std::string& suite, const std::vector<CheckResult>& results) {
  std::string cases;
  int failures = 0, skipped = 0;
  double seconds = 0;
  for (const CheckResult& result : results) {
    seconds += result.seconds;
    cases += fmt::format("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">\n", xml_text(suite),
                         xml_text(result.name), result.seconds);
    if (result.status != Status::Passed) {
      ++(result.fails_the_run() ? failures : skipped);
      cases += fmt::format("      <{} message=\"{}: {}\"/>\n", result.fails_the_run() ? "failure" : "skipped",
                           name_of(result.status), xml_text(replace_all(result.reason, "\n", "; ")));
    }
    std::string details;
    for (const std::string& line : details_of(result)) details += xml_text(line) + "\n";
    if (!details.empty()) cases += fmt::format("      <system-out>{}</system-out>\n", details);
    cases += "    </testcase>\n";
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\" time=\"{:.3f}\">\n"
      "{}  </testsuite>\n</testsuites>\n",
      xml_text(suite), results.size(), failures, skipped, seconds, cases);
}

std::string perf_csv(const std::vector<CheckResult>& results) {
  std::string csv = "test,tensorflow,onnx,thaw\n";
  for (const CheckResult& result : results) {
    if (result.status == Status::Skipped || result.status == Status::Unsupported) continue;
    csv += csv_text(result.name);
    for (const char* engine : {kTensorFlow, kOnnxRuntime, kThaw}) {
      const auto found = result.call_seconds.find(engine);
      csv += fmt::format(",{:.5g}", found == result.call_seconds.end() ? 0 : 1e3 * found->second);
    }
    csv += "\n";
  }
  return csv;
}

}  // namespace thaw::tools
