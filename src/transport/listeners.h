#pragma once

// What the module's table points to.

#include "transport/module.h"

namespace thaw::transport {

std::unique_ptr<Listener> listen_for_http(HttpSettings settings, Handler<HttpRequest, HttpResponse> handler);
std::unique_ptr<Listener> listen_for_rpc(RpcSettings settings, Handler<RpcRequest, RpcResponse> handler);

}  // namespace thaw::transport
