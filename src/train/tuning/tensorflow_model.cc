// A TensorFlow graph as something to fine-tune.

#include "train/tuning/saving.h"
#include "train/tuning/tunable.h"

namespace thaw::train::tuning {
namespace {

class TunableGraph final : public Tunable {
 public:
  TunableGraph(const FineTuning& what, const Shape& example)
      : subject_(what, example), weights_(find_weights(subject_)) {}

  const std::string& output() const override { return subject_.output(); }
  const ir::Graph& probe() const override { return subject_.probe(); }
  std::vector<std::string> notes() const override { return subject_.call().notes; }
  const std::vector<StoredWeight>& weights() const override { return weights_; }

  ir::Value logits(ir::Value examples, const std::vector<Tensor>& stored,
                   const ir::Values& weights) override {
    return subject_.logits(examples, stored, weights);
  }

  std::string recorded_pixel_range() const override {
    return tf::recorded_pixel_range(subject_.importer().index(),
                                    subject_.interface().find_feed(subject_.call().examples.name));
  }

  void save(const std::vector<StoredWeight>& trained, const std::vector<Tensor>& values,
            const std::string* folder) const override {
    const tf::SavedModel model = with_weights(subject_, weights_, trained, values);
    if (folder) tf::write_saved_model(model, *folder);
  }

 private:
  Subject subject_;
  std::vector<StoredWeight> weights_;
};

}  // namespace

std::unique_ptr<Tunable> open_tensorflow_model(const FineTuning& what, const Shape& example) {
  return std::make_unique<TunableGraph>(what, example);
}

}  // namespace thaw::train::tuning
