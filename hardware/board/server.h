#pragma once

#include <string>

#include "board/core.h"
#include "board/link.h"

namespace thaw::board {

// Joins a link to a core. It knows nothing of jobs: every word of a reply comes from the RTL.
class Server {
 public:
  explicit Server(Link& link) : link_(link) {}

  // Waits for a datagram, and clocks it into the core. The clock stands still while there is nothing to do.
  void serve_one();

 private:
  Words take_words(const std::string& bytes);
  void finish();
  void step(std::span<const uint32_t>& input);
  void flush();

  Link& link_;
  Core core_;
  sockaddr_in host_ = {};  // Replies go to whoever spoke last.
  std::string unread_;     // The start of a word that the next datagram completes.
  Words reply_;
};

}  // namespace thaw::board
