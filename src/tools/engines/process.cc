#include "tools/engines/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <set>

#include "base/error.h"
#include "base/stop.h"
#include "base/text.h"
#include "io/file.h"

namespace thaw::tools {
namespace {

constexpr int kAttachmentDescriptor = 4;
constexpr int kCouldNotStart = 127;  // As in a shell. peers/__main__.py says it too.

// Moved clear of the numbers that the child's descriptors are given.
int spare_descriptor(int descriptor) {
  const int moved = descriptor < 0 ? -1 : fcntl(descriptor, F_DUPFD_CLOEXEC, kAttachmentDescriptor + 1);
  if (moved < 0) fail("cannot start a process: {}", std::strerror(errno));
  close(descriptor);
  return moved;
}

int memory_file(std::string_view contents) {
  const int descriptor = spare_descriptor(memfd_create("thaw", MFD_CLOEXEC));
  if (write(descriptor, contents.data(), contents.size()) != static_cast<ssize_t>(contents.size())) {
    fail("cannot start a process: {}", std::strerror(errno));
  }
  return descriptor;
}

cpu_set_t allowed_cpus() {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof allowed, &allowed);
  return allowed;
}

// Second hardware threads are taken only once every physical core is.
cpu_set_t first_cores(int count) {
  const cpu_set_t allowed = allowed_cpus();
  std::vector<int> firsts, siblings;
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const std::string path = fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu);
    const bool is_first = access(path.c_str(), R_OK) != 0 || cores.insert(io::read_file(path)).second;
    (is_first ? firsts : siblings).push_back(cpu);
  }
  firsts.insert(firsts.end(), siblings.begin(), siblings.end());
  cpu_set_t chosen;
  CPU_ZERO(&chosen);
  for (int i = 0; i < count && i < static_cast<int>(firsts.size()); ++i) CPU_SET(firsts[i], &chosen);
  return chosen;
}

std::vector<char*> argument_list(const std::vector<std::string>& command) {
  std::vector<char*> arguments(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) arguments[i] = const_cast<char*>(command[i].c_str());
  return arguments;
}

int wait_for(pid_t pid) {
  int status = 0;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

// In short waits, since a Ctrl-C that came just before a long one would not end it.
void await_reply(int socket, double timeout_seconds) {
  constexpr int kMilliseconds = 50;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(timeout_seconds);
  for (pollfd reply{.fd = socket, .events = POLLIN}; poll(&reply, 1, kMilliseconds) <= 0; poll_stop()) {
    if (std::chrono::steady_clock::now() > deadline) throw ChannelBroken{.timed_out = true};
  }
}

}  // namespace

Process::Process(const ProcessOptions& options) : timeout_seconds_(options.timeout_seconds) {
  int ends[2] = {-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
  socket_ = spare_descriptor(ends[0]);
  const int far_end = spare_descriptor(ends[1]);
  const auto microseconds = std::max<int64_t>(1, static_cast<int64_t>(timeout_seconds_ * 1e6));
  const timeval patience{.tv_sec = microseconds / 1000000, .tv_usec = microseconds % 1000000};
  setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  setsockopt(socket_, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);

  output_ = memory_file("");
  const int attachment = memory_file(options.attachment);
  const std::vector<char*> arguments = argument_list(options.command);
  const cpu_set_t cpus = options.cores > 0 ? first_cores(options.cores) : allowed_cpus();
  // fork() would run the handlers of the host's libraries, and OpenBLAS's hangs if another thread is in it.
  // posix_spawn() cannot make the child die with its parent.
  // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
  const pid_t child = vfork();
  if (child == 0) {
    // A group of its own lets its children be stopped with it. And a group with a stopped member is hung up
    // on when the shell that started it exits.
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sched_setaffinity(0, sizeof cpus, &cpus);
    if (!options.show_output) dup2(output_, STDERR_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    dup2(far_end, kChannelDescriptor);
    dup2(attachment, kAttachmentDescriptor);
    execvp(arguments[0], arguments.data());
    _exit(kCouldNotStart);
  }
  // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
  const int error = errno;
  pid_ = child;
  close(far_end);
  close(attachment);
  if (pid_ < 0) fail("cannot start a process: {}", std::strerror(error));
}

Process::~Process() {
  if (alive()) end();
  close(socket_);
  close(output_);
}

int Process::end() {
  killpg(pid_, SIGKILL);
  const int status = wait_for(pid_);
  pid_ = -1;
  return status;
}

std::string Process::last_output() const {
  std::string tail(300, '\0');
  const off_t start = std::max<off_t>(0, lseek(output_, 0, SEEK_END) - static_cast<off_t>(tail.size()));
  tail.resize(std::max<ssize_t>(0, pread(output_, tail.data(), tail.size(), start)));
  const std::vector<std::string> lines = split(tail, '\n');
  return lines.empty() ? "" : "; its last words were " + quote(lines.back());
}

Message Process::call(const Message& request) {
  if (!alive()) fail("the process has ended");
  killpg(pid_, SIGCONT);
  try {
    send_message(socket_, request);
    await_reply(socket_, timeout_seconds_);
    return receive_message(socket_);
  } catch (const ChannelBroken& broken) {
    const int status = end();
    if (broken.timed_out)
      fail("hung: no answer in {:g} s\nif it is only slow, raise --timeout", timeout_seconds_);
    if (WIFSIGNALED(status)) fail("crashed: {}{}", strsignal(WTERMSIG(status)), last_output());
    if (WEXITSTATUS(status) == kCouldNotStart) return {.kind = "missing"};
    fail("crashed: exit status {}{}", WEXITSTATUS(status), last_output());
  }
}

void Process::pause() const {
  if (!alive()) return;
  killpg(pid_, SIGSTOP);
  siginfo_t ignored;
  waitid(P_PID, pid_, &ignored, WSTOPPED | WEXITED | WNOWAIT);
}

int64_t Process::peak_memory_bytes() const {
  const std::string status = io::read_file(fmt::format("/proc/{}/status", pid_));
  const std::string_view label = "VmHWM:";
  const size_t at = status.find(label);
  return at == std::string::npos ? 0 : 1024 * std::strtoll(status.c_str() + at + label.size(), nullptr, 10);
}

void run_command(const std::vector<std::string>& command) {
  const std::vector<char*> arguments = argument_list(command);
  pid_t pid = 0;
  if (const int error = posix_spawnp(&pid, arguments[0], nullptr, nullptr, arguments.data(), environ)) {
    fail("cannot run {}: {}", quote(command[0]), std::strerror(error));
  }
  if (wait_for(pid) != 0) fail("{} failed", quote(join(command, " ")));
}

}  // namespace thaw::tools
