// What fine-tuning saves, when the original has changed in the meantime.

#include "support/scratch.h"
#include "train/dataset/dataset.h"
#include "train/loaded_model.h"
#include "train/trainable_net.h"

namespace thaw::train {
namespace {

using Saving = test::ScratchFolder;

void save_untrained(const TrainableModel& model, const std::string& folder) {
  std::vector<Tensor> values;
  for (const Weight& weight : model.initial_weights()) values.push_back(weight.value);
  model.save(values, {}, folder);
}

TEST_F(Saving, CopiesTheModelThatWasLoaded) {
  const Shape example = {6, 4};
  const auto save_net = [&](const char* text) {
    save_untrained(*make_trainable(parse_net(text, example, 4), 0), path("model"));
    return read("model/saved_model.pb");
  };
  const std::string loaded_graph = save_net("INPUT + FC-8 + OUTPUT");
  const auto loaded = load_model({.path = path("model")}, {.inputs = {{.shape = example}}});
  ASSERT_NE(save_net("INPUT + OUTPUT"), loaded_graph);
  save_untrained(*loaded, path("tuned"));
  EXPECT_EQ(read("tuned/saved_model.pb"), loaded_graph);
}

}  // namespace
}  // namespace thaw::train
