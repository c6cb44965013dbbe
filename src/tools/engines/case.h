#pragma once

// A model, what to feed it and what it should give. Manifests and case folders both come down to this.

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "io/download.h"
#include "thaw/model.h"
#include "tools/engines/compare.h"

namespace thaw::tools {

struct ModelSource {
  std::string path;
  LoadOptions options;
};

// Tensors on disk: one .npz, or for each name the stem of a TFOpTests pair of .csv and .shape files.
struct StoredTensors {
  std::string npz;
  std::map<std::string, std::string> stems;

  bool empty() const { return npz.empty() && stems.empty(); }
};

// An input that a manifest describes: by a generator and a shape, or by a JSON literal.
struct DescribedInput {
  std::string name;
  std::string generator;
  Shape shape;
  std::string literal;
};

struct OpsetRange {
  std::string domain;
  int min = 0;
  int max = 1 << 30;
  std::vector<int> excluded;
};

struct Case {
  std::string name;
  std::string folder;  // The manifest's, or the case's own.
  ModelSource model;   // With a download, its paths are relative to the unpacked folder.
  io::Download download;

  StoredTensors feeds;
  std::vector<DescribedInput> inputs;
  std::function<NamedTensors(const Model&)> given_feeds;  // Optional. They take precedence.
  bool has_made_up_feeds = false;
  std::vector<std::string> outputs;  // By default those that are expected, or else the model's.
  StoredTensors expected;
  StoredTensors intermediates;
  Tolerance tolerance;

  bool disabled = false;
  bool skip_tensorflow = false;
  bool force_input_shape = false;
  std::vector<OpsetRange> opsets;
  std::string unsupported;  // Why Thaw cannot even try it, if so.
};

}  // namespace thaw::tools
