// gRPC, as a generic service: every method's messages pass through as bytes.

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "transport/listeners.h"

namespace thaw::transport {
namespace {

using RpcHandler = Handler<RpcRequest, RpcResponse>;

// Counts the calls that a stop must wait for.
class Gate {
 public:
  bool enter() {
    const std::lock_guard lock(mutex_);
    if (!is_closed_) ++inside_;
    return !is_closed_;
  }

  void leave() {
    const std::lock_guard lock(mutex_);
    if (--inside_ == 0) emptied_.notify_all();
  }

  void close() {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
  }

  void wait_until_empty() {
    std::unique_lock lock(mutex_);
    emptied_.wait(lock, [&] { return inside_ == 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable emptied_;
  int inside_ = 0;
  bool is_closed_ = false;
};

std::optional<std::string> flattened(const grpc::ByteBuffer& buffer) {
  std::vector<grpc::Slice> slices;
  if (!buffer.Dump(&slices).ok()) return {};
  std::string bytes;
  bytes.reserve(buffer.Length());
  for (const grpc::Slice& slice : slices)
    bytes.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
  return bytes;
}

grpc::ByteBuffer buffer_of(std::string bytes) {
  auto* owner = new std::string(std::move(bytes));
  const auto release = [](void* string) { delete static_cast<std::string*>(string); };
  const grpc::Slice slice(owner->data(), owner->size(), release, owner);
  return {&slice, 1};
}

// Deletes itself when gRPC is done with it, which is never before it has finished the call.
class Call final : public grpc::ServerGenericBidiReactor {
 public:
  Call(grpc::GenericCallbackServerContext& context, const RpcHandler& handler, Gate& gate, bool is_stream)
      : context_(context), handler_(handler), gate_(gate), is_stream_(is_stream) {
    StartRead(&buffer_);
  }

 private:
  void OnReadDone(bool has_message) override {
    if (!has_message && is_stream_) return Finish(grpc::Status::OK);
    std::optional<std::string> message = has_message ? flattened(buffer_) : std::nullopt;
    if (!message) return Finish({grpc::INVALID_ARGUMENT, "the call has no request that can be read"});
    buffer_.Clear();
    if (!is_stream_ && !(has_entered_ = gate_.enter()))
      return Finish({grpc::UNAVAILABLE, "the server is stopping"});

    RpcRequest request{context_.method(), std::move(*message), context_.peer()};
    if (const auto deadline = context_.deadline(); deadline != std::chrono::system_clock::time_point::max())
      request.seconds_left =
          std::chrono::duration<double>(deadline - std::chrono::system_clock::now()).count();
    request.is_cancelled = [this] { return is_cancelled_.load(); };
    handler_(std::move(request), [this](RpcResponse response) { send(std::move(response)); });
  }

  void send(RpcResponse response) {
    if (response.code != grpc::OK)
      return Finish({static_cast<grpc::StatusCode>(response.code), response.message});
    buffer_ = buffer_of(std::move(response.message));
    is_stream_ ? StartWrite(&buffer_) : StartWriteAndFinish(&buffer_, {}, grpc::Status::OK);
  }

  void OnWriteDone(bool is_sent) override { is_sent ? StartRead(&buffer_) : Finish(grpc::Status::CANCELLED); }

  void OnCancel() override { is_cancelled_ = true; }

  void OnDone() override {
    if (has_entered_) gate_.leave();
    delete this;
  }

  grpc::GenericCallbackServerContext& context_;
  const RpcHandler& handler_;
  Gate& gate_;
  const bool is_stream_;
  bool has_entered_ = false;
  std::atomic<bool> is_cancelled_ = false;
  grpc::ByteBuffer buffer_;
};

std::shared_ptr<grpc::ServerCredentials> credentials_of(const std::optional<Tls>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(tls->verifies_clients
                                                ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                                                : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  options.pem_root_certs = tls->client_authority;
  options.pem_key_cert_pairs.push_back({tls->key, tls->certificate});
  return grpc::SslServerCredentials(options);
}

void add_argument(grpc::ServerBuilder& builder, const std::string& key, const std::string& value) {
  int number = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
  const bool is_number = error == std::errc() && end == value.data() + value.size();
  is_number ? builder.AddChannelArgument(key, number) : builder.AddChannelArgument(key, value);
}

class RpcListener final : public Listener, grpc::CallbackGenericService {
 public:
  RpcListener(RpcSettings settings, RpcHandler handler)
      : settings_(std::move(settings)), handler_(std::move(handler)) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    const bool is_ipv6 = settings_.host.find(':') != std::string::npos;
    const std::string address =
        (is_ipv6 ? "[" + settings_.host + "]:" : settings_.host + ":") + std::to_string(settings_.port);
    std::string places;
    for (const std::string& place : {settings_.port != 0 ? address : "",
                                     settings_.socket_path.empty() ? "" : "unix:" + settings_.socket_path}) {
      if (place.empty()) continue;
      builder.AddListeningPort(place, credentials_of(settings_.tls));
      places += (places.empty() ? "" : " and ") + place;
    }
    builder.SetMaxReceiveMessageSize(settings_.max_message_bytes);
    for (const auto& [key, value] : settings_.channel_arguments) add_argument(builder, key, value);
    // The first value of an argument counts. By gRPC's default, two servers would share a port unawares.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.RegisterCallbackGenericService(this);
    server_ = builder.BuildAndStart();
    if (!server_) {
      throw std::runtime_error("cannot listen for gRPC at " + places + "\nchoose a free port with --port" +
                               (settings_.tls ? ", and check the key and certificate" : ""));
    }
    for (const std::string& service : settings_.healthy_services)
      server_->GetHealthCheckService()->SetServingStatus(service, true);
  }

  ~RpcListener() override {
    close();
    gate_.wait_until_empty();
    // Shutdown() would cancel the calls that are still arriving, which clients do not retry as they do when a
    // connection closes. To close one may discard what the client has yet to receive, hence the pause.
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
    grpc_server_cancel_all_calls(server_->c_server());
    server_->Shutdown(std::chrono::system_clock::now());
  }

  void close() override {
    server_->GetHealthCheckService()->Shutdown();
    gate_.close();
  }

 private:
  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
    return new Call(*context, handler_, gate_,
                    std::ranges::count(settings_.streaming_methods, context->method()) > 0);
  }

  const RpcSettings settings_;
  const RpcHandler handler_;
  Gate gate_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

std::unique_ptr<Listener> listen_for_rpc(RpcSettings settings, RpcHandler handler) {
  return std::make_unique<RpcListener>(std::move(settings), std::move(handler));
}

}  // namespace thaw::transport
