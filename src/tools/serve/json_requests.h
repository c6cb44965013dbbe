#pragma once

// The bodies of REST's predict, classify and regress.

#include "tools/serve/servable.h"

namespace thaw::serve {

// Finds a signature by its key, which may be empty.
using SignatureFinder = FunctionRef<const Signature&(std::string_view key)>;

struct PredictRequest {
  Query query;
  bool is_in_rows;  // It has "instances", and not "inputs".
};

// A tensor's shape comes from the nesting alone, and its dtype from the signature.
PredictRequest parse_predict_request(std::string body, SignatureFinder find);

struct ExamplesRequest {
  std::string signature;
  std::string context;  // A serialised tf.Example, as each of the others is.
  std::vector<std::string> examples;
};

ExamplesRequest parse_examples_request(std::string body);

}  // namespace thaw::serve
