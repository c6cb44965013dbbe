#pragma once

// What check, record and bench share.

#include "tools/cli/options.h"
#include "tools/engines/case.h"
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
  void apply_to(tools::Tolerance& tolerance) const;

  std::optional<std::string> rtol;
  std::optional<std::string> atol;
};

// The case that MODEL is the folder of, or else MODEL with its feeds: random ones, if none are given.
tools::Case case_of(const ModelOptions& model, const FeedOptions& feeds);

// Options on the command line override what a case says about its model and its feeds.
void apply_model_options(const ModelOptions& model, tools::Case& target);
void apply_feed_options(const FeedOptions& feeds, tools::Case& target);

}  // namespace thaw::cli
