#pragma once

// Simulated FPGA boards, and bad networks in front of them. All on the loopback interface.

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <string>
#include <thread>

namespace thaw::test {

// A thaw-board process, which ends with this object.
class SimulatedBoard {
 public:
  static bool is_built();  // Beside the test program.
  static constexpr const char* kNotBuilt = "thaw-board is built only where Verilator is installed";

  SimulatedBoard();
  ~SimulatedBoard();
  SimulatedBoard(const SimulatedBoard&) = delete;
  SimulatedBoard& operator=(const SimulatedBoard&) = delete;

  const std::string& address() const { return address_; }
  void signal(int number) const;  // Returns once it has taken effect.

 private:
  pid_t pid_;
  std::string address_;
};

// Passes datagrams between one host and one board, and harms those that it is told to.
class Proxy {
 public:
  enum class Way : uint8_t { Request, Reply };
  enum class Fault : uint8_t {
    None,
    Lose,
    Duplicate,
    SwapWithNext,
    FlipABit,
    SwapTwoWords,       // Leaves the checksum right.
    ComeFromElsewhere,  // Arrives, but from another port.
  };
  // Each way counts its datagrams from the first convolution job's first, which is number 0.
  using Plan = std::function<Fault(Way way, int number)>;

  Proxy(const SimulatedBoard& board, Plan plan);
  ~Proxy();

  const std::string& address() const { return address_; }

 private:
  void serve(uint16_t board_port);

  Plan plan_;
  int socket_, stranger_;
  std::string address_;
  std::atomic<bool> is_done_ = false;
  std::thread thread_;
};

}  // namespace thaw::test
