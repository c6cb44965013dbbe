#include "board/link.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <vector>

#include "base/error.h"

namespace thaw::board {
namespace {

// Some 300 convolution jobs. Past this, datagrams are dropped, as they are at a board's full queue.
constexpr size_t kMaxBacklogBytes = 64 << 20;
constexpr int kSocketBufferBytes = 8 << 20;  // The kernel lowers it to net.core.rmem_max.
constexpr size_t kMaxDatagramBytes = 65536;

size_t footprint(const Datagram& datagram) { return sizeof datagram + datagram.bytes.size(); }

}  // namespace

Link::Link(uint16_t port) : socket_(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  if (socket_ < 0 ||
      setsockopt(socket_, SOL_SOCKET, SO_RCVBUF, &kSocketBufferBytes, sizeof kSocketBufferBytes) != 0 ||
      bind(socket_, reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    const int cause = errno;
    close(socket_);
    fail("cannot listen on 127.0.0.1:{}: {}\n--port 0 takes any free port", port, std::strerror(cause));
  }
  port_ = ntohs(address.sin_port);
  collector_ = std::jthread([this](const std::stop_token& stop) { collect(stop); });
}

Link::~Link() {
  collector_.request_stop();
  shutdown(socket_, SHUT_RD);  // Wakes the collector.
  collector_.join();
  close(socket_);
}

void Link::collect(const std::stop_token& stop) {
  std::vector<char> buffer(kMaxDatagramBytes);
  while (!stop.stop_requested()) {
    Datagram datagram;
    socklen_t size = sizeof datagram.sender;
    const ssize_t count = recvfrom(socket_, buffer.data(), buffer.size(), 0,
                                   reinterpret_cast<sockaddr*>(&datagram.sender), &size);
    if (count <= 0) continue;
    datagram.bytes.assign(buffer.data(), count);

    const std::lock_guard lock(mutex_);
    if (backlog_bytes_ + footprint(datagram) > kMaxBacklogBytes) continue;
    backlog_bytes_ += footprint(datagram);
    backlog_.push_back(std::move(datagram));
    arrived_.notify_one();
  }
}

bool Link::has_datagram() {
  const std::lock_guard lock(mutex_);
  return !backlog_.empty();
}

Datagram Link::receive() {
  std::unique_lock lock(mutex_);
  arrived_.wait(lock, [&] { return !backlog_.empty(); });
  Datagram datagram = std::move(backlog_.front());
  backlog_.pop_front();
  backlog_bytes_ -= footprint(datagram);
  return datagram;
}

void Link::send(const sockaddr_in& to, std::span<const uint32_t> words) const {
  std::vector<uint32_t> wire(words.begin(), words.end());
  for (uint32_t& word : wire) word = htonl(word);
  // A failure is a lost datagram, which is the host's to notice.
  sendto(socket_, wire.data(), words.size_bytes(), 0, reinterpret_cast<const sockaddr*>(&to), sizeof to);
}

}  // namespace thaw::board
