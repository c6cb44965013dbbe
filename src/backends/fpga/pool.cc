#include "backends/fpga/pool.h"

#include <poll.h>

#include <algorithm>

#include "base/error.h"
#include "base/stop.h"

namespace thaw::fpga {
namespace {

using State = Board::State;

// How far the other boards may get ahead of a job that is being sent again.
constexpr size_t kJobsHeldPerBoard = 8;
constexpr Clock::duration kStopInterval = std::chrono::milliseconds(10);

struct Ticket {
  Job job;
  Board* board = nullptr;  // While one is working on it.
  std::optional<Words> reply;

  bool needs_board() const { return !board && !reply; }
};

bool all_dropped(const std::list<Board>& boards) {
  return std::ranges::all_of(boards, [](const Board& board) { return board.state() == State::Dropped; });
}

// A board holds one job, so the least loaded is any that is idle. Of those, the most reliable of late.
Board* best_idle(std::list<Board>& boards) {
  Board* best = nullptr;
  for (Board& board : boards) {
    if (board.state() == State::Idle && (!best || board.failed_jobs() < best->failed_jobs())) best = &board;
  }
  return best;
}

void wait_for(const std::list<Board>& boards) {
  const Clock::time_point now = Clock::now();
  Clock::time_point until = now + kStopInterval;
  std::vector<pollfd> sockets;
  for (const Board& board : boards) {
    if (board.state() != State::Greeting && board.state() != State::Working) continue;
    sockets.push_back({.fd = board.socket().descriptor(), .events = POLLIN});
    until = std::min(until, board.next_turn());
  }
  const timespec timeout{.tv_nsec = std::chrono::nanoseconds(std::max(until, now) - now).count()};
  if (!sockets.empty()) ppoll(sockets.data(), sockets.size(), &timeout, nullptr);
}

std::string failure_of(const Board& board) {
  return fmt::format("the FPGA board {} has failed: {}", board.socket().peer(), board.trouble());
}

Error no_board_left(const std::list<Board>& boards) {
  std::string causes;
  for (const Board& board : boards) causes += (causes.empty() ? "" : "; ") + failure_of(board);
  return {Error::Kind::Device,
          causes + "\nno board is left: check the boards and the network, or use --device cpu"};
}

}  // namespace

Pool::Pool(const std::vector<std::string>& addresses, Report report, Patience patience)
    : report_(std::move(report)) {
  if (addresses.empty())
    throw Error(Error::Kind::Device, "no FPGA board is named\nname each with --board HOST:PORT");
  for (const std::string& address : addresses) {
    const std::string& peer = boards_.emplace_back(address, patience).socket().peer();
    if (std::ranges::count_if(boards_, [&](const Board& board) { return board.socket().peer() == peer; }) > 1)
      fail("the board {} is named twice\nname it once", peer);
  }
}

int64_t Pool::run(int64_t count, FunctionRef<Job(int64_t)> make_job) {
  const std::unique_lock turn = lock_stoppably(mutex_);
  const bool afresh = all_dropped(boards_);
  for (Board& board : boards_) afresh ? board.restart() : board.resume();

  std::list<Ticket> tickets;  // Made and not yet delivered, in order.
  int64_t made = 0, resent = 0;
  while (made < count || !tickets.empty()) {
    poll_stop();
    while (Board* board = best_idle(boards_)) {
      auto ticket = std::ranges::find_if(tickets, &Ticket::needs_board);
      if (ticket != tickets.end()) {
        ++resent;
      } else if (made < count && tickets.size() < kJobsHeldPerBoard * boards_.size()) {
        ticket = tickets.insert(ticket, {make_job(made++)});
      } else {
        break;
      }
      (ticket->board = board)->start(ticket->job);
    }
    wait_for(boards_);

    for (Board& board : boards_) {
      if (board.state() == State::Dropped) continue;
      std::optional<Words> reply = board.advance();
      const auto ticket = std::ranges::find(tickets, &board, &Ticket::board);
      if (ticket != tickets.end() && board.state() != State::Working) {
        ticket->board = nullptr;
        ticket->reply = std::move(reply);
      }
      if (board.state() != State::Dropped) continue;
      if (all_dropped(boards_)) throw no_board_left(boards_);
      if (report_) report_(failure_of(board) + "\nthe other boards go on without it");
    }
    for (; !tickets.empty() && tickets.front().reply; tickets.pop_front())
      tickets.front().job.deliver(*tickets.front().reply);
  }
  return resent;
}

}  // namespace thaw::fpga
