#include "tools/serve/signals.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

namespace thaw::serve {
namespace {

std::atomic<bool> g_is_requested = false;
int g_event = -1;  // The signal may go to any thread, so this is what wakes the one that waits.

void note_signal(int signal) {
  if (g_is_requested.exchange(true)) _exit(128 + signal);
  eventfd_write(g_event, 1);
}

}  // namespace

void catch_stop_signals() {
  g_event = eventfd(0, EFD_CLOEXEC);
  std::signal(SIGTERM, note_signal);
  std::signal(SIGINT, note_signal);
  std::signal(SIGPIPE, SIG_IGN);  // Whoever reads the logs may go away.
}

bool is_stop_requested() { return g_is_requested; }

bool wait_for_stop(std::chrono::milliseconds most) {
  pollfd event{g_event, POLLIN};
  poll(&event, 1, static_cast<int>(most.count()));
  return g_is_requested;
}

}  // namespace thaw::serve
