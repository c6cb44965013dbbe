#pragma once

// What a request comes to, whichever protocol it came by.

#include "tools/serve/catalog.h"

namespace thaw::serve {

// What reading a request may depend on.
struct Context {
  std::function<std::shared_ptr<Servable>(const ModelSpec&)> find;
  size_t max_bytes = INT32_MAX;  // Of its tensors, once they are decoded.
  bool checks_method_names = false;
  bool replies_with_tensor_content = false;
};

// Queries to run, and then the reply to make of their results.
struct Work {
  using Reply = std::function<std::string(const std::vector<NamedTensors>& results)>;

  static Work done(std::string reply) {
    return {.reply = [reply = std::move(reply)](const auto&) { return reply; }};
  }

  std::shared_ptr<Servable> servable;
  std::vector<Query> queries;
  Reply reply;
};

// Throws if the request is at fault.
using Reader = std::function<Work(std::string request, const Context& context)>;

}  // namespace thaw::serve
