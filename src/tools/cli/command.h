#pragma once

// A command declares its options as data, so that only parser.cc pays for compiling CLI11.

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/text.h"

namespace thaw::cli {

enum ExitStatus { kDone = 0, kCheckFailed = 1, kBadInput = 2 };

struct Option {
  // A bool is a flag. An int must not be negative. A list takes repeated options, or several words after one.
  using Target = std::variant<bool*, int*, std::optional<int>*, double*, std::string*,
                              std::optional<std::string>*, std::vector<std::string>*>;

  std::string names;       // "-o,--output". Without a dash it is positional: a string, then perhaps a list.
  std::string value_name;  // For the help: "FILE".
  std::string help;        // Without one, the option is not listed.
  Target target;           // Keeps its value if the option is not given.
};

using Options = std::vector<Option>;

class Command {
 public:
  Command(std::string name, std::string summary) : name(std::move(name)), summary(std::move(summary)) {}
  virtual ~Command() = default;

  virtual void declare(Options& options) = 0;

  // A thrown Error is printed, and gives kBadInput.
  virtual ExitStatus run() = 0;

  const std::string name;
  const std::string summary;
};

using Commands = std::vector<std::unique_ptr<Command>>;

// Fills in the options of the command that is named. Null if the help or version was printed instead.
Command* parse_arguments(int argc, const char* const* argv, const Commands& commands);

// On standard error. Further lines of the text are indented under its first.
void print_note(std::string_view text);
void print_error(std::string_view text);

// Redraws the last line of standard error, if that is a terminal.
void show_progress(const std::string& text);

// Parts of that line: "[####......]" for a share from 0 to 1, and "2:05".
std::string bar(double share);
std::string clock_time(double seconds);

// For text from a file, which must not be able to drive the terminal.

// printable(), with the further lines indented by `margin` spaces.
std::string indented(std::string_view text, size_t margin);

std::unique_ptr<Command> bench_command();
std::unique_ptr<Command> check_command();
std::unique_ptr<Command> convert_command();
std::unique_ptr<Command> devices_command();
std::unique_ptr<Command> freeze_command();
std::unique_ptr<Command> inspect_command();
std::unique_ptr<Command> install_peers_command();
std::unique_ptr<Command> predict_command();
std::unique_ptr<Command> record_command();
std::unique_ptr<Command> run_command();
std::unique_ptr<Command> serve_command();
std::unique_ptr<Command> train_command();

}  // namespace thaw::cli
