#pragma once

// What fine-tuning needs of a model, whatever its format.

#include "train/loaded_model.h"

namespace thaw::train::tuning {

// One way of calling the model.
struct Call {
  std::string output;
  std::vector<TensorSpec> inputs;  // That take the data's, in its order. All have a dtype.
  std::vector<std::pair<TensorSpec, Tensor>> settings;  // The other inputs.
};

enum class Role : uint8_t {
  Fixed,   // A statistic, or a constant of the architecture.
  Frozen,  // It was learned, but the file says that it is not trainable.
  Trainable,
};

struct StoredWeight {
  std::string name;  // Of its node.
  Tensor value;      // The model's own, which its storage identifies.
  bool is_variable = false;
  Role role = Role::Fixed;
  bool is_plain = false;  // A kernel, bias or scale, as opposed to a divisor, a centre or an exponent.
};

// New values, of any float type, for some of a model's weights.
struct Update {
  const std::vector<StoredWeight>& all;
  const std::vector<StoredWeight>& trained;
  const std::vector<Tensor>& values;
};

class Tunable {
 public:
  virtual ~Tunable() = default;

  virtual std::vector<std::string> outputs() const = 0;
  // The tensors that look like a classifier's logits or results, wherever they lie.
  virtual std::vector<std::string> classifying_tensors() const { return {}; }

  virtual TensorSpec describe(const std::string& name) const = 0;
  // The inputs that the output needs once the named tensors are fed.
  virtual std::vector<TensorSpec> open_inputs(const std::vector<std::string>& fed,
                                              const std::string& output) const = 0;

  // Adds the output to the trace, with `weights` in place of the `stored` tensors.
  virtual ir::Value lower(const Call& call, const ir::Values& feeds, const std::vector<Tensor>& stored,
                          const ir::Values& weights) = 0;

  // The float variables and constants that the probe uses. Its own constants must be the model's tensors.
  virtual std::vector<StoredWeight> weights(const Call& call, const ir::Graph& probe) const = 0;

  virtual std::string recorded_pixel_range(const std::string& /*input*/) const { return ""; }
  virtual std::string recorded_labels(const std::string& /*output*/) const { return ""; }

  // In its own format. If `folder` is null, it only throws what saving would.
  virtual void save(const Call& call, const Update& update, const std::string* folder) const = 0;
};

std::unique_ptr<Tunable> open_keras_model(const FineTuning& what);
std::unique_ptr<Tunable> open_tensorflow_model(const FineTuning& what);

}  // namespace thaw::train::tuning
