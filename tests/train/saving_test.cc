// What fine-tuning saves, when the original has changed in the meantime.

#include "support/scratch.h"
#include "train/loaded_classifier.h"
#include "train/net_classifier.h"

namespace thaw::train {
namespace {

using Saving = test::ScratchFolder;

void save_untrained(const Classifier& classifier, const std::string& folder) {
  std::vector<Tensor> values;
  for (const Weight& weight : classifier.initial_weights()) values.push_back(weight.value);
  classifier.save(values, folder);
}

TEST_F(Saving, CopiesTheModelThatWasLoaded) {
  const Shape example = {6, 4};
  const auto save_net = [&](const char* text) {
    save_untrained(*make_classifier(parse_net(text, example, 4), 0), path("model"));
    return read("model/saved_model.pb");
  };
  const std::string loaded_graph = save_net("INPUT + FC-8 + OUTPUT");
  const auto loaded = load_classifier({.path = path("model")}, example);
  ASSERT_NE(save_net("INPUT + OUTPUT"), loaded_graph);
  save_untrained(*loaded, path("tuned"));
  EXPECT_EQ(read("tuned/saved_model.pb"), loaded_graph);
}

}  // namespace
}  // namespace thaw::train
