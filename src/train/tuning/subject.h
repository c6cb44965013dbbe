#pragma once

// A loaded model as a function from examples to logits.

#include "frontends/tensorflow/interface.h"
#include "frontends/tensorflow/write/saved_model.h"
#include "train/loaded_classifier.h"

namespace thaw::train::tuning {

// Unlike the size of any other axis is likely to be.
inline constexpr int64_t kProbeBatch = 7;

// How a batch of examples is fed.
struct Layout {
  Shape item;
  int64_t fixed_batch = 0;  // If not 0, the model takes just so many at a time.
  bool has_batch_axis = true;
};

// One way of calling the model.
struct Call {
  std::string output;
  TensorSpec examples;
  Layout layout;
  std::vector<std::pair<TensorSpec, Tensor>> settings;  // The other inputs.
  std::vector<std::string> notes;
};

// What an output turns out to be, from the least sure sign of a classifier to the surest.
enum class Head : uint8_t { Scores, Choice, Sigmoid, Probabilities, Softmax };

struct Logits {
  ir::Value value;  // float32[count, classes]
  Head head;
  std::string node;  // That computes them.
};

// Adds to the trace the logits behind the output for `count` examples. Throws if it is no classifier's.
Logits logits_behind(ir::Value output, int64_t count, const std::string& name);

// What the user should know about such an output.
std::vector<std::string> notes_on(Head head, int64_t classes, const std::string& output);

// The examples in the input's dtype. The run fails if that would change them.
ir::Value examples_as(const TensorSpec& input, ir::Value examples);

// Chooses the input for the examples and values for the others, or says what the user must give.
Call plan_call(const tf::Interface& interface, const tf::NodeIndex& index, const FineTuning& what,
               const std::string& output);

// The shapes that an input would take an example in, the likeliest first. Throws if there is none.
std::vector<Layout> layouts_for(const TensorSpec& input, const Shape& example);

class Subject {
 public:
  Subject(const FineTuning& what, const Shape& example);

  const tf::ModelFile& file() const { return file_; }
  // If the model is a SavedModel with variables: its other files, as they were at the start.
  const std::optional<tf::SavedModel>& original_files() const { return original_files_; }
  const tf::Importer& importer() const { return importer_; }
  const tf::Interface& interface() const { return interface_; }
  const std::string& output() const { return output_; }  // As the user knows it.
  const Call& call() const { return chosen_.call; }

  // From a few examples to their logits. Its constants are the model's own tensors, with nothing folded away.
  const ir::Graph& probe() const { return *chosen_.graph; }

  // Adds the logits to the trace, with `weights` in place of the `stored` tensors.
  ir::Value logits(ir::Value examples, const std::vector<Tensor>& stored, const ir::Values& weights);

 private:
  struct Trial {
    Call call;
    ir::GraphPtr graph;
    Head head = Head::Scores;
    std::string node;
  };

  Logits run(const Call& call, ir::Value examples, const std::vector<Tensor>& stored,
             const ir::Values& weights);
  Trial try_output(const FineTuning& what, const Shape& example, const std::string& output);
  Trial choose_output(const FineTuning& what, const Shape& example);
  void avoid_fixed_batch(const FineTuning& what, const Shape& example);

  tf::ModelFile file_;
  std::optional<tf::SavedModel> original_files_;
  tf::ModelFile linked_;  // The same, with its custom gradients. This is what is imported.
  tf::Importer importer_;
  tf::Interface interface_;
  Trial chosen_;
  std::string output_;
};

}  // namespace thaw::train::tuning
