#pragma once

// A query, and the client that waits for it.

#include "tools/serve/servable.h"

namespace thaw::serve {

// One that takes some tens of microseconds to read or write.
inline constexpr size_t kSmallMessageBytes = 8 << 10;

// Its methods do not throw.
struct Task {
  void run_alone() const;

  // For a thread that must not be held up. Returns false, with nothing done, unless the run is expected to be
  // brief, turns out so, and succeeds.
  bool run_if_brief() const;

  Servable* servable;  // `finish` keeps this and the query alive.
  const Query* query;
  size_t request_bytes;
  std::function<bool()> is_abandoned;
  std::function<void(Status, NamedTensors)> finish;
};

}  // namespace thaw::serve
