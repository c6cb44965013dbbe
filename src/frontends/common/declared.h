#pragma once

// A whole front end for a format that declares its inputs, outputs and nodes. The format lists those and
// lowers the nodes. Names, cuts, reports and most errors follow from the list.

#include <functional>
#include <map>
#include <mutex>

#include "frontends/common/frontend.h"
#include "frontends/common/own_files.h"
#include "frontends/common/wiring.h"

namespace thaw::frontend {

struct DeclaredNode : SourceNode {
  std::vector<std::string> outputs;  // Tensors. Each may be fed or fetched by this name.
  int64_t parameter_count = 0;
  bool has_effects = false;  // It runs even if no fetch reads its results.
  // Why Thaw cannot run it, or empty: "is not supported", and on a second line what to do next.
  std::string refusal;
};

using TensorValues = std::map<std::string, ir::Value>;

// A signature, or the one way to call a model that has none.
struct DeclaredFunction {
  std::string key;                 // Empty if it is no signature.
  std::vector<TensorSpec> inputs;  // In the order of its arguments.
  std::vector<TensorSpec> outputs;
  // In an order in which they can run. What they read that is no input and no node's output is a constant.
  std::vector<DeclaredNode> nodes;
  std::map<std::string, std::string> pixel_ranges;  // By tensor, where the file says.
  std::map<std::string, std::string> labels;        // Likewise, with a line for each class.
  bool may_take_batches = false;  // Whether an input whose first size is 1 may be tried with another.

  // Inside ir::trace. `values` holds the fed tensors, which must be left as they are. Lowers the nodes with
  // these indices, which ascend and have no refusal, and returns the values of the fetched tensors.
  std::function<ir::Values(TensorValues values, const std::vector<size_t>& nodes,
                           const std::vector<std::string>& fetches)>
      lower;
};

// Calls `lower`, so that the core nodes and the errors that come of it name this layer or op.
ir::Values lower_at(const std::string& name, const std::string& op, const ir::Values& inputs,
                    FunctionRef<ir::Values()> lower);

class DeclaredGraph;

class DeclaredModel : public Frontend {
 public:
  ~DeclaredModel() override;

  std::vector<Signature> signatures() const override;
  std::unique_ptr<EntryPoint> open(const std::string& signature) override;
  void initialize() override {}
  int generation() const override { return 0; }
  Files files() const override { return files_; }
  CopyPlan copy_plan() const override;
  void expect_unchanged_files() const override { own_files_.expect_unchanged(); }
  Report report(const std::string& signature, const std::vector<std::string>& outputs) override;
  ir::GraphPtr preview(const std::string& signature, const std::vector<std::string>& outputs) override;
  std::unique_ptr<Excerpt> excerpt(const Selection& selection, const NamedTensors& constants) override;
  std::unique_ptr<Wiring> wiring(const std::string& signature, const std::vector<std::string>&) override;

 protected:
  // Starts to watch `path`, which holds the graph, so read it only afterwards. `oracle` is as in Files.
  DeclaredModel(const std::string& path, const LoadOptions& options, std::string oracle);

  // Each of these files, too, is to be read only afterwards.
  void add_checkpoint(const std::string& path);   // Weights that the user has named.
  std::string add_part(const std::string& name);  // Which the model names. As OwnFiles::add_part.

  // The default is "serving_default", or else the first, unless another takes as many inputs.
  void declare(DeclaredFunction function);

  std::string format_;  // For people: "TensorFlow Lite".

 private:
  const DeclaredGraph& graph_for(const std::string& signature) const;

  // If none was named and there is no "serving_default", the signatures that could take the same feeds.
  std::vector<std::string> candidates_for(const std::string& signature) const;

  Files files_;
  std::vector<std::string> part_names_;  // Of the paths after the first, to which they may be links.
  OwnFiles own_files_;
  std::mutex lowering_mutex_;
  std::vector<std::unique_ptr<const DeclaredGraph>> graphs_;
};

}  // namespace thaw::frontend
