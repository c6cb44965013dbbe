#include "backends/fpga/socket.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstring>

#include "base/error.h"

namespace thaw::fpga {
namespace {

constexpr uint16_t kUsualPort = 1234;
constexpr size_t kLargestDatagram = 65536;
constexpr int kReceiveBufferBytes = 1 << 20;  // The kernel may grant less.

// The resolver takes "1234" for 0.0.4.210, "10.1" for 10.0.0.1, and "192.168.1.032" for 192.168.1.26.
bool is_misleading(const std::string& host) {
  in_addr ignored{};
  return inet_aton(host.c_str(), &ignored) != 0 && inet_pton(AF_INET, host.c_str(), &ignored) == 0;
}

sockaddr_in resolve(const std::string& address) {
  const size_t colon = address.find(':');
  const std::string host = address.substr(0, colon);
  uint16_t port = colon == std::string::npos ? kUsualPort : 0;
  const char* end = address.data() + address.size();
  if (host.empty() || (port == 0 && std::from_chars(&address[colon + 1], end, port).ptr != end) || port == 0)
    fail("{} is not a board's address\nwrite HOST:PORT, such as 192.168.1.32:1234", quote(address));
  if (is_misleading(host))
    fail("{} is not a board's address\nwrite four decimal numbers without leading zeros", quote(address));

  const addrinfo wanted{.ai_family = AF_INET, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &wanted, &found); error != 0)
    throw Error(Error::Kind::Device,
                fmt::format("cannot find the board {}: {}", quote(host), gai_strerror(error)));
  sockaddr_in result = *reinterpret_cast<const sockaddr_in*>(found->ai_addr);
  freeaddrinfo(found);
  result.sin_port = htons(port);
  return result;
}

void expect_passing(int error) {
  if (error == EAGAIN || error == EINTR || error == ENOBUFS) return;
  throw Error(Error::Kind::Device, error == ECONNREFUSED ? "nothing listens there" : std::strerror(error));
}

}  // namespace

Socket::Socket(const std::string& address) : buffer_(kLargestDatagram, '\0') {
  const sockaddr_in peer = resolve(address);
  char host[INET_ADDRSTRLEN];
  peer_ = fmt::format("{}:{}", inet_ntop(AF_INET, &peer.sin_addr, host, sizeof host), ntohs(peer.sin_port));

  descriptor_ = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (descriptor_ < 0 ||
      setsockopt(descriptor_, SOL_SOCKET, SO_RCVBUF, &kReceiveBufferBytes, sizeof kReceiveBufferBytes) != 0 ||
      connect(descriptor_, reinterpret_cast<const sockaddr*>(&peer), sizeof peer) != 0) {
    const std::string cause = std::strerror(errno);
    close(descriptor_);
    throw Error(Error::Kind::Device, fmt::format("cannot reach the board {}: {}", peer_, cause));
  }
}

Socket::~Socket() { close(descriptor_); }

bool Socket::send(std::string_view datagram) const {
  if (::send(descriptor_, datagram.data(), datagram.size(), 0) >= 0) return true;
  expect_passing(errno);
  return false;
}

std::optional<std::string_view> Socket::receive() {
  const ssize_t size = recv(descriptor_, buffer_.data(), buffer_.size(), 0);
  if (size >= 0) return std::string_view(buffer_.data(), size);
  expect_passing(errno);
  return std::nullopt;
}

}  // namespace thaw::fpga
