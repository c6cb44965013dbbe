#pragma once

// The methods of the gRPC port.

#include "tools/serve/dispatcher.h"
#include "transport/module.h"

namespace thaw::serve {

inline const std::vector<std::string> kReflectionMethods = {
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
};

struct RpcApi {
  using Respond = std::function<void(transport::RpcResponse)>;

  void operator()(transport::RpcRequest call, Respond respond) const;

  Dispatcher& dispatcher;
  Catalog& catalog;
  bool allows_remote_reload = false;
};

}  // namespace thaw::serve
