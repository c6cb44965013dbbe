#include <charconv>
#include <cstdio>

#include "base/error.h"
#include "board/jobs.h"
#include "board/server.h"

namespace thaw::board {
namespace {

constexpr uint16_t kDefaultPort = 1234;
constexpr int kCyclesPerLinkWord = 32;  // 100 Mbit/s at 100 MHz.

constexpr std::string_view kUsage = R"(thaw-board simulates an FPGA board, cycle by cycle, from its Verilog.

  thaw-board [--port N]   serve on UDP port N of 127.0.0.1 (default 1234; 0 takes any free port)
  thaw-board --cycles     print each module's clock cycles per job
)";

uint16_t parse_port(std::string_view text) {
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), port);
  if (error != std::errc() || end != text.end()) fail("--port takes 0 to 65535, not {}", quote(text));
  return port;
}

[[noreturn]] void serve(uint16_t port) {
  Link link(port);
  Server server(link);
  fmt::print("listening on 127.0.0.1:{}\n", link.port());
  std::fflush(stdout);
  while (true) server.serve_one();
}

void print_cycles() {
  constexpr std::string_view kRow = "{:<12} {:>12} {:>14}\n";
  fmt::print(kRow, "module", "core alone", "at 100 Mbit/s");
  for (const Module& module : {kConvolution, kEcho, kLargeEcho}) {
    fmt::print(kRow, module.name, cycles_per_job(module, 1), cycles_per_job(module, kCyclesPerLinkWord));
  }
}

void dispatch(const std::vector<std::string_view>& words) {
  if (words.empty()) serve(kDefaultPort);
  if (words.size() == 2 && words[0] == "--port") serve(parse_port(words[1]));
  if (words.size() == 1 && words[0] == "--cycles") return print_cycles();
  if (words.size() == 1 && (words[0] == "--help" || words[0] == "-h")) return fmt::print(kUsage);
  fail("expected --port N, --cycles or --help");
}

}  // namespace
}  // namespace thaw::board

int main(int argc, char** argv) {
  try {
    thaw::board::dispatch({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 2;
  }
}
