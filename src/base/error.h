#pragma once

// Throwing errors with formatted messages.

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "thaw/error.h"

namespace thaw {

// Out of line, so that a check costs its caller only a compare and a call.
[[noreturn]] void throw_error(Error::Kind kind, fmt::string_view format, fmt::format_args args);

// In a message, a newline separates the cause from the next step.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(Error::Kind::BadInput, format, fmt::make_format_args(args...));
}

template <class... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(Error::Kind::Unsupported, format, fmt::make_format_args(args...));
}

template <class... Args>
[[noreturn]] void needs_static(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(Error::Kind::NeedsStatic, format, fmt::make_format_args(args...));
}

// Text from a file or a user, in double quotes and with control characters escaped.
std::string quote(std::string_view text);

}  // namespace thaw
