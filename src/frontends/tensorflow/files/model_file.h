#pragma once

// Finds and reads whatever the user calls a model.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frontends/tensorflow/files/checkpoint.h"
#include "frontends/tensorflow/files/graph_def.h"
#include "frontends/tensorflow/files/op_library.h"
#include "io/file.h"

namespace thaw {
struct LoadOptions;
namespace frontend {
class OwnFiles;
}
}  // namespace thaw

namespace thaw::tf {

struct TensorInfo {
  std::string key;
  std::string tensor;  // "node:0". Sparse and composite values appear as one TensorInfo per component.
  TfType type;
  PartialShape shape;
  std::optional<LazyTensor> default_value;
};

struct Signature {
  std::string key;
  std::string method;
  std::vector<TensorInfo> inputs;  // Sorted by key, as are the outputs.
  std::vector<TensorInfo> outputs;
};

struct Asset {
  std::string tensor;  // Is fed the path whenever the graph runs.
  std::string path;    // Absolute.
};

struct Saver {
  std::string filename_tensor;
  std::string restore_op;
};

// A model's binary messages, for what is read from them only on demand.
struct EncodedModel {
  io::Bytes file;  // Owns the other two.
  std::string_view graph;
  std::string_view meta_graph;  // Empty for a plain GraphDef.
};

// One graph with all that it takes to bring it to life.
struct ModelFile {
  std::string format;  // For people: "frozen GraphDef (text)", "SavedModel", "checkpoint (V1)".
  std::string path;    // The file that holds the graph.
  std::string folder;  // That holds it.
  std::vector<std::string> allowed_paths;
  std::shared_ptr<const frontend::OwnFiles> own_files;
  std::string tensorflow_version;
  std::vector<std::string> tags;
  std::vector<std::vector<std::string>> all_tag_sets;

  GraphDef graph;

  // Without the internal ones. A TF2 model that was saved with no signature gets one per concrete function,
  // `__call__` first, with nodes added to the graph that call it.
  std::vector<Signature> signatures;

  std::shared_ptr<const Checkpoint> checkpoint;  // Null if there are no stored variables.
  std::optional<Saver> saver;                    // Without one, checkpoint keys are the variables' names.
  std::vector<Asset> assets;
  std::vector<std::string> init_ops;  // Nodes to run after restoring: the main op, or the table initialisers.
  CustomOps custom_ops;
  EncodedModel encoded;
};

struct ModelLocation {
  std::string path;                              // May be empty if `checkpoint` names the model.
  std::string checkpoint;                        // Weights for a graph that has none.
  std::optional<std::vector<std::string>> tags;  // By default the only tag set, or else {"serve"}.
  std::vector<std::string> allowed_paths;        // Where its files may lie, besides its own folder.
};

ModelFile read_model(const ModelLocation& location);
ModelFile read_model(const std::string& path, const LoadOptions& options);

}  // namespace thaw::tf
