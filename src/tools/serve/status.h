#pragma once

// How a request ends.

#include "base/error.h"
#include "base/function_ref.h"

namespace thaw::serve {

// gRPC's numbers.
enum class Code {
  Ok = 0,
  Cancelled = 1,
  InvalidArgument = 3,
  DeadlineExceeded = 4,
  NotFound = 5,
  PermissionDenied = 7,
  ResourceExhausted = 8,
  FailedPrecondition = 9,
  Unimplemented = 12,
  Internal = 13,
  Unavailable = 14,
};

std::string_view name_of(Code code);  // "NOT_FOUND".
int http_status_of(Code code);

struct Status {
  bool ok() const { return code == Code::Ok; }

  Code code = Code::Ok;
  std::string message;  // One line of UTF-8.
};

// An error with a code of its own. Any other takes the code of its kind.
class Refusal : public Error {
 public:
  Refusal(Code code, const std::string& message) : Error(Kind::BadInput, message), code(code) {}

  const Code code;
};

template <class... Args>
[[noreturn]] void refuse(Code code, fmt::format_string<Args...> format, Args&&... args) {
  throw Refusal(code, fmt::format(format, std::forward<Args>(args)...));
}

// Catches whatever the work throws.
Status status_of(FunctionRef<void()> work);

}  // namespace thaw::serve
