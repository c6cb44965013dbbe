#include "devices/boards.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <utility>

#include "base/error.h"

namespace thaw::test {
namespace {

std::string board_program() {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename("thaw-board");
}

sockaddr_in loopback(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

int open_socket() {
  const int result = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), room = 1 << 20;
  const sockaddr_in any = loopback(0);
  setsockopt(result, SOL_SOCKET, SO_RCVBUF, &room, sizeof room);
  if (bind(result, reinterpret_cast<const sockaddr*>(&any), sizeof any) != 0) fail("cannot open a socket");
  return result;
}

uint16_t port_of(int socket) {
  sockaddr_in own{};
  socklen_t size = sizeof own;
  getsockname(socket, reinterpret_cast<sockaddr*>(&own), &size);
  return ntohs(own.sin_port);
}

}  // namespace

bool SimulatedBoard::is_built() { return std::filesystem::exists(board_program()); }

SimulatedBoard::SimulatedBoard() {
  const std::string program = board_program();
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0 || (pid_ = fork()) < 0) fail("cannot start {}", program);
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(ends[1], STDOUT_FILENO);
    execl(program.c_str(), program.c_str(), "--port", "0", nullptr);
    _exit(127);
  }
  close(ends[1]);
  std::string line;
  for (char letter = 0; read(ends[0], &letter, 1) == 1 && letter != '\n';) line += letter;
  close(ends[0]);
  if (!line.starts_with("listening on 127.0.0.1:")) fail("{} said {}", program, quote(line));
  address_ = line.substr(line.rfind(' ') + 1);
}

SimulatedBoard::~SimulatedBoard() {
  signal(SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void SimulatedBoard::signal(int number) const {
  kill(pid_, number);
  siginfo_t outcome;
  if (number != SIGCONT) waitid(P_PID, pid_, &outcome, WEXITED | WSTOPPED | WNOWAIT);
}

Proxy::Proxy(const SimulatedBoard& board, Plan plan)
    : plan_(std::move(plan)),
      socket_(open_socket()),
      stranger_(open_socket()),
      address_(fmt::format("127.0.0.1:{}", port_of(socket_))),
      thread_(&Proxy::serve, this, std::stoi(board.address().substr(board.address().find(':') + 1))) {}

Proxy::~Proxy() {
  is_done_ = true;
  thread_.join();
  close(socket_);
  close(stranger_);
}

void Proxy::serve(uint16_t board_port) {
  struct Lane {
    sockaddr_in target;
    int next_number = -1;
    std::string held;
  } lanes[2] = {{loopback(board_port)}, {}};

  for (pollfd ready{socket_, POLLIN}; !is_done_;) {
    if (poll(&ready, 1, 10) <= 0) continue;
    std::string bytes(2048, '\0');
    sockaddr_in sender{};
    socklen_t size = sizeof sender;
    bytes.resize(std::max<ssize_t>(
        recvfrom(socket_, bytes.data(), bytes.size(), 0, reinterpret_cast<sockaddr*>(&sender), &size), 0));
    const Way way = ntohs(sender.sin_port) == board_port ? Way::Reply : Way::Request;
    if (way == Way::Request) lanes[1].target = sender;

    Lane& lane = lanes[static_cast<int>(way)];
    if (lane.next_number < 0 && bytes.find("\x4C\xD2\xE1\x9C") != std::string::npos) lane.next_number = 0;
    const Fault fault = lane.next_number < 0 ? Fault::None : plan_(way, lane.next_number++);
    const auto pass_on = [&](const std::string& datagram) {
      sendto(fault == Fault::ComeFromElsewhere ? stranger_ : socket_, datagram.data(), datagram.size(), 0,
             reinterpret_cast<const sockaddr*>(&lane.target), sizeof lane.target);
    };
    if (fault == Fault::FlipABit) bytes[bytes.size() / 2] ^= 4;
    if (fault == Fault::SwapTwoWords && bytes.size() >= 132)
      std::swap_ranges(&bytes[0], &bytes[4], &bytes[128]);
    if (fault == Fault::Duplicate) pass_on(bytes);
    if (fault == Fault::SwapWithNext) {
      lane.held = bytes;
    } else if (fault != Fault::Lose) {
      pass_on(bytes);
      if (!lane.held.empty()) pass_on(std::exchange(lane.held, {}));
    }
  }
}

}  // namespace thaw::test
