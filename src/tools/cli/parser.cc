// Reads a command's options, with CLI11.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <charconv>

#include "base/error.h"
#include "tools/cli/command.h"

namespace thaw::cli {
namespace {

template <class Number>
Number parse_number(const std::string& text, const Option& option, std::string_view expected) {
  Number value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::result_out_of_range && !text.starts_with('-'))
    fail("{} takes {} up to {}, not {}", option.names, expected, std::numeric_limits<Number>::max(),
         quote(text));
  if (error != std::errc() || end != text.data() + text.size() || (std::is_integral_v<Number> && value < 0)) {
    fail("{} takes {}, not {}", option.names, expected, quote(text));
  }
  return value;
}

bool parse_truth(const std::string& text, const Option& option) {
  const std::string word = CLI::detail::to_lower(text);
  if (word != "true" && word != "false" && word != "1" && word != "0")
    fail("{} is true or false, not {}", option.names, quote(text));
  return word == "true" || word == "1";
}

bool is_list(const Option& option) {
  return std::holds_alternative<std::vector<std::string>*>(option.target);
}

bool is_positional(const Option& option) { return !option.names.starts_with('-'); }

void store(const Option& option, const std::string& text) {
  struct Store {
    const Option& option;
    const std::string& text;

    void operator()(bool* flag) const { *flag = parse_truth(text, option); }
    void operator()(int* count) const { *count = parse_number<int>(text, option, "a whole number"); }
    void operator()(std::optional<int>* count) const { (*this)(&count->emplace()); }
    void operator()(double* number) const { *number = parse_number<double>(text, option, "a number"); }
    void operator()(std::string* word) const { *word = text; }
    void operator()(std::optional<std::string>* word) const { *word = text; }
    void operator()(std::vector<std::string>* words) const { words->push_back(text); }
  };
  std::visit(Store{option, text}, option.target);
}

class Subcommand {
 public:
  Subcommand(CLI::App& parent, Command& command)
      : command(command), app(*parent.add_subcommand(command.name, command.summary)) {
    Options options;
    command.declare(options);
    for (const Option& option : options) {
      CLI::Option* added = add(option);
      if (option.help.empty()) added->group("");
      declared_[added] = option;
      if (is_positional(option) && is_list(option)) further_words_ = &declared_[added];
    }
  }

  // A bare word is the positional argument. Once that is taken, it joins the positional list or, if there is
  // none, continues the list option before it.
  // Letting lists take every word after them would swallow MODEL in `-o y MODEL`.
  void store_all() const {
    std::map<const CLI::Option*, size_t> used;
    const Option* open_list = nullptr;
    for (const CLI::Option* parsed : app.parse_order()) {
      const Option& option = declared_.at(parsed);
      const size_t index = used[parsed]++;
      const std::string& text = parsed->results().at(index);
      if (!is_positional(option)) open_list = is_list(option) ? &option : nullptr;
      if (is_positional(option) && index > 0) {
        if (further_words_) open_list = further_words_;
        if (!open_list) fail("unexpected argument {}\nsee `thaw {} --help`", quote(text), command.name);
        store(*open_list, text);
      } else {
        store(option, text);
      }
    }
  }

  Command& command;
  CLI::App& app;

 private:
  CLI::Option* add(const Option& option) {
    if (std::holds_alternative<bool*>(option.target))
      return app.add_flag(option.names)->description(option.help);
    CLI::Option* added = app.add_option(option.names)->description(option.help)->type_name(option.value_name);
    if (is_positional(option)) return added->take_all()->allow_extra_args();
    return is_list(option) ? added->take_all() : added->take_last();
  }

  std::map<const CLI::Option*, Option> declared_;
  const Option* further_words_ = nullptr;
};

// It takes them last first. And it would give "--name=" the next argument, as a script with an unset variable
// does not intend.
std::vector<std::string> arguments_for_cli11(int argc, const char* const* argv) {
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    std::string_view argument = argv[i];
    if (argument.starts_with("--") && argument.find('=') == argument.size() - 1) {
      arguments.emplace_back();
      argument.remove_suffix(1);
    }
    arguments.emplace_back(argument);
  }
  return arguments;
}

}  // namespace

Command* parse_arguments(int argc, const char* const* argv, const Commands& commands) {
  CLI::App app("Runs TensorFlow models without TensorFlow.", "thaw");
  app.set_version_flag("--version", "thaw " THAW_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);
  std::vector<Subcommand> subcommands;
  std::string names;
  for (const auto& command : commands) {
    subcommands.emplace_back(app, *command);
    names += (names.empty() ? "" : ", ") + command->name;
  }
  const auto chosen = [&] {
    return std::ranges::find_if(subcommands,
                                [](const Subcommand& subcommand) { return subcommand.app.parsed(); });
  };

  try {
    app.parse(arguments_for_cli11(argc, argv));
  } catch (const CLI::Success& request) {
    app.exit(request);
    return nullptr;
  } catch (const CLI::ParseError& error) {
    if (chosen() != subcommands.end()) fail("{}\nsee `thaw {} --help`", error.what(), chosen()->command.name);
    fail("{} is not a command\nuse one of {}, or see `thaw --help`", quote(argv[1]), names);
  }
  if (chosen() == subcommands.end()) fail("no command was given\nuse one of {}, or see `thaw --help`", names);
  chosen()->store_all();
  return &chosen()->command;
}

}  // namespace thaw::cli
