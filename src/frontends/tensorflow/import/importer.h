#pragma once

// From a model's file to core graphs, one for each set of feeds and fetches.

#include <memory>
#include <string>
#include <vector>

#include "frontends/common/frontend.h"
#include "frontends/tensorflow/files/model_file.h"
#include "frontends/tensorflow/import/node_index.h"
#include "frontends/tensorflow/import/obstacles.h"

namespace thaw::tf {

class Library;

struct Feed {
  Endpoint endpoint;
  std::optional<ir::Type> type;  // Of a parameter. Only an analysis may leave it unknown.
  Tensor constant;               // If this is defined, the feed is no parameter.
};

struct Request {
  std::vector<Feed> feeds;
  std::vector<Endpoint> fetches;
  Aliases aliases;  // For messages.

  // The graph then has TensorFlow's gradients, where those are not the derivatives of its core ops.
  bool is_for_training = false;
  // No run of the graph can start again with more knowledge.
  bool is_for_export = false;
  // The constants and variables that share these tensors' storage become the last parameters.
  std::vector<Tensor> weights;

  std::optional<ir::Folding> folding;  // By default the importer's.
  bool may_guess = false;              // As in frontend::Request.
};

// What an import would meet, found without reading a variable or running anything.
struct Analysis {
  ir::GraphPtr graph;                          // Null if there is any cause.
  std::vector<std::optional<ir::Type>> types;  // Of the fetches.
  std::vector<Cause> causes;
  std::vector<const NodeDef*> nodes;  // Those that are not dead, in no order.
  std::vector<std::string> valueless_variables;
  int64_t variable_elements = 0;
  std::shared_ptr<Library> library;  // Keeps the nodes of functions alive.
};

// A variable that the checkpoint restores.
struct RestoredVariable {
  std::string node;
  std::string key;
  std::string slice;  // As Checkpoint::read takes it.
  Tensor value;       // Defined once an import has read it.
};

// Holds the model's variables and tables. The file must outlive it. Not thread-safe.
class Importer {
 public:
  Importer(const ModelFile& file, const ir::Folding& folding);
  // For another form of the same model, whose variables and tables it shares.
  Importer(const ModelFile& file, const Importer& owner);
  ~Importer();

  const NodeIndex& index() const;

  // Runs the restore graph and the init ops. What they cannot set up fails only when a fetch needs it.
  void load();

  frontend::Lowered import(const Request& request);

  std::vector<RestoredVariable> restored_variables() const;

  // Otherwise each is read from the checkpoint when a graph first uses it.
  void read_all_variables();

  // As in frontend::Frontend.
  int generation() const;

 private:
  std::unique_ptr<Library> library_;
  ir::Folding folding_;
};

Analysis analyse(const ModelFile& file, const Request& request);

}  // namespace thaw::tf
