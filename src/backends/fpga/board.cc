#include "backends/fpga/board.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/error.h"

namespace thaw::fpga {
namespace {

using namespace std::chrono_literals;

// A full datagram's time on the boards' 100 Mbit/s link. After a late wake-up, a few may go at once.
constexpr Clock::duration kSendInterval = 88us;
constexpr int kLongestBurst = 8;

// A board answers word for word, so what it has not answered is waiting in some queue. This much fits the
// smallest on the way, a socket's default buffer. A board that says nothing gets only the first amount.
constexpr size_t kMostUnanswered = 64 * kDatagramBytes, kFirstUnanswered = 6 * kDatagramBytes;

// More than any job, with some to lose.
constexpr size_t kGreetingBytes = 256 * kDatagramBytes;

constexpr Clock::duration kLongestLearntSilence = 5s;

}  // namespace

Job echo_job(const Module& module, Words request, std::function<void(const Words&)> deliver) {
  const auto is_same = [](std::span<const uint32_t> a, std::span<const uint32_t> b) {
    return std::ranges::equal(a, b);
  };
  return {module, std::move(request), is_same, std::move(deliver)};
}

Board::Board(const std::string& address, Patience patience)
    : socket_(address), patience_(patience), last_id_(std::random_device()()) {
  restart();
}

void Board::restart() {
  failed_jobs_ = failed_greetings_ = 0;
  greet();
}

void Board::resume() {
  // A greeting goes on where it was, so that many short calls find a dead board out as one long call would.
  const Clock::duration pause = Clock::now() - last_turn_;
  began_ += pause;
  last_activity_ += pause;
  last_turn_ += pause;
  if (state_ == State::Working) greet();
}

// Each attempt has its own, so that nothing left of an earlier one can pass for its reply.
uint32_t Board::new_id() {
  while (++last_id_ == kPreamble) {
  }
  return last_id_;
}

// A board's parser has no timeout: after a loss it waits for the rest of the job, and would take it from the
// next. So it is fed datagrams of filler that each end in an echo job, until it answers one as a job. The
// filler is the "0" from which a board learns where to reply.
void Board::greet() {
  state_ = State::Greeting;
  const uint32_t id = new_id();
  const std::string echo = encode(id, kEcho, Words(kEcho.request_words));
  parser_ = ReplyParser(id, kEcho);
  begin(std::string(kDatagramBytes - echo.size(), '0') + echo, kGreetingBytes);
}

void Board::start(const Job& job) {
  state_ = State::Working;
  job_ = &job;
  usual_gap_ -= usual_gap_ / 8;
  const uint32_t id = new_id();
  std::string request = encode(id, job.module, job.request);
  const size_t length = request.size();
  parser_ = ReplyParser(id, job.module);
  begin(std::move(request), length);
}

void Board::begin(std::string stream, size_t length) {
  stream_ = std::move(stream);
  length_ = length;
  sent_ = heard_ = answered_ = 0;
  began_ = last_activity_ = last_turn_ = Clock::now();
}

std::optional<Words> Board::advance() {
  const auto is_talking = [&] { return state_ == State::Greeting || state_ == State::Working; };
  if (!is_talking()) return std::nullopt;
  try {
    // Taken first, so that a host which was held up reads what came meanwhile before it judges.
    const Clock::time_point now = last_turn_ = Clock::now();
    const State before = state_;
    std::optional<Words> reply = listen();
    if (state_ != before) return reply;
    if (now - last_activity_ > longest_silence()) {
      give_up(heard_ == 0 ? "no answer" : "an incomplete answer");
    } else if (now - began_ > 200 * longest_silence()) {
      give_up("an endless answer");
    }
    if (is_talking()) speak();
  } catch (const Error& error) {
    drop(error.what());
  }
  return std::nullopt;
}

std::optional<Words> Board::listen() {
  while (const std::optional<std::string_view> datagram = socket_.receive()) {
    const Clock::time_point now = Clock::now();
    usual_gap_ = std::max(usual_gap_, now - std::exchange(last_activity_, now));
    heard_ += std::max<size_t>(datagram->size(), 1);
    answered_ = std::min(answered_ + datagram->size(), sent_);

    const ReplyParser::Result result = parser_.feed(*datagram);
    if (result == ReplyParser::Result::Complete && state_ == State::Greeting) {
      state_ = State::Idle;
      failed_greetings_ = 0;
    } else if (result == ReplyParser::Result::Complete) {
      Words reply = parser_.take_payload();
      if (job_->is_right(job_->request, reply)) {
        state_ = State::Idle;
        failed_jobs_ = 0;
        return reply;
      }
      give_up("a wrong answer");
    } else if (result == ReplyParser::Result::BadChecksum && state_ == State::Working) {
      give_up("a bad checksum");
    } else if (heard_ > 4 * kGreetingBytes) {
      give_up("an endless answer");
    } else {
      continue;
    }
    break;
  }
  return std::nullopt;
}

bool Board::may_speak() const {
  return sent_ < length_ && sent_ - answered_ < std::min(kMostUnanswered, kFirstUnanswered + answered_);
}

void Board::speak() {
  const Clock::time_point now = Clock::now();
  next_send_ = std::max(next_send_, now - (kLongestBurst - 1) * kSendInterval);
  while (may_speak() && next_send_ <= now) {
    const std::string_view datagram =
        std::string_view(stream_).substr(sent_ % stream_.size(), kDatagramBytes);
    next_send_ += kSendInterval;
    if (!socket_.send(datagram)) return;
    sent_ += datagram.size();
    last_activity_ = Clock::now();
  }
}

// A real board's answers are a tenth of a millisecond apart. A simulated one's depend on its machine's load.
Clock::duration Board::longest_silence() const {
  const int factor = state_ == State::Greeting ? 1 << failed_greetings_ : 1 + failed_jobs_;
  return std::max(factor * patience_.silence, std::min(4 * usual_gap_, kLongestLearntSilence));
}

Clock::time_point Board::next_turn() const {
  return may_speak() ? next_send_ : last_activity_ + longest_silence();
}

void Board::give_up(std::string_view why) {
  if (state_ == State::Working) {
    if (++failed_jobs_ < patience_.jobs) return greet();
    return drop(fmt::format("{} jobs in a row failed, the last with {}", failed_jobs_, why));
  }
  // With the same id, so that a late answer still counts.
  if (++failed_greetings_ < patience_.greetings) return begin(stream_, kGreetingBytes);
  drop(heard_ == 0 ? "it does not answer" : "it does not answer as a board would");
}

void Board::drop(std::string why) {
  state_ = State::Dropped;
  trouble_ = std::move(why);
}

}  // namespace thaw::fpga
