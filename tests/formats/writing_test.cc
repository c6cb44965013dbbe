// Checkpoints and SavedModels as Thaw writes them. tests/tensorflow shows that TensorFlow reads them too.

#include "export/graph_def.h"
#include "export/saved_model.h"
#include "formats/saved_model_writer.h"
#include "support/errors.h"
#include "support/scratch.h"

namespace thaw::test {
namespace {

class Writing : public ScratchFolder {
 protected:
  void save(const std::string& folder, const std::string& contents) const {
    graph_def::write_saved_model({{{"saved_model.pb", formats::Bytes(contents)}}}, path(folder));
  }
  int64_t entries() const { return std::distance(fs::directory_iterator(path("")), {}); }
};

TEST_F(Writing, ABundleReadsBack) {
  graph_def::Bundle bundle;
  const auto add = [&](const std::string& key, const Tensor& value) {
    bundle[key] = {graph_def::stored_type(value.dtype()), value};
  };
  add("flag", Tensor::scalar(true));
  add("layer/kernel", Tensor::of<float>({20, 30}, std::vector<float>(600, 1.5F)));
  add("layer/empty", Tensor(DType::I64, {0, 3}));
  add("words", Tensor::vector<std::string>({"ab", "", std::string(300, 'z')}));
  graph_def::write_bundle(bundle, path("saved"));

  const graph_def::Bundle found = graph_def::read_bundle(*formats::Checkpoint::open(path("saved")));
  ASSERT_EQ(found.size(), bundle.size());
  for (const auto& [key, entry] : bundle) EXPECT_EQ(found.at(key).value.shape(), entry.value.shape()) << key;
  EXPECT_TRUE(found.at("flag").value.item<bool>());
  EXPECT_EQ(std::ranges::count(found.at("layer/kernel").value.values<float>(), 1.5F), 600);
  EXPECT_TRUE(std::ranges::equal(found.at("words").value.values<std::string>(),
                                 bundle["words"].value.values<std::string>()));
}

TEST_F(Writing, ASavedModelReplacesAnotherWhole) {
  save("model", "first");
  write("model/assets/old.txt", "");
  save("model/", "second");
  EXPECT_EQ(read("model/saved_model.pb"), "second");
  EXPECT_FALSE(fs::exists(path("model/assets")));
  EXPECT_EQ(entries(), 1);
}

TEST_F(Writing, NothingElseIsReplaced) {
  write("file", "mine");
  write("no_graph/assets/mine.txt", "mine");
  for (const char* name : {"notes/notes.txt", "inner/variables/notes.txt"}) {
    write(name, "mine");
    write(*fs::path(name).begin() / "saved_model.pb", "old");
  }
  for (const char* name : {"file", "no_graph", "notes", "inner"}) {
    EXPECT_ERROR(formats::check_saved_model_folder(path(name)), "exists already");
    EXPECT_ERROR(save(name, "new"), "exists already");
  }
  EXPECT_EQ(read("notes/saved_model.pb"), "old");
  formats::check_saved_model_folder(path("new"));
  EXPECT_EQ(entries(), 4);
}

TEST_F(Writing, AFailureLeavesTheOldModel) {
  save("model", "old");
  const graph_def::SavedModel clashing{
      {{"assets", formats::Bytes("a file")}, {"assets/inner", formats::Bytes("")}}};
  EXPECT_ERROR(graph_def::write_saved_model(clashing, path("model")), "cannot write");
  EXPECT_EQ(read("model/saved_model.pb"), "old");
  EXPECT_EQ(entries(), 1);
}

}  // namespace
}  // namespace thaw::test
