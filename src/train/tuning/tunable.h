#pragma once

// What fine-tuning needs of a model, whatever its format.

#include "train/tuning/weights.h"

namespace thaw::train::tuning {

class Tunable {
 public:
  virtual ~Tunable() = default;

  // These three are as Subject has them.
  virtual const std::string& output() const = 0;
  virtual const ir::Graph& probe() const = 0;
  virtual ir::Value logits(ir::Value examples, const std::vector<Tensor>& stored,
                           const ir::Values& weights) = 0;

  virtual std::vector<std::string> notes() const = 0;
  virtual const std::vector<StoredWeight>& weights() const = 0;
  virtual std::string recorded_pixel_range() const = 0;

  // With new values for the `trained` weights. If `folder` is null, it only throws what saving would.
  virtual void save(const std::vector<StoredWeight>& trained, const std::vector<Tensor>& values,
                    const std::string* folder) const = 0;
};

std::unique_ptr<Tunable> open_keras_model(const FineTuning& what, const Shape& example);
std::unique_ptr<Tunable> open_tensorflow_model(const FineTuning& what, const Shape& example);

}  // namespace thaw::train::tuning
