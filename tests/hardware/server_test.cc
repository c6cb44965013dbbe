#include "board/server.h"

#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include "board/jobs.h"
#include "thaw/error.h"

namespace thaw::board {
namespace {

std::string big_endian(const Words& words) {
  std::string bytes;
  for (const uint32_t word : words) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(word >> shift);
  }
  return bytes;
}

class Host {
 public:
  explicit Host(const Link& board) : socket_(socket(AF_INET, SOCK_DGRAM, 0)) {
    const sockaddr_in address = {AF_INET, htons(board.port()), {htonl(INADDR_LOOPBACK)}};
    const timeval patience = {.tv_sec = 60};
    EXPECT_EQ(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    EXPECT_EQ(setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience), 0);
  }
  ~Host() { close(socket_); }

  void send(std::string_view bytes) const { ::send(socket_, bytes.data(), bytes.size(), 0); }

  std::string receive(size_t size) const {
    std::string bytes;
    while (bytes.size() < size) {
      char buffer[2048];
      const ssize_t count = recv(socket_, buffer, sizeof buffer, 0);
      if (count <= 0) break;
      EXPECT_LE(count, 1024);
      bytes.append(buffer, count);
    }
    return bytes;
  }

 private:
  int socket_;
};

TEST(Server, DatagramBoundariesMeanNothing) {
  Link link(0);
  Server server(link);
  const Host host(link);
  const std::string jobs = big_endian(frame(1, kEcho.id, {1, 2, 3, 4})) +
                           big_endian(frame(2, kLargeEcho.id, Words(1024, 0x01020304)));
  for (const size_t size : {101, 1024, 8000}) {
    for (size_t at = 0; at < jobs.size(); at += size) {
      host.send(std::string_view(jobs).substr(at, size));
      server.serve_one();
    }
    EXPECT_EQ(host.receive(jobs.size()), jobs) << size;
  }
}

TEST(Server, AnswersEachHostInTurn) {
  Link link(0);
  Server server(link);
  const Host first(link), second(link);
  const std::string job = big_endian(frame(1, kEcho.id, {1, 2, 3, 4}));
  first.send("0000\n");  // The odd byte must not put the next host's words out of step.
  second.send(job);
  server.serve_one();
  server.serve_one();
  EXPECT_EQ(first.receive(4), big_endian({0xE3303001}));
  EXPECT_EQ(second.receive(job.size()), job);
}

TEST(Link, RefusesAPortThatIsTaken) {
  const Link link(0);
  EXPECT_THROW(Link{link.port()}, Error);
}

}  // namespace
}  // namespace thaw::board
