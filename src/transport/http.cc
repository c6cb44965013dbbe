// HTTP/1.1, with Boost.Beast. Each connection is a coroutine that stays on one thread, so nothing is locked.

#include <poll.h>

#include <atomic>
#include <list>
#include <thread>
#include <utility>

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include "transport/listeners.h"

namespace thaw::transport {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::awaitable;
using asio::ip::tcp;
using std::chrono::seconds;
using Clock = std::chrono::steady_clock;
using HttpHandler = Handler<HttpRequest, HttpResponse>;
using Parser = http::request_parser<http::string_body>;

constexpr auto kNoThrow = asio::as_tuple(asio::use_awaitable);
constexpr size_t kMaxHeaderBytes = 64 << 10;
constexpr size_t kLargestRead = 64 << 10;  // Beast's own limit.
constexpr auto kSweepInterval = std::chrono::milliseconds(250);

struct Shared {
  const HttpSettings settings;
  const HttpHandler handler;
  std::atomic<int> connections = 0;
  std::atomic<size_t> arriving_bytes = 0;
  std::atomic<bool> is_closed = false;
};

// The cause is ours, so it needs no escaping.
HttpResponse refusal(int status, const std::string& cause) {
  return {status, R"({"error": ")" + cause + "\"}\n"};
}

class Connection {
 public:
  Connection(tcp::socket socket, Shared& shared, bool is_surplus)
      : shared_(shared),
        socket_(std::move(socket)),
        answered_(socket_.get_executor(), Clock::time_point::max()),
        is_surplus_(is_surplus) {
    boost::system::error_code gone;
    socket_.set_option(tcp::no_delay(true), gone);
    peer_ = socket_.remote_endpoint(gone).address().to_string();
  }

  awaitable<void> converse() {
    if (is_surplus_) co_return co_await refuse(refusal(503, "the server has too many connections"));
    for (bool goes_on = true; goes_on;) {
      if (buffer_.size() == 0) co_await wait_for_request();
      Parser parser;
      if (std::optional<HttpResponse> fault = co_await read(parser))
        co_return co_await refuse(std::move(*fault));
      HttpResponse response = co_await answer(parser.get());
      goes_on = parser.keep_alive() && !shared_.is_closed;
      co_await write(std::move(response), goes_on, parser.get().method() != http::verb::head);
    }
  }

  // Interrupts what has taken too long. One sweep of all connections is much cheaper than a timer for each
  // read.
  void sweep(Clock::time_point now) {
    boost::system::error_code gone;
    if (now >= deadline_ || (is_idle_ && shared_.is_closed && socket_.available(gone) == 0))
      socket_.cancel(gone);
    pollfd hang_up{socket_.native_handle(), POLLRDHUP};
    if (is_waiting_ && poll(&hang_up, 1, 0) > 0) has_hung_up_ = true;
  }

 private:
  void allow(int time) { deadline_ = Clock::now() + seconds(time); }

  awaitable<void> wait_for_request() {
    allow(shared_.settings.idle_seconds);
    is_idle_ = true;
    buffer_.commit(co_await socket_.async_read_some(buffer_.prepare(4096), asio::use_awaitable));
    is_idle_ = false;
  }

  // Gives the reply to a request that cannot be taken.
  awaitable<std::optional<HttpResponse>> read(Parser& parser) {
    const HttpSettings& settings = shared_.settings;
    allow(settings.transfer_seconds);
    parser.header_limit(kMaxHeaderBytes);
    parser.body_limit(settings.max_body_bytes);
    struct Share {
      ~Share() { total -= bytes; }
      std::atomic<size_t>& total;
      size_t bytes = 0;
    } share{shared_.arriving_bytes};

    auto [error, count] = co_await http::async_read_header(socket_, buffer_, parser, kNoThrow);
    if (!error && !parser.is_done()) {
      const size_t length = parser.content_length().value_or(0);
      parser.get().body().reserve(length + HttpRequest::kSpareBytes);
      buffer_.reserve(std::min(length ? length : kLargestRead, kLargestRead));
      // curl waits a second for this before it sends a large body.
      constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
      if (boost::beast::iequals(parser.get()[http::field::expect], "100-continue"))
        co_await asio::async_write(socket_, asio::buffer(kContinue), asio::use_awaitable);
    }
    while (!error && !parser.is_done()) {
      std::tie(error, count) = co_await http::async_read_some(socket_, buffer_, parser, kNoThrow);
      share.bytes += count;
      if ((share.total += count) > settings.max_arriving_bytes)
        co_return refusal(503, "too many large requests are arriving");
      if (!error && Clock::now() >= deadline_) error = asio::error::operation_aborted;
    }
    deadline_ = Clock::time_point::max();

    if (!error) co_return std::nullopt;
    if (error == http::error::body_limit)
      co_return refusal(
          413, "the body is over the limit of " + std::to_string(settings.max_body_bytes) + " bytes");
    if (error == http::error::header_limit)
      co_return refusal(431, "the headers are over the limit of 64 KiB");
    if (error == asio::error::operation_aborted)
      co_return refusal(
          408, "the request took over " + std::to_string(settings.transfer_seconds) + " seconds to arrive");
    co_return refusal(400, "the request is not plain HTTP/1.1: " + error.message());
  }

  awaitable<HttpResponse> answer(Parser::value_type& message) {
    const auto origin = message[http::field::origin];
    HttpRequest request{message.method_string(), message.target(), std::move(message.body()), peer_};
    request.is_gzipped = boost::beast::iequals(message[http::field::content_encoding], "gzip");
    request.has_web_origin = origin.starts_with("http://") || origin.starts_with("https://");
    request.is_cancelled = [this] { return has_hung_up_.load(); };
    HttpResponse response;
    bool is_answered_here = false;
    shared_.handler(std::move(request), [&, home = std::this_thread::get_id()](HttpResponse given) {
      response = std::move(given);
      if (std::this_thread::get_id() == home) {
        is_answered_here = true;
      } else {
        asio::post(answered_.get_executor(), [this] { answered_.cancel(); });
      }
    });
    is_waiting_ = !is_answered_here;
    if (is_waiting_) co_await answered_.async_wait(kNoThrow);
    is_waiting_ = false;
    co_return response;
  }

  awaitable<void> write(HttpResponse response, bool keeps_alive, bool has_body) {
    http::response<http::string_body> message(static_cast<http::status>(response.status), 11);
    message.set(http::field::content_type, response.content_type);
    message.set(http::field::connection, keeps_alive ? "keep-alive" : "close");  // HTTP/1.0 needs to be told.
    if (shared_.settings.allows_any_origin) {
      message.set(http::field::access_control_allow_origin, "*");
      message.set(http::field::access_control_allow_methods, "POST, GET");
      message.set(http::field::access_control_allow_headers, "Content-Type");
    }
    message.content_length(response.body.size());
    if (has_body) message.body() = std::move(response.body);
    allow(shared_.settings.transfer_seconds);
    co_await http::async_write(socket_, message, asio::use_awaitable);
  }

  // To close with bytes unread would reset the connection, and the client might never see why.
  awaitable<void> refuse(HttpResponse response) {
    co_await write(std::move(response), false, true);
    socket_.shutdown(tcp::socket::shutdown_send);
    buffer_.clear();
    for (allow(2); Clock::now() < deadline_;)
      co_await socket_.async_read_some(buffer_.prepare(kLargestRead), asio::use_awaitable);
  }

  Shared& shared_;
  tcp::socket socket_;
  asio::steady_timer answered_;  // Never expires, and is cancelled to wake the coroutine.
  const bool is_surplus_;
  std::string peer_;
  boost::beast::flat_buffer buffer_;
  Clock::time_point deadline_ = Clock::time_point::max();
  bool is_idle_ = false;
  bool is_waiting_ = false;  // For the handler.
  std::atomic<bool> has_hung_up_ = false;
};

// A thread and its connections. It ends once the listener is closed and they have all gone.
class Loop {
 public:
  explicit Loop(Shared& shared) : shared_(shared) { asio::co_spawn(context, sweep(), asio::detached); }

  void start() {
    thread_ = std::jthread([this] { context.run(); });
  }
  void join() { thread_ = {}; }

  void adopt(tcp::socket socket) {
    const bool is_surplus = ++shared_.connections > shared_.settings.max_connections;
    asio::co_spawn(context, host(std::move(socket), is_surplus), asio::detached);
  }

  asio::io_context context{1};

 private:
  awaitable<void> host(tcp::socket socket, bool is_surplus) {
    const auto connection = connections_.emplace(connections_.end(), std::move(socket), shared_, is_surplus);
    try {
      co_await connection->converse();
    } catch (const std::exception&) {
      // The client has gone or fallen silent, so there is nobody to tell.
    }
    connections_.erase(connection);
    --shared_.connections;
  }

  awaitable<void> sweep() {
    asio::steady_timer timer(context);
    while (!shared_.is_closed || shared_.connections > 0) {
      timer.expires_after(kSweepInterval);
      co_await timer.async_wait(kNoThrow);
      const auto now = Clock::now();
      for (Connection& connection : connections_) connection.sweep(now);
    }
  }

  Shared& shared_;
  std::list<Connection> connections_;
  std::jthread thread_;
};

class HttpListener final : public Listener {
 public:
  HttpListener(HttpSettings settings, HttpHandler handler)
      : shared_{std::move(settings), std::move(handler)} {
    for (int i = 0; i < shared_.settings.threads; ++i) loops_.emplace_back(shared_);
    asio::io_context& first = loops_.front().context;
    const std::string &host = shared_.settings.host, port = std::to_string(shared_.settings.port);
    try {
      acceptor_.emplace(first,
                        tcp::resolver(first).resolve(host, port, tcp::resolver::passive).begin()->endpoint());
    } catch (const boost::system::system_error& error) {
      throw std::runtime_error(
          "cannot listen for REST at " + host + ":" + port + ": " + error.code().message() +
          "\nchoose a free port with --rest_api_port, and an address of this machine with --host");
    }
    asio::co_spawn(first, accept(), asio::detached);
    for (Loop& loop : loops_) loop.start();
  }

  ~HttpListener() override {
    close();
    for (Loop& loop : loops_) loop.join();
  }

  void close() override {
    asio::post(acceptor_->get_executor(), [this] {
      acceptor_->close();
      shared_.is_closed = true;
    });
  }

 private:
  awaitable<void> accept() {
    for (auto loop = loops_.begin(); acceptor_->is_open();) {
      auto [error, socket] = co_await acceptor_->async_accept(loop->context, kNoThrow);
      if (!error) {
        loop->adopt(std::move(socket));
      } else if (acceptor_->is_open()) {  // Out of file descriptors, as a rule.
        asio::steady_timer pause(acceptor_->get_executor(), kSweepInterval);
        co_await pause.async_wait(kNoThrow);
      }
      if (++loop == loops_.end()) loop = loops_.begin();
    }
  }

  Shared shared_;
  std::list<Loop> loops_;
  std::optional<tcp::acceptor> acceptor_;
};

}  // namespace

std::unique_ptr<Listener> listen_for_http(HttpSettings settings, HttpHandler handler) {
  return std::make_unique<HttpListener>(std::move(settings), std::move(handler));
}

}  // namespace thaw::transport
