#pragma once

// The groups of options that commands share.

#include "cli/command.h"
#include "thaw/model.h"

namespace thaw::cli {

// MODEL, --signature, --tag and --checkpoint; and the engine's --device and --threads.
struct ModelOptions {
  void declare(Options& options, std::string path_help = "A GraphDef, a SavedModel or a checkpoint");
  void declare_engine(Options& options);

  LoadOptions load_options() const;
  Model load() const { return Model::load(path, load_options()); }

  std::string path;
  std::string signature;
  std::optional<std::string> tags;
  std::string checkpoint;
  std::string device = "cpu";
  int threads = 0;
};

// -i, --feeds, --pixels and -o.
struct FeedOptions {
  void declare(Options& options);
  void declare_outputs(Options& options);  // -o alone.

  // Keyed by the names that the user gave, and in the model's dtypes. Choices made on the way are printed.
  NamedTensors read(const Model& model) const;

  std::vector<std::string> inputs;
  std::string archive;
  std::string pixels;
  std::vector<std::string> outputs;
};

// "a,b" as {"a", "b"}, and "" as nothing.
std::vector<std::string> split_at_commas(std::string_view text);

}  // namespace thaw::cli
