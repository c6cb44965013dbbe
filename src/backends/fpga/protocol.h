#pragma once

// The boards' wire protocol. Each direction is a stream of big-endian 32-bit words, in which a job and its
// reply look alike: preamble, job id, module id, payload, and a checksum. That word makes all but the
// preamble sum to 0.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace thaw::fpga {

using Words = std::vector<uint32_t>;

inline constexpr uint32_t kPreamble = 0xE1E4C312;
inline constexpr size_t kDatagramBytes = 1024;

// What a board can do. Nothing on the wire gives a payload's length: the module fixes it.
struct Module {
  uint32_t id;
  size_t request_words;
  size_t reply_words;
};

// The convolution takes a filter and then an image, both row-major. It answers each pixel with the sum over
// the window that ends there, so the first kFilterSide - 1 rows and columns of its reply are junk.
inline constexpr int64_t kFilterSide = 5, kImageSide = 228, kOutputSide = kImageSide - kFilterSide + 1;
inline constexpr int64_t kTaps = kFilterSide * kFilterSide, kPixels = kImageSide * kImageSide;
constexpr int64_t request_position(int64_t y, int64_t x) { return kTaps + y * kImageSide + x; }
constexpr int64_t reply_position(int64_t y, int64_t x) {
  return (y + kFilterSide - 1) * kImageSide + x + kFilterSide - 1;
}

inline constexpr Module kConvolution{0x4CD2E19C, kTaps + kPixels, kPixels};
inline constexpr Module kEcho{0xF218E0A2, 4, 4};
inline constexpr Module kLargeEcho{0x2CB31E7C, 1024, 1024};

std::string encode(uint32_t job, const Module& module, std::span<const uint32_t> payload);

// Looks for the reply to one job, and passes over all else. It holds no more than that reply's bytes.
class ReplyParser {
 public:
  enum class Result : uint8_t { Incomplete, Complete, BadChecksum };

  ReplyParser(uint32_t job, const Module& module);

  // Takes the stream in pieces of any size. What follows a reply in the same piece is dropped, and the next
  // piece starts a new search.
  Result feed(std::string_view bytes);

  // Of the last complete reply.
  Words take_payload() { return std::move(payload_); }

 private:
  std::string header_;
  size_t reply_bytes_;
  std::string held_;  // From the header on, or else the last few bytes, in which one may be starting.
  Words payload_;
};

}  // namespace thaw::fpga
