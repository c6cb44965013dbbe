#pragma once

// Comparing an engine's answers with recorded ones, or with other engines'.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/check/divergence.h"
#include "tools/engines/case.h"
#include "tools/engines/engine.h"

namespace thaw::tools {

struct CheckOptions {
  std::string backend = kThaw;       // The engine under test.
  std::vector<std::string> against;  // Peers to compare it with, besides what a case expects.
  EngineOptions engines;
  bool offline = false;     // Skip what would have to be downloaded.
  bool timed = false;       // Also time each engine that ran.
  std::string onnx_folder;  // Receives the exports that ONNX Runtime ran.
  std::string node_folder;  // Receives each first diverging node as a case.
};

enum class Status { Passed, Failed, Unchecked, Skipped, Unsupported };

// "passed", "ran, unchecked".
const char* name_of(Status status);

// How the backend's outputs stand to one reference.
struct Verdict {
  std::string reference;  // "expected", or a peer.
  std::string problem;    // Why there was nothing to compare with, if so.
  Comparison comparison;
};

struct CheckResult {
  std::string name;
  Status status = Status::Failed;
  std::string reason;  // Unless it passed.
  std::vector<Verdict> verdicts;
  std::optional<Divergence> divergence;
  std::vector<std::string> notes;
  std::map<std::string, double> call_seconds;  // By engine, if timed.
  double seconds = 0;
  bool waived = false;  // The case itself rules out every peer that it was to be compared with.

  bool fails_the_run() const { return status == Status::Failed || (status == Status::Unchecked && !waived); }
};

// Whether something was compared, and nothing failed.
bool all_pass(const std::vector<CheckResult>& results);

// The cases that match a pattern: a name, a folder of cases, or a name with * and ?. Several patterns may be
// joined by commas. A case that is named in full is no longer disabled. Throws if a pattern matches nothing.
std::vector<Case> select_cases(const std::vector<Case>& cases, const std::vector<std::string>& patterns);

// Keeps its engines from one case to the next.
class Checker {
 public:
  explicit Checker(CheckOptions options);

  // Whatever goes wrong is in the result.
  CheckResult check(Case source);

 private:
  std::string reason_to_skip(const Case& source) const;
  void run(const Case& source, CheckResult& result);
  NamedTensors run_engine(Engine& engine, const Job& job, CheckResult& result) const;
  void trace(const Case& source, const Job& job, CheckResult& result);

  CheckOptions options_;
  Engine backend_;
  std::vector<Engine> peers_;
};

}  // namespace thaw::tools
