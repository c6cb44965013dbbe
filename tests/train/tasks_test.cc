// Folders, tables, large data, augmentation and a new head.

#include <set>

#include "io/image.h"
#include "runs.h"
#include "train/classes.h"
#include "train/dataset/augmentation.h"
#include "train/dataset/stored.h"

namespace thaw::train {
namespace {

using Names = std::vector<std::string>;

std::string plain_picture(int shade, int64_t height = 4, int64_t width = 6) {
  Tensor pixels(DType::U8, {height, width, 3});
  std::ranges::fill(pixels.values<uint8_t>(), shade);
  return io::encode_png(pixels);
}

class Files : public test::ScratchFolder {
 protected:
  Dataset table(const std::string& text, DataOptions options) const {
    options.validation = 0;
    return read_dataset(write("table.csv", text), options);
  }
};

TEST_F(Files, AFoldersClassesAreItsSubfoldersInSortedOrder) {
  for (const auto& [name, shade] :
       {std::pair("b/1.png", 10), {"b/deeper/2.PNG", 20}, {"a b/3.png", 30}, {"10/4.png", 40}})
    write(std::string("all/") + name, plain_picture(shade));
  for (const char* litter : {"all/b/Thumbs.db", "all/.hidden/5.png", "all/b/._1.png", "all/README.txt"})
    write(litter, "x");
  for (const char* folder : {"all", "all/", "all/b/.."}) {
    const Dataset data = read_dataset(path(folder));
    EXPECT_EQ(data.class_names, (Names{"10", "a b", "b"}));
    EXPECT_EQ(to_integers(data.train.labels), (Shape{0, 1, 2, 2}));
    EXPECT_EQ(data.train.gathered(0).shape(), (Shape{4, 4, 6, 3}));
    EXPECT_EQ(data.train.gathered(0).data<uint8_t>()[0], 40);
  }

  write("all/b/large.png", plain_picture(50, 8, 8));
  EXPECT_ERROR(read_dataset(path("all")), "large.png\" has shape [8,8,3]");
  EXPECT_EQ(read_dataset(path("all"), {.picture_size = {2, 5}}).inputs[0].shape, (Shape{2, 5, 3}));
  const TensorSpec channels_first{"x", "x:0", DType::F32, Shape{1, 3, 7, 7}};
  EXPECT_EQ(read_dataset(path("all"), {.inputs = {channels_first}}).inputs[0].shape, (Shape{3, 7, 7}));
  write("all/b/cut.png", plain_picture(60).substr(0, 40));
  EXPECT_ERROR(read_dataset(path("all")), "cut.png");
  write("all/loose.png", plain_picture(70));
  EXPECT_ERROR(read_dataset(path("all")), "loose.png\" belongs to no class");
}

TEST_F(Files, AFolderMayHaveOneForEachPart) {
  for (const char* name : {"Train/cat/1", "Train/dog/1", "val/dog/1", "test/cat/1"})
    write(fmt::format("all/{}.png", name), plain_picture(0));
  const Dataset data = read_dataset(path("all"));
  EXPECT_EQ(data.class_names, (Names{"cat", "dog"}));
  EXPECT_EQ(to_integers(data.validation.labels), Shape{1});
  EXPECT_EQ(to_integers(data.test.labels), Shape{0});
  write("all/test/Cat/1.png", plain_picture(0));
  EXPECT_ERROR(read_dataset(path("all")), "has the class \"Cat\", of which there is no example to train on");
  write("all/extra/cat/1.png", plain_picture(0));
  EXPECT_ERROR(read_dataset(path("all")), "seems to be a part of the data");
}

TEST_F(Files, ATableIsReadAsSpreadsheetsSaveIt) {
  for (const char* text :
       {"a,my price,b\n1.5,0.25,2\n3,7,4\n", "\ufeffa;my price;b\r\n1,5;0,25;2\r\n3;7;4\r\n\r\n",
        ",a,my price,b\n0,1.5,\"0.25\",2\n1,3,7,4"}) {
    const Dataset data = table(text, {.loss = Loss::SquaredError, .targets = {"my price"}});
    EXPECT_EQ(to_doubles(data.train.gathered(0)), (std::vector{1.5, 2.0, 3.0, 4.0})) << text;
    EXPECT_EQ(to_doubles(data.train.labels), (std::vector{0.25, 7.0})) << text;
  }
}

TEST_F(Files, ATablesLabelsAreNamesNumbersOrFlags) {
  const std::string text = "id,x,kind,red,round\nA,1,pear,0,1\nB,2, apple,true,1\n";
  const Dataset named = table(text, {.targets = {"kind"}, .ignored = {"id", "red", "round"}});
  EXPECT_EQ(named.class_names, (Names{"apple", "pear"}));
  EXPECT_EQ(to_integers(named.train.labels), (Shape{1, 0}));
  const Dataset flags =
      table(text, {.loss = Loss::BinaryCrossEntropy, .targets = {"round", "red"}, .ignored = {"id", "kind"}});
  EXPECT_EQ(flags.class_names, (Names{"round", "red"}));
  EXPECT_EQ(to_doubles(flags.train.labels), (std::vector<double>{1, 0, 1, 1}));

  for (const std::string other : {"Café", "cafe\u0301", "café."}) {
    const std::string spellings = "x,y\n1,café\n2,tea\n3," + other;
    EXPECT_ERROR(table(spellings, {.targets = {"y"}}), "seem to be one");
    EXPECT_EQ(table(spellings, {.classes = 3, .targets = {"y"}}).width, 3);
  }
  EXPECT_ERROR(table(text, {}), "name it with --target");
  EXPECT_ERROR(table(text, {.targets = {"colour"}}), "colour");
  EXPECT_ERROR(table(text, {.targets = {"red"}}), "line 2: \"A\" in column \"id\" is not a plain number");
  EXPECT_ERROR(table("x,y\n1,0\n2,\n", {.targets = {"y"}}), "line 3: column \"y\" is empty");
  EXPECT_ERROR(table("x,y\n1,0\nnan,1\n", {.targets = {"y"}}), "holds a NaN");
}

TEST_F(Files, AMarkForNoValueIsNoClass) {
  EXPECT_ERROR(table("x,y\n1,NA\n2,0\n3,1\n", {.targets = {"y"}}), "seems to be missing: it is \"NA\"");
  const std::string regions = "x,y\n1,EU\n2,NA\n3,SA\n";
  EXPECT_ERROR(table(regions, {.targets = {"y"}}), "the label of example 1");
  EXPECT_EQ(table(regions, {.classes = 3, .targets = {"y"}}).class_names, (Names{"EU", "NA", "SA"}));
}

TEST_F(Files, EitherOfTwoClassesIsWeighedByItsName) {
  for (const char* name : {"all/1/a.png", "all/2/a.png"}) write(name, plain_picture(0));
  for (const Loss loss : {Loss::CrossEntropy, Loss::BinaryCrossEntropy}) {
    const Dataset data = read_dataset(path("all"), {.loss = loss});
    EXPECT_EQ(weights_of_classes({.by_class = {{"1", 3}}}, data), (std::vector<float>{3, 1}));
    EXPECT_EQ(weights_of_classes({.by_class = {{"2", 3}}}, data), (std::vector<float>{1, 3}));
    EXPECT_ERROR(weights_of_classes({.by_class = {{"0", 2}, {"1", 3}}}, data), "names one class twice");
    EXPECT_ERROR(weights_of_classes({.in_order = {0, 0}}, data), "nothing would be learned");
  }
}

TEST_F(Runs, ALabelThatNumbersOneClassAndNamesAnotherIsRefused) {
  const auto data = [&](const Tensor& labels) {
    io::write_npz(path("data.npz"), {{"x", Tensor::zeros(DType::F32, {3, 2})}, {"y", labels}});
    return " --data " + path("data.npz");
  };
  const auto tune = [&](const Tensor& labels) {
    return status_of(THAW_PROGRAM " train " + path("model") + data(labels));
  };
  run("net", "INPUT + OUTPUT", "--save " + path("model") + data(Tensor::vector(Names{"1", "2", "10"})));
  EXPECT_EQ(tune(Tensor::vector<int32_t>({1, 2, 2})), 2);
  EXPECT_HOLDS(read("err"), "label 1 may be the number of one of the model's classes");
  EXPECT_EQ(tune(Tensor::vector<int32_t>({0, 1, 2})), 0);
  EXPECT_EQ(tune(Tensor::vector(Names{"1", "2", "2"})), 0);
}

TEST_F(Runs, DataMayBeLargerThanTheMemoryLimit) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer holds on to freed memory";
#endif
  constexpr int64_t kCount = 2000, kWidth = 80'000;  // 160 MB.
  Tensor x = Tensor::zeros(DType::U8, {kCount, kWidth}), y(DType::I32, {kCount});
  for (int64_t i = 0; i < kCount; ++i)
    x.data<uint8_t>()[i * kWidth + (y.data<int32_t>()[i] = i % 3 == 0)] = 255;
  io::write_npz(path("large.npz"), {{"x", x}, {"y", y}});
  const std::string options = "--epochs 1 --lr 0.1 --data " + path("large.npz");
  const Json report = run("a", "INPUT + OUTPUT", options, "env THAW_MAX_MEMORY_MB=100 TMPDIR=" + path(""));
  EXPECT_EQ(report["epochs"][0]["validation"]["accuracy"], 1);
  EXPECT_EQ(status_of("env TMPDIR=" + path("absent") + " " THAW_PROGRAM " " + arguments(kSmall, options)), 2);
  EXPECT_HOLDS(read("err"), "set TMPDIR");
}

TEST(Augmenter, MakesEachMirroredCropAndFlipAndNothingElse) {
  // Two rows of three pixels, each with two channels.
  const Examples picture{{Tensor::of<float>({1, 2, 3, 2}, {1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6})},
                         Tensor::zeros(DType::I32, {1})};
  const auto variants = [&](Augmentation how) {
    const Augmenter augmenter(how, {{.shape = {2, 3, 2}}}, 0);
    Batches batches(picture, 1, {});
    std::set<std::string> seen;
    for (int step = 0; step < 200; ++step) {
      batches.gather(picture, in_order(1));
      augmenter.apply(batches, step);
      const std::vector<double> values = to_doubles(batches.inputs[0]);
      std::string digits;
      for (size_t i = 0; i < values.size(); i += 2)
        digits += values[i] == -values[i + 1] ? fmt::format("{}", values[i]) : "?";
      seen.insert(digits);
    }
    return seen;
  };
  EXPECT_EQ(variants({.flip = true}), (std::set<std::string>{"123456", "321654"}));
  EXPECT_EQ(variants({.crop = 1}),
            (std::set<std::string>{"123456", "212545", "232565", "456123", "545212", "565232"}));
  EXPECT_ERROR(variants({.crop = 2}), "no less than a side");
  EXPECT_ERROR(Augmenter({.flip = true}, {{.shape = {6}}}, 0), "one picture in each example");
}

// Of the net "model", on "data.npz". The run's files are as run() leaves them.
class NewHeads : public MpiRuns {
 protected:
  Json tune(const std::string& name, const std::string& options, const std::string& launcher = "") const {
    const std::string command = fmt::format(
        "{0} {1} train {2} --new-head --data {3} --batch 16 --threads 1 --resume {4}.npz --json {4}.json {5} "
        "--optimizer adamw --lr 0.03 --schedule cosine --class-weights balanced --patience 2 --epochs 12",
        launcher, THAW_PROGRAM, path("model"), path("data.npz"), path(name), options);
    EXPECT_EQ(status_of(command), 0) << read("err");
    return Json::parse(read(name + ".json"));
  }
};

TEST_F(NewHeads, ResumeExactlyAndAgreeAcrossRanks) {
  run("net", kSmall, "--lr 0.01 --save " + path("model"));
  // The validation labels are wrong, so that learning soon makes their loss rise.
  auto arrays = io::read_npz(kBars);
  arrays["x_val"] = arrays["x_train"];
  arrays["y_val"] = convert(arrays["y_train"], DType::I32).clone();
  for (int32_t& label : arrays["y_val"].values<int32_t>()) label = (label + 1) % 4;
  io::write_npz(path("data.npz"), arrays);

  for (const std::string options : {"", "--layers dense --flip --crop 1"}) {
    const Json whole = tune("whole", options);
    ASSERT_LT(whole["kept_epoch"], whole["epochs"].size()) << options;
    // The second stop lies after the best epoch, whose weights then have to come from the checkpoint.
    for (const int steps : {5, 8 * whole["kept_epoch"].get<int>() + 3})
      tune("cut", fmt::format("{} --steps {}", options, steps));
    expect_same_scores(whole, tune("cut", options), 0);
    EXPECT_EQ(difference("whole", "cut"), 0);

    tune("one", options + " --steps 10");
    tune("two", options + " --steps 10", launcher_ + " -n 2");
    EXPECT_LT(difference("one", "two"), 1e-4);
    for (const char* name : {"whole", "cut", "one", "two"}) fs::remove(path(name) + ".npz");
  }
}

TEST_F(Runs, TheCheckpointOfTheLastReleaseResumes) {
  const fs::path stored = "../shared/corpus/stored/777a4f9";
  if (!fs::exists(stored)) GTEST_SKIP() << "the corpus is absent";
  write("a.npz", io::read_file(stored / "training.npz"));
  const Json report = run("a", "INPUT + FC-8 + DP + OUTPUT",
                          fmt::format("--batch 20 --epochs 4 --data {}/data.npz", stored.string()));
  EXPECT_HOLDS(read("err"), "resuming");
  EXPECT_NEAR(report["epochs"][3]["training"]["loss"].get<double>(), 1.2746, 5e-5);
}

}  // namespace
}  // namespace thaw::train
