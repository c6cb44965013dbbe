#pragma once

// The programs of one model, each for one way of calling it. A call is lowered on the fewest assumptions that
// the front end can do with, so that the program serves as many other calls as it can.

#include <list>
#include <mutex>

#include "runtime/program.h"
#include "session/assumptions.h"

namespace thaw::session {

struct Call {
  frontend::EntryPoint& entry_point;
  const NamedTensors& feeds;
  const std::vector<std::string>& fetches;
  FeedShapes shapes;
};

// What came of lowering a call: a program, or else the knowledge that these assumptions are too few.
struct Compiled {
  bool serves(const Call& call) const;

  // The level at which to run the call again, if the error may only mean that a guess was wrong.
  std::optional<Specialization> level_to_retry(const Error& error) const;

  const frontend::EntryPoint* entry_point;
  std::vector<std::string> fetches;
  Assumptions assumptions;

  std::unique_ptr<runtime::Program> program;
  std::vector<bool> has_value;  // For each fetch.
  bool writes_state = false;
  std::optional<frontend::Needs> needs;
};

// Thread-safe. Calls are lowered one at a time, which does not hold up those that find their program.
class ProgramCache {
 public:
  ProgramCache(const frontend::Frontend& frontend, runtime::Device& device, const LoadOptions& options);

  // With a program, of at least the given level.
  std::shared_ptr<const Compiled> get(const Call& call, Specialization least);

  // Takes its turn with the calls, and keeps nothing.
  frontend::Lowering lower(frontend::EntryPoint& entry_point, const frontend::Request& request);

 private:
  using Entries = std::list<std::shared_ptr<const Compiled>>;

  // The most specialised that serves the call and passes the test, or null.
  std::shared_ptr<const Compiled> find(const Call& call, FunctionRef<bool(const Compiled&)> test);
  std::shared_ptr<const Compiled> compile(const Call& call, const Assumptions& assumptions);
  frontend::Lowering lower_in_turn(frontend::EntryPoint& entry_point, const frontend::Request& request);
  void keep(std::shared_ptr<const Compiled> compiled);
  void drop_outdated();

  const frontend::Frontend& frontend_;
  runtime::Device& device_;
  ir::Folding folding_;
  ir::Folding folding_of_everything_;

  std::timed_mutex lowering_mutex_;
  int generation_ = 0;
  std::mutex mutex_;
  Entries entries_;  // The most recently used first.
};

}  // namespace thaw::session
