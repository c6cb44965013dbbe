#include "backends/fpga/protocol.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>
#include <numeric>

namespace thaw::fpga {
namespace {

constexpr size_t kWordBytes = sizeof(uint32_t), kHeaderWords = 3, kHeaderBytes = kHeaderWords * kWordBytes;

std::string to_wire(Words words) {
  for (uint32_t& word : words) word = htonl(word);
  return {reinterpret_cast<const char*>(words.data()), words.size() * kWordBytes};
}

Words from_wire(std::string_view bytes) {
  Words words(bytes.size() / kWordBytes);
  std::memcpy(words.data(), bytes.data(), words.size() * kWordBytes);
  for (uint32_t& word : words) word = ntohl(word);
  return words;
}

uint32_t sum_after_preamble(const Words& words) {
  return std::accumulate(words.begin() + 1, words.end(), uint32_t{0});
}

}  // namespace

std::string encode(uint32_t job, const Module& module, std::span<const uint32_t> payload) {
  Words words(kHeaderWords + payload.size() + 1);
  std::ranges::copy(payload, std::ranges::copy(Words{kPreamble, job, module.id}, words.begin()).out);
  words.back() = -sum_after_preamble(words);
  return to_wire(std::move(words));
}

ReplyParser::ReplyParser(uint32_t job, const Module& module)
    : header_(to_wire({kPreamble, job, module.id})),
      reply_bytes_((kHeaderWords + module.reply_words + 1) * kWordBytes) {}

ReplyParser::Result ReplyParser::feed(std::string_view bytes) {
  held_ += bytes;
  held_.erase(0, std::min(held_.find(header_), held_.size() - std::min(held_.size(), kHeaderBytes - 1)));
  if (held_.size() < reply_bytes_) return Result::Incomplete;

  const Words words = from_wire(std::string_view(held_).substr(0, reply_bytes_));
  held_.clear();
  if (sum_after_preamble(words) != 0) return Result::BadChecksum;
  payload_.assign(words.begin() + kHeaderWords, words.end() - 1);
  return Result::Complete;
}

}  // namespace thaw::fpga
