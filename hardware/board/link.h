#pragma once

#include <netinet/in.h>

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <span>
#include <string>
#include <thread>

namespace thaw::board {

struct Datagram {
  sockaddr_in sender = {};
  std::string bytes;
};

// Stands in for a board's network interface: a UDP socket on 127.0.0.1. A host may send faster than the
// simulation runs, so a thread moves datagrams out of the socket's small buffer as they arrive.
class Link {
 public:
  explicit Link(uint16_t port);  // 0 takes any free port.
  ~Link();

  uint16_t port() const { return port_; }

  bool has_datagram();
  Datagram receive();  // Sleeps until there is one.

  // Sends the words, big-endian, as one datagram.
  void send(const sockaddr_in& to, std::span<const uint32_t> words) const;

 private:
  void collect(const std::stop_token& stop);

  int socket_ = -1;
  uint16_t port_ = 0;
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<Datagram> backlog_;
  size_t backlog_bytes_ = 0;
  std::jthread collector_;
};

}  // namespace thaw::board
