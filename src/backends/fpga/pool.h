#pragma once

// Spreads jobs over the boards, and sees that each gets a right answer.

#include <list>
#include <mutex>

#include "backends/fpga/board.h"
#include "base/function_ref.h"

namespace thaw::fpga {

class Pool {
 public:
  using Report = std::function<void(const std::string&)>;

  // Sends nothing yet. `report`, which may be empty, hears of each board that is dropped while others remain.
  Pool(const std::vector<std::string>& addresses, Report report, Patience patience = {});

  // Makes jobs [0, count) as boards come free, and delivers their replies in that order. Returns how many
  // times a job was sent again. Throws if no board is left; the next call then tries them all afresh.
  // Works on the calling thread, and calls take turns.
  int64_t run(int64_t count, FunctionRef<Job(int64_t)> make_job);

 private:
  std::list<Board> boards_;
  Report report_;
  std::timed_mutex mutex_;
};

}  // namespace thaw::fpga
