// Checkpoints and SavedModels as Thaw writes them. tests/tensorflow shows that TensorFlow reads them too.

#include "frontends/tensorflow/files/saved_model_folder.h"
#include "frontends/tensorflow/write/graph_def.h"
#include "frontends/tensorflow/write/saved_model.h"
#include "io/atomic_folder.h"
#include "support/errors.h"
#include "support/scratch.h"

namespace thaw::test {
namespace {

class Writing : public ScratchFolder {
 protected:
  void save(const std::string& folder, const std::string& contents) const {
    tf::write_saved_model({{{"saved_model.pb", io::Bytes(contents)}}}, path(folder));
  }
  int64_t entries() const { return std::distance(fs::directory_iterator(path("")), {}); }
};

TEST_F(Writing, ABundleReadsBack) {
  tf::Bundle bundle;
  const auto add = [&](const std::string& key, const Tensor& value) {
    bundle[key] = {tf::stored_type(value.dtype()), value};
  };
  add("flag", Tensor::scalar(true));
  add("layer/kernel", Tensor::of<float>({20, 30}, std::vector<float>(600, 1.5F)));
  add("layer/empty", Tensor(DType::I64, {0, 3}));
  add("words", Tensor::vector<std::string>({"ab", "", std::string(300, 'z')}));
  tf::write_bundle(bundle, path("saved"));

  const tf::Bundle found = tf::read_bundle(*tf::Checkpoint::open(path("saved")));
  ASSERT_EQ(found.size(), bundle.size());
  for (const auto& [key, entry] : bundle) EXPECT_EQ(found.at(key).value.shape(), entry.value.shape()) << key;
  EXPECT_TRUE(found.at("flag").value.item<bool>());
  EXPECT_EQ(std::ranges::count(found.at("layer/kernel").value.values<float>(), 1.5F), 600);
  EXPECT_TRUE(std::ranges::equal(found.at("words").value.values<std::string>(),
                                 bundle["words"].value.values<std::string>()));
}

TEST_F(Writing, ASavedModelReplacesAnotherWhole) {
  tf::write_saved_model({{{"saved_model.pb", io::Bytes("first")}, {"assets/old.txt", io::Bytes("")}}},
                        path("model"));
  save("model/", "second");
  EXPECT_EQ(read("model/saved_model.pb"), "second");
  EXPECT_FALSE(fs::exists(path("model/assets")));
  EXPECT_EQ(entries(), 1);
}

TEST_F(Writing, NothingElseIsReplaced) {
  write("file", "mine");
  write("foreign/saved_model.pb", "old");
  for (const char* name : {"notes/notes.txt", "warmed/assets.extra/warmup", "edited/saved_model.pb"}) {
    save(*fs::path(name).begin(), "old");
    write(name, "own");
  }
  for (const char* name : {"file", "foreign", "notes", "warmed", "edited"}) {
    EXPECT_ERROR(tf::check_saved_model_folder(path(name)), "exists already");
    // A file may turn up there during the hours of training that lie between the two.
    EXPECT_ERROR(save(name, "new"), "its contents are kept in");
    EXPECT_EQ(read(std::string(name) + ".partial-0/saved_model.pb"), "new");
  }
  EXPECT_EQ(read("notes/saved_model.pb"), "old");
  tf::check_saved_model_folder(path("new"));
  EXPECT_EQ(entries(), 10);
}

TEST_F(Writing, AFailureLeavesTheOldModel) {
  save("model", "old");
  const tf::SavedModel clashing{{{"assets", io::Bytes("a file")}, {"assets/inner", io::Bytes("")}}};
  EXPECT_ERROR(tf::write_saved_model(clashing, path("model")), "cannot write");
  EXPECT_EQ(read("model/saved_model.pb"), "old");
  EXPECT_EQ(entries(), 1);
}

TEST_F(Writing, APrivateFolderStaysPrivate) {
  fs::create_directory(path("model"));
  fs::permissions(path("model"), fs::perms::owner_all);
  for (const char* contents : {"into the empty folder", "over that model"}) {
    save("model", contents);
    EXPECT_EQ(fs::status(path("model")).permissions(), fs::perms::owner_all) << contents;
  }
}

TEST_F(Writing, AFolderThatCannotBeRenamedOverIsRefusedBeforeTheWork) {
  const fs::path before = fs::current_path();
  fs::current_path(path(""));
  EXPECT_ERROR(tf::check_saved_model_folder("."), "the working directory");
  fs::current_path(before);
  EXPECT_ERROR(tf::check_saved_model_folder("/proc"), "a mount point");
}

TEST_F(Writing, WorkThatCannotTakeItsNameIsKept) {
  {
    io::AtomicFolder folder(path("out"));
    io::write_file(folder.temporary_path() + "/result", "work");
    write("out/newcomer", "theirs");
    EXPECT_ERROR(folder.commit(), "out.partial-0");
  }
  EXPECT_EQ(read("out.partial-0/result"), "work");
  EXPECT_EQ(read("out/newcomer"), "theirs");
}

}  // namespace
}  // namespace thaw::test
