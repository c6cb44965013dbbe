#include "transport/listeners.h"

const thaw::transport::Module* thaw_transport_v1() {
  static constexpr thaw::transport::Module kModule{thaw::transport::listen_for_http,
                                                   thaw::transport::listen_for_rpc};
  return &kModule;
}
