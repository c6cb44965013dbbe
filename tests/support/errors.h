#pragma once

#include <gtest/gtest.h>

#include <string>

#include "base/function_ref.h"
#include "thaw/error.h"

namespace thaw::test {

// The message, or nothing if there is no error.
inline std::string error_of(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace thaw::test

#define EXPECT_HOLDS(text, part) EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, text)
#define EXPECT_ERROR(statement, part) EXPECT_HOLDS(::thaw::test::error_of([&] { statement; }), part)
