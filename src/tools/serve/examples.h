#pragma once

// Classify and regress: signatures that take serialised tf.Examples, and have outputs of agreed names.

#include "tools/serve/work.h"

namespace thaw::serve {

enum class ExampleMethod { Classify, Regress };

std::string_view method_name_of(ExampleMethod method);

// The context's features are added to each example, whose own take precedence.
Tensor examples_with_context(const std::vector<std::string_view>& examples, std::string_view context,
                             size_t max_bytes);

// Throws unless the signature suits the method.
Query example_query(ExampleMethod method, const Signature& signature, Tensor examples,
                    const Context& context);

// Both [examples, classes]. What the model does not give is empty or zero.
struct Classes {
  Classes(const NamedTensors& results, int64_t examples);

  Tensor labels, scores;
};

// One float for each example.
Tensor regressions_in(const NamedTensors& results, int64_t examples);

}  // namespace thaw::serve
