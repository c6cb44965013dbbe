#pragma once

// From what a user names and gives to the cases that are meant.

#include "tools/engines/case.h"

namespace thaw::tools {

struct GivenTolerance {
  void apply_to(Tolerance& tolerance) const;

  std::optional<double> rtol;
  std::optional<double> atol;
};

// Whatever is set here overrides what a case says about its model and its feeds.
struct CaseSource {
  using Note = std::function<void(const std::string&)>;

  ModelSource model;         // Its path may also be a manifest, a case's folder or a tree of those.
  bool is_manifest = false;  // Whatever its name.
  std::function<NamedTensors(const Model&)> feeds;
  bool feeds_are_made_up = false;
  std::vector<std::string> outputs;
  GivenTolerance tolerance;
  Note note;  // Is told of the choices that are made on the user's behalf.
};

// The case that the path is the folder of, or else the model with its feeds: random ones, if none are given.
Case case_of(const CaseSource& source);

// Throws if the source is one model, and that or its feeds cannot be read.
std::vector<Case> cases_of(const CaseSource& source);

}  // namespace thaw::tools
