// Notes, errors and progress on standard error.

#include <unistd.h>

#include <cmath>
#include <cstdio>

#include "base/error.h"
#include "tools/cli/command.h"

namespace thaw::cli {
namespace {

void print_diagnostic(std::string_view label, std::string_view text) {
  std::fflush(stdout);  // Keeps the order when both streams go to one place.
  std::fputs(fmt::format("{}{}\n", label, indented(text, label.size())).c_str(), stderr);
}

}  // namespace

void print_note(std::string_view text) { print_diagnostic("note: ", text); }

void print_error(std::string_view text) { print_diagnostic("error: ", text); }

void show_progress(const std::string& text) {
  if (isatty(STDERR_FILENO)) fmt::print(stderr, "\r{}\033[K", text);
}

std::string clock_time(double seconds) {
  const int64_t whole = std::llround(seconds);
  return whole < 3600 ? fmt::format("{}:{:02}", whole / 60, whole % 60)
                      : fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string bar(double share) {
  constexpr int kWidth = 20;
  return fmt::format("[{:.<{}}]", std::string(static_cast<size_t>(kWidth * share), '#'), kWidth);
}

std::string indented(std::string_view text, size_t margin) {
  std::string result;
  for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    result += printable(text.substr(0, end)) + '\n' + std::string(margin, ' ');
    text.remove_prefix(end + 1);
  }
  return result + printable(text);
}

}  // namespace thaw::cli
