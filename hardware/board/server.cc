#include "board/server.h"

#include <cstring>

namespace thaw::board {
namespace {

constexpr size_t kWordsPerDatagram = 256;

bool same_host(const sockaddr_in& a, const sockaddr_in& b) {
  return a.sin_addr.s_addr == b.sin_addr.s_addr && a.sin_port == b.sin_port;
}

}  // namespace

void Server::serve_one() {
  const Datagram datagram = link_.receive();
  if (!same_host(datagram.sender, host_)) {
    finish();
    unread_.clear();
    host_ = datagram.sender;
  }
  const Words words = take_words(datagram.bytes);
  for (std::span<const uint32_t> input = words; !input.empty();) step(input);
  if (!link_.has_datagram()) finish();
}

Words Server::take_words(const std::string& bytes) {
  unread_ += bytes;
  Words words(unread_.size() / sizeof(uint32_t));
  for (size_t i = 0; i < words.size(); ++i) {
    std::memcpy(&words[i], &unread_[i * sizeof(uint32_t)], sizeof(uint32_t));
    words[i] = ntohl(words[i]);
  }
  unread_.erase(0, words.size() * sizeof(uint32_t));
  return words;
}

void Server::finish() {
  for (std::span<const uint32_t> nothing; core_.busy();) step(nothing);
  flush();
}

void Server::step(std::span<const uint32_t>& input) {
  core_.step(input, &reply_);
  if (reply_.size() == kWordsPerDatagram) flush();
}

void Server::flush() {
  if (!reply_.empty()) link_.send(host_, reply_);
  reply_.clear();
}

}  // namespace thaw::board
