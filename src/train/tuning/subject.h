#pragma once

// A loaded model as a function from the data's inputs to scores, or to the features for a new head.

#include "train/tuning/call.h"
#include "train/tuning/outputs.h"

namespace thaw::train::tuning {

class Subject {
 public:
  // One way to call the model that has been seen to work.
  struct Trial {
    Call call;
    std::vector<Layout> layouts;  // For each input.
    // From a few examples to their scores. Its constants are the model's own tensors, with nothing folded
    // away.
    ir::GraphPtr probe;
    Reading reading;  // Its value is in the probe.
    DType output_dtype = DType::F32;

    int64_t fixed_batch() const { return std::ranges::max(layouts, {}, &Layout::fixed_batch).fixed_batch; }
  };

  // An output of the model, which a new head takes over.
  struct Exit {
    std::string name;
    Ending ending = Ending::Softmax;
    DType dtype = DType::F32;
  };

  Subject(FineTuning what, const Dataset& data);

  Tunable& model() const { return *model_; }
  const Trial& chosen() const { return chosen_; }
  // With the output as the user knows it. The chosen trial may have a shorter way to the same scores.
  const Call& call() const { return call_; }
  int64_t width() const { return chosen_.probe->results[0].dim(1); }

  // Adds the scores to the trace, with `weights` in place of the `stored` tensors.
  ir::Value scores(const ir::Values& examples, const std::vector<Tensor>& stored,
                   const ir::Values& weights) const;

  // The features from the model's own inputs, followed by float32 weights. As many sizes as can be stay open.
  ir::GraphPtr open_graph(const std::vector<Tensor>& stored) const;

  std::vector<Exit> exits() const;

 private:
  Reading read(const Trial& trial, ir::Value output, const ir::Values& examples, int64_t count) const;
  Reading run(Trial& trial, const ir::Values& examples, const std::vector<Tensor>& stored,
              const ir::Values& weights) const;
  Trial try_output(const std::string& output) const;
  std::vector<Trial> try_each(const std::vector<std::string>& outputs, std::vector<Error>& errors) const;
  Trial choose_output() const;
  void avoid_fixed_batch();

  FineTuning what_;
  std::vector<InputType> inputs_;
  Loss loss_;
  std::unique_ptr<Tunable> model_;
  Trial chosen_;
  Call call_;
};

}  // namespace thaw::train::tuning
