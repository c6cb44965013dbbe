// Chooses the command, and turns its errors into an exit status.

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "base/error.h"
#include "tools/cli/command.h"
#include "tools/engines/engine.h"
#include "tools/train_bench/runner.h"

namespace thaw::cli {
namespace {

ExitStatus dispatch(int argc, const char* const* argv) {
  if (argc >= 2 && std::strcmp(argv[1], tools::kServeCommand) == 0) {
    (argc == 2 ? tools::serve_thaw : train_bench::serve_training)();  // Only training adds a word.
    return kDone;
  }
  Commands commands;
  commands.push_back(inspect_command());
  commands.push_back(run_command());
  commands.push_back(predict_command());
  commands.push_back(serve_command());
  commands.push_back(bench_command());
  commands.push_back(check_command());
  commands.push_back(record_command());
  commands.push_back(convert_command());
  commands.push_back(freeze_command());
  commands.push_back(train_command());
  commands.push_back(devices_command());
  commands.push_back(install_peers_command());

  Command* command = parse_arguments(argc, argv, commands);
  const ExitStatus status = command ? command->run() : kDone;
  if (std::fflush(stdout) != 0) fail("cannot write the results: {}", std::strerror(errno));
  return status;
}

}  // namespace
}  // namespace thaw::cli

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on the size of files is then an error, like a full disk.
  try {
    return thaw::cli::dispatch(argc, argv);
  } catch (const std::bad_alloc&) {
    thaw::cli::print_error("there is not enough memory");
  } catch (const std::exception& error) {
    thaw::cli::print_error(error.what());
  }
  return thaw::cli::kBadInput;
}
