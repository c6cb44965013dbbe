#pragma once

// Sharing the process with Python: its lock, its signals and its forks.

#include <nanobind/nanobind.h>

#include <chrono>
#include <optional>

#include "base/function_ref.h"
#include "thaw/options.h"

namespace thaw::python {

namespace nb = nanobind;

// Other Python threads run while this lives. Every use of the engine needs one, since a thread that holds
// one of the engine's locks may be waiting for the interpreter's.
class EngineCall {
 public:
  EngineCall();
  ~EngineCall();
  EngineCall(const EngineCall&) = delete;
  EngineCall& operator=(const EngineCall&) = delete;

  // Also met when a signal's handler or `cancelled` raises, and that exception is then left pending.
  // `cancelled` may be None. It and this call must outlive the result.
  StopCondition stop_condition(std::optional<double> timeout, nb::handle cancelled);

 private:
  bool is_cancelled();

  PyThreadState* state_;
  nb::handle cancelled_;
  std::chrono::steady_clock::time_point next_question_;
};

// In an EngineCall. Ctrl-C ends it.
void run_interruptibly(FunctionRef<void()> work);

// Makes os.fork() wait for the other threads' calls, whose locks would stay held in the child.
void guard_forks();

}  // namespace thaw::python
