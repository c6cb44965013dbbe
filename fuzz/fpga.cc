// What a board sends back, in pieces whose size is the first byte. No socket is opened.

#include <stdexcept>

#include "backends/fpga/audit.h"
#include "support.h"

namespace thaw::fuzz {
namespace {

// The audit takes any words for pixels, and takes long, so only a few inputs go there.
void audit(const fpga::Words& payload) {
  static const fpga::Words request(fpga::kConvolution.request_words, 0x3F800000);
  fpga::Words reply(fpga::kConvolution.reply_words);
  for (size_t i = 0; i < reply.size(); ++i) reply[i] = payload[i % payload.size()];
  fpga::is_convolution(request, reply);
}

}  // namespace

void try_input(std::string_view input) {
  if (input.empty()) return;
  const size_t piece = 1 + static_cast<uint8_t>(input[0]);
  for (const fpga::Module& module : {fpga::kEcho, fpga::kLargeEcho}) {
    fpga::ReplyParser parser(0, module);
    for (size_t at = 1; at < input.size(); at += piece) {
      if (parser.feed(input.substr(at, piece)) != fpga::ReplyParser::Result::Complete) continue;
      const fpga::Words payload = parser.take_payload();
      if (payload.size() != module.reply_words) throw std::logic_error("a payload has the wrong length");
      if (piece == 1) audit(payload);
    }
  }
}

}  // namespace thaw::fuzz
