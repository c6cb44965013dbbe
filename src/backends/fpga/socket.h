#pragma once

// The network link to one board.

#include <optional>
#include <string>
#include <string_view>

namespace thaw::fpga {

// A UDP socket that is connected to one address: it can send nowhere else, and the kernel drops what comes
// from elsewhere. It never blocks. Errors are of Error::Kind::Device, and say only the cause.
class Socket {
 public:
  // "HOST:PORT", or "HOST" for the boards' usual port. Sends nothing.
  explicit Socket(const std::string& address);
  ~Socket();
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  int descriptor() const { return descriptor_; }
  const std::string& peer() const { return peer_; }  // In numbers: "192.168.1.32:1234".

  // False if the datagram must wait for room.
  bool send(std::string_view datagram) const;

  // Valid until the next call.
  std::optional<std::string_view> receive();

 private:
  int descriptor_ = -1;
  std::string peer_;
  std::string buffer_;
};

}  // namespace thaw::fpga
