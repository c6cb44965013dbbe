#pragma once

// Starting and talking to a child process.

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "tools/engines/channel.h"

namespace thaw::tools {

struct ProcessOptions {
  std::vector<std::string> command;  // The program is looked for on the PATH.
  std::string_view attachment;       // Bytes that the process can open as kAttachmentPath.
  int cores = 0;                 // If not 0, it is confined to this many: the same ones for every process.
  double timeout_seconds = 600;  // The longest silence that is not taken for a hang.
  bool show_output = false;      // Otherwise only its last line is shown, and only after a crash.
};

inline constexpr const char* kAttachmentPath = "/proc/self/fd/4";

// A child that answers messages. It dies with this object, and with this process.
class Process {
 public:
  explicit Process(const ProcessOptions& options);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  // Throws, saying how it ended, if the process crashes or hangs. It is then no longer alive(). If the
  // program could not be started, the reply is a bare "missing".
  Message call(const Message& request);

  bool alive() const { return pid_ > 0; }

  // Runtimes spin while they wait for work. A paused one cannot take a core from another. The next call
  // wakes it.
  void pause() const;

  int64_t peak_memory_bytes() const;

 private:
  int end();
  std::string last_output() const;

  pid_t pid_ = -1;
  int socket_ = -1;
  int output_ = -1;
  double timeout_seconds_;
};

// Runs a command on this process's terminal, and throws if it fails.
void run_command(const std::vector<std::string>& command);

}  // namespace thaw::tools
