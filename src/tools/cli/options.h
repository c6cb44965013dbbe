#pragma once

// The groups of options that commands share.

#include "data/reader.h"
#include "thaw/model.h"
#include "tools/cli/command.h"

namespace thaw::cli {

// MODEL and what it takes to load it; and the engine's device and --threads.
struct ModelOptions {
  void declare(Options& options,
               std::string path_help = "A model of TensorFlow, Keras, TFLite or TensorFlow.js");
  void declare_engine(Options& options);
  void declare_device(Options& options);  // The engine's options without --threads.
  void declare_timeout(Options& options);

  // Ends the process at --timeout, whatever it is doing then.
  void start_timer() const;

  LoadOptions load_options() const;
  Model load() const { return Model::load(path, load_options()); }

  std::string path;
  std::string signature;
  std::optional<std::string> tags;
  std::string checkpoint;
  std::vector<std::string> op_libraries;
  std::vector<std::string> allowed_paths;
  std::string device = "cpu";
  std::string precision = "fp32";
  bool strict_device = false;
  std::vector<std::string> boards;
  int threads = 0;
  double timeout_seconds = 0;
};

// -i, --feeds, how to read images and tables, and -o.
struct FeedOptions {
  void declare(Options& options);
  void declare_formats(Options& options);  // --pixels and the options for tables alone.
  void declare_outputs(Options& options);  // -o alone.

  // Keyed by the names that the user gave, and in the model's dtypes. Choices made on the way are printed.
  // Without --pixels, an image for a float input takes the range that `source` shows, or else is refused.
  // With `source`, so is a --pixels that would scale nothing.
  NamedTensors read(const Model& model, const ModelOptions* source = nullptr) const;

  // How to read many examples, beside the `feeds` that apply to them all. It refers to its arguments.
  data::ReadOptions read_options(const ModelOptions* source, const NamedTensors& feeds) const;

  // For engines that are all given the same feeds, where any range of pixels will do.
  FeedOptions for_comparison() const;

  // Whether any is ramp, random or zeros.
  bool are_made_up() const;

  std::vector<std::string> inputs;
  std::string archive;
  std::string pixels;
  int sample_rate = 0;
  io::TableFormat table;
  std::vector<std::string> outputs;
};

// "a,b" as {"a", "b"}, and "" as nothing.
std::vector<std::string> split_at_commas(std::string_view text);
std::vector<std::string> split_at_commas(const std::vector<std::string>& lists);

}  // namespace thaw::cli
