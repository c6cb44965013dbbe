#include "interpreter.h"

#include <unistd.h>

#include "base/error.h"
#include "base/stop.h"

namespace thaw::python {
namespace {

using namespace nb::literals;

// A busy Python thread keeps the lock for 5 ms, so asking more often would slow the call.
constexpr std::chrono::milliseconds kTimeBetweenQuestions(50);

// The interpreter's lock guards these.
int calls = 0;
int waiting_forks = 0;

// More than one when a callback or a signal's handler uses a model.
thread_local int own_calls = 0;

// The only one that handles signals.
unsigned long main_thread = 0;

void take_lock(PyThreadState* state) {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    // Python is exiting, and would end this daemon thread by unwinding through code that needs the lock.
    for (;;) pause();
  }
}

void nap() {
  PyThreadState* const state = PyEval_SaveThread();
  usleep(1000);
  take_lock(state);
}

}  // namespace

EngineCall::EngineCall() {
  while (waiting_forks > 0 && own_calls == 0) nap();
  ++calls;
  ++own_calls;
  state_ = PyEval_SaveThread();
}

EngineCall::~EngineCall() {
  take_lock(state_);
  --calls;
  --own_calls;
}

StopCondition EngineCall::stop_condition(std::optional<double> timeout, nb::handle cancelled) {
  if (timeout && !(*timeout > 0)) fail("a timeout cannot be {} seconds\nfor no limit, give None", *timeout);
  StopCondition condition{.timeout_seconds = timeout.value_or(0)};
  if (!cancelled.is_none() || PyThread_get_thread_ident() == main_thread) {
    cancelled_ = cancelled;
    next_question_ = std::chrono::steady_clock::now() + kTimeBetweenQuestions;
    condition.cancelled = [this] { return is_cancelled(); };
  }
  return condition;
}

bool EngineCall::is_cancelled() {
  if (std::chrono::steady_clock::now() < next_question_) return false;
  take_lock(state_);
  bool answer = PyErr_CheckSignals() != 0;
  if (!answer && !cancelled_.is_none()) {
    const nb::object result = nb::steal(PyObject_CallNoArgs(cancelled_.ptr()));
    answer = !result.is_valid() || PyObject_IsTrue(result.ptr()) != 0;
  }
  state_ = PyEval_SaveThread();
  next_question_ = std::chrono::steady_clock::now() + kTimeBetweenQuestions;
  return answer;
}

void run_interruptibly(FunctionRef<void()> work) {
  EngineCall call;
  run_stoppably(call.stop_condition({}, nb::none()), work);
}

void guard_forks() {
  main_thread =
      nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  const auto before = [] {
    for (++waiting_forks; calls > own_calls;) nap();
  };
  const auto in_parent = [] { --waiting_forks; };
  const auto in_child = [] {
    waiting_forks = 0;
    main_thread = PyThread_get_thread_ident();
  };
  nb::module_::import_("os").attr("register_at_fork")("before"_a = nb::cpp_function(before),
                                                      "after_in_parent"_a = nb::cpp_function(in_parent),
                                                      "after_in_child"_a = nb::cpp_function(in_child));
}

}  // namespace thaw::python
