#pragma once

// What a front end can tell about a model without running it.

#include <string>
#include <vector>

#include "thaw/model.h"

namespace thaw {

struct Report {
  struct OpCount {
    std::string op;
    int64_t count = 0;
    bool supported = true;
  };
  // Something that stops the outputs from being computed.
  struct Blocker {
    std::string op;                  // An op that Thaw lacks, or empty for any other cause.
    std::vector<std::string> nodes;  // Where it occurs.
    std::string message;             // Complete in itself. It may have a second line, with the next step.
  };
  // A node that freezing broke, and how it is read instead.
  struct Repair {
    std::string node;
    std::string op;
    std::string action;
  };

  std::string format;
  std::string path;
  std::string tensorflow_version;  // Empty if the file does not say.
  int graph_version = 0;
  std::vector<std::string> tags;
  std::vector<std::vector<std::string>> all_tag_sets;

  std::vector<Signature> signatures;
  std::string signature;  // The key of the one in use, or empty.
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;

  int64_t node_count = 0;  // In the whole file, functions included.
  int64_t function_count = 0;
  std::vector<OpCount> ops;     // On the way to the outputs; the commonest first.
  int64_t parameter_count = 0;  // Elements of the variables and the float or quantised arrays on that way.

  std::vector<Blocker> blockers;
  std::vector<Repair> repairs;
};

}  // namespace thaw
