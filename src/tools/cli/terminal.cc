// Notes, errors and progress on standard error.

#include <unistd.h>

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

std::string indented(std::string_view text, size_t margin) {
  std::string result;
  for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    result += printable(text.substr(0, end)) + '\n' + std::string(margin, ' ');
    text.remove_prefix(end + 1);
  }
  return result + printable(text);
}

}  // namespace thaw::cli
