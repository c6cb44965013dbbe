#pragma once

// The module that carries a server's requests and replies, as bytes, over HTTP and gRPC. It knows nothing of
// models, and is loaded on demand because gRPC is larger than the rest of Thaw.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace thaw::transport {

// A handler must not block. It responds exactly once: before it returns, or else from a thread of its own.
template <class Request, class Response>
using Handler = std::function<void(Request request, std::function<void(Response)> respond)>;

struct HttpRequest {
  static constexpr size_t kSpareBytes = 64;  // Of capacity after the body, for parsers that read ahead.

  std::string method;
  std::string target;
  std::string body;
  std::string peer;
  bool is_gzipped = false;
  bool has_web_origin = false;
  std::function<bool()> is_cancelled;  // Whether the client has hung up. Until the response.
};

struct HttpResponse {
  int status;
  std::string body;
  const char* content_type = "application/json";
};

struct HttpSettings {
  std::string host;
  int port;
  int threads;
  bool allows_any_origin;
  size_t max_body_bytes;
  size_t max_arriving_bytes;  // Of all the bodies that have been read in part.
  int max_connections;
  int transfer_seconds;  // For a request to arrive, and for a reply to be taken.
  int idle_seconds;
};

struct RpcRequest {
  std::string method;  // "/package.Service/Method".
  std::string message;
  std::string peer;  // As gRPC spells it: "ipv4:127.0.0.1:4321".
  std::optional<double> seconds_left;
  std::function<bool()> is_cancelled;  // Until the response.
};

struct RpcResponse {
  int code;
  std::string message;  // Unless the code is 0, the error's text.
};

struct Tls {
  std::string key;  // PEM, as are the others.
  std::string certificate;
  std::string client_authority;
  bool verifies_clients;
};

struct RpcSettings {
  std::string host;
  int port;  // Or 0.
  std::string socket_path;
  std::optional<Tls> tls;
  int max_message_bytes;
  std::vector<std::pair<std::string, std::string>> channel_arguments;
  std::vector<std::string> healthy_services;
  std::vector<std::string> streaming_methods;  // Their calls are any number of requests, each with a reply.
};

// Its destructor waits until the accepted requests have been answered.
class Listener {
 public:
  virtual ~Listener() = default;

  // Accepts no more.
  virtual void close() = 0;
};

// Both throw std::runtime_error if they cannot listen.
struct Module {
  std::unique_ptr<Listener> (*listen_for_http)(HttpSettings, Handler<HttpRequest, HttpResponse>);
  std::unique_ptr<Listener> (*listen_for_rpc)(RpcSettings, Handler<RpcRequest, RpcResponse>);
};

}  // namespace thaw::transport

extern "C" __attribute__((visibility("default"))) const thaw::transport::Module* thaw_transport_v1();
