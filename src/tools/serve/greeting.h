#pragma once

// What the server says when it is ready.

#include "tools/serve/catalog.h"

namespace thaw::serve {

// Where it listens, who can reach it there, and a command to try.
std::string greeting(const transport::RpcSettings& rpc, const transport::HttpSettings& http,
                     const Catalog& catalog);

}  // namespace thaw::serve
