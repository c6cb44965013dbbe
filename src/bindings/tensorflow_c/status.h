#pragma once

// From exceptions to statuses.

#include <string>
#include <type_traits>

#include "base/error.h"
#include "tensorflow/c/tf_status.h"

struct TF_Status {
  TF_Code code = TF_OK;
  std::string message;
};

namespace thaw::tensorflow_c {

// A failure whose code does not follow from the kind of an Error.
struct Refusal {
  TF_Code code;
  std::string message;
};

template <class... Args>
[[noreturn]] void refuse(TF_Code code, fmt::format_string<Args...> format, Args&&... args) {
  throw Refusal{code, fmt::format(format, std::forward<Args>(args)...)};
}

// Without the advice, which speaks of the command's flags.
std::string cause_of(const Error& error);

// Inside a catch block.
void report_exception(TF_Status& status);

// Gives what the work does, or else `fallback`, and sets the status either way.
template <class Work, class Result = std::invoke_result_t<Work>>
Result attempt(TF_Status* status, Work work,
               std::conditional_t<std::is_void_v<Result>, int, Result> fallback = {}) {
  try {
    TF_SetStatus(status, TF_OK, "");
    return work();
  } catch (...) {
    report_exception(*status);
    return static_cast<Result>(fallback);
  }
}

}  // namespace thaw::tensorflow_c
