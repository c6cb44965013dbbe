#pragma once

// What check, record and bench share.

#include "tools/check/case_source.h"
#include "tools/cli/options.h"
#include "tools/engines/engine.h"

namespace thaw::cli {

// --python, --cache, --timeout and --verbose; and --against and --opset.
struct PeerOptions {
  void declare(Options& options);
  void declare_against(Options& options);

  tools::EngineOptions engine_options() const;
  std::vector<std::string> peers() const;

  tools::EngineOptions engines;
  std::vector<std::string> against;
};

// --rtol and --atol, where they are given.
struct ToleranceOptions {
  void declare(Options& options);
  tools::GivenTolerance parse() const;

  std::optional<std::string> rtol;
  std::optional<std::string> atol;
};

tools::CaseSource case_source(const ModelOptions& model, const FeedOptions& feeds);

}  // namespace thaw::cli
