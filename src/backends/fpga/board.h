#pragma once

// The conversation with one board: one job at a time, and the way back to order after a loss.

#include <chrono>
#include <functional>

#include "backends/fpga/protocol.h"
#include "backends/fpga/socket.h"

namespace thaw::fpga {

using Clock = std::chrono::steady_clock;

struct Job {
  Module module;
  Words request;
  bool (*is_right)(std::span<const uint32_t> request, std::span<const uint32_t> reply);
  std::function<void(const Words& reply)> deliver;
};

Job echo_job(const Module& module, Words request, std::function<void(const Words&)> deliver);

// Limits are counts, not times, so that a host which is suspended for a while loses one attempt at most.
struct Patience {
  Clock::duration silence = std::chrono::milliseconds(300);  // The least that is taken for a loss.
  // A board is dropped when so many fail in a row. Each greeting is awaited twice as long as the last.
  int greetings = 5;
  int jobs = 10;
};

class Board {
 public:
  enum class State : uint8_t { Greeting, Idle, Working, Dropped };

  Board(const std::string& address, Patience patience);

  State state() const { return state_; }
  const Socket& socket() const { return socket_; }
  int failed_jobs() const { return failed_jobs_; }         // In a row.
  const std::string& trouble() const { return trouble_; }  // Why it was dropped.

  void restart();  // Gives a dropped board another chance.
  void resume();   // After a time without advance(). A job that was under way is abandoned.

  // For an idle board. The job must stay in place while the board is working.
  void start(const Job& job);

  // Reads and sends what it can without waiting. A job has ended when the board is no longer working, and
  // has succeeded if this returns its reply.
  std::optional<Words> advance();

  // When to advance, if nothing arrives before.
  Clock::time_point next_turn() const;

 private:
  void greet();
  void begin(std::string stream, size_t length);
  std::optional<Words> listen();
  void speak();
  bool may_speak() const;
  Clock::duration longest_silence() const;
  void give_up(std::string_view why);
  void drop(std::string why);
  uint32_t new_id();

  Socket socket_;
  Patience patience_;
  State state_ = State::Greeting;
  uint32_t last_id_;
  const Job* job_ = nullptr;
  int failed_jobs_ = 0;
  int failed_greetings_ = 0;
  std::string trouble_;

  // The exchange that is under way. The stream repeats until `length_` bytes are sent.
  std::string stream_;
  size_t length_ = 0, sent_ = 0, heard_ = 0, answered_ = 0;
  ReplyParser parser_{0, kEcho};
  Clock::time_point began_, last_activity_, last_turn_, next_send_;
  Clock::duration usual_gap_{};  // The longest recent silence after which the board did speak.
};

}  // namespace thaw::fpga
