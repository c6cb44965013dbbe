#pragma once

// What check, record and bench share.

#include "cli/options.h"
#include "harness/case.h"
#include "harness/engine.h"

namespace thaw::cli {

// --python, --cache, --timeout and --verbose; and --against and --opset.
struct PeerOptions {
  void declare(Options& options);
  void declare_against(Options& options);

  harness::EngineOptions engine_options() const;
  std::vector<std::string> peers() const;

  harness::EngineOptions engines;
  std::vector<std::string> against;
};

// --rtol and --atol, where they are given.
struct ToleranceOptions {
  void declare(Options& options);
  void apply_to(harness::Tolerance& tolerance) const;

  std::optional<std::string> rtol;
  std::optional<std::string> atol;
};

// The case that MODEL is the folder of, or else MODEL with its feeds: random ones, if none are given.
harness::Case case_of(const ModelOptions& model, const FeedOptions& feeds);

// Options on the command line override what a case says about its model and its feeds.
void apply_model_options(const ModelOptions& model, harness::Case& target);
void apply_feed_options(const FeedOptions& feeds, harness::Case& target);

}  // namespace thaw::cli
