// Whole runs of `thaw train`. tests/tensorflow compares their arithmetic with TensorFlow's.

#include "runs.h"

#include <csignal>

#include "train/checkpoint.h"
#include "train/dataset/stored.h"
#include "train/random.h"
#include "train/trainable_net.h"
#include "train/trainer.h"

namespace thaw::train {
namespace {

constexpr const char* kEveryLayer =
    "INPUT + DP-0.1 + Conv2d[3,3]-3 + MaxPool[2,1] + LSTM-8 + DP + FC-8 + OUTPUT";

TEST_F(Runs, LearnAndReport) {
  const std::string data = path("<b>&.npz");
  fs::copy(kBars, data);
  const Json report =
      run("a", kEveryLayer,
          fmt::format("--epochs 30 --lr 0.01 --profile --html {} --data '{}'", path("a.html"), data));
  EXPECT_EQ(report["version"], 1);
  EXPECT_EQ(report["validation_examples"], 20);
  ASSERT_EQ(report["epochs"].size(), 30);
  EXPECT_NEAR(report["epochs"][0]["training"]["loss"].get<double>(), std::log(4), 0.1);
  EXPECT_GT(report["epochs"][29]["validation"]["accuracy"], 0.9);
  EXPECT_GT(report["test"]["accuracy"], 0.9);
  for (const char* part : {"epoch 30: loss ", "test: loss ", "GFLOP/s", "lstm_4"})
    EXPECT_HOLDS(read("out"), part);
  EXPECT_EQ(read("err"), "");
  for (const char* part :
       {"Loss by epoch", "Accuracy by epoch", "<g class=\"validation\">", "&lt;b&gt;&amp;.npz"})
    EXPECT_HOLDS(read("a.html"), part);
}

TEST_F(Runs, RepeatExactlyForOneSeed) {
  const std::string options = "--epochs 2 --threads 2 ";
  expect_same_scores(run("a", kEveryLayer, options + "--seed 7"), run("b", kEveryLayer, options + "--seed 7"),
                     0);
  run("c", kEveryLayer, options + "--seed 8");
  EXPECT_EQ(difference("a", "b"), 0);
  EXPECT_GT(difference("a", "c"), 0.01);
}

TEST_F(Runs, DropAnewInEachStepAndOnlyInTraining) {
  const std::string standing_still = "--epochs 2 --optimizer sgd --lr 1e-30 --no-shuffle";
  const Json none = run("a", "INPUT + DP-0 + OUTPUT", standing_still)["epochs"];
  const Json half = run("b", "INPUT + DP + OUTPUT", standing_still)["epochs"];
  EXPECT_EQ(none[0]["training"], none[1]["training"]);
  EXPECT_NE(half[0]["training"], half[1]["training"]);
  EXPECT_EQ(half[0]["validation"], none[0]["validation"]);
}

TEST_F(Runs, AgreeWithTheReferenceInterpreter) {
  const std::string options = "--epochs 2 --optimizer sgd --momentum 0.9 --lr 0.1 ";
  expect_same_scores(run("a", kEveryLayer, options), run("b", kEveryLayer, options + "--device reference"),
                     1e-5);
  EXPECT_LT(difference("a", "b"), 1e-5);
}

TEST_F(Runs, ResumeExactlyAfterAKillAtAnyMoment) {
  const std::string checkpoint = path("killed.npz");
  const auto written_at = [&] {
    std::error_code absent;
    return fs::last_write_time(checkpoint, absent);
  };
  Random random(0, Random::Purpose::Shuffle, 0);
  int kills = 0;
  for (int round = 0; round < 12; ++round) {
    const auto before = written_at();
    const pid_t child =
        start(THAW_PROGRAM " " + arguments(kEveryLayer, "--epochs 40 --every 0 --resume " + checkpoint));
    int status = 0;
    bool ended = false;
    while (written_at() == before && !ended) {
      usleep(200);
      ended = waitpid(child, &status, WNOHANG) == child;
    }
    if (ended) break;
    usleep(random.bits() % 5000);  // With --every 0, most of a run's time goes to writing its checkpoint.
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
    kills += WIFSIGNALED(status);
  }
  EXPECT_GT(kills, 0);
  const Json resumed = run("killed", kEveryLayer, "--epochs 40");
  EXPECT_HOLDS(read("err"), "resuming");
  expect_same_scores(resumed, run("whole", kEveryLayer, "--epochs 40"), 0);
  EXPECT_EQ(difference("killed", "whole"), 0);
}

TEST_F(Runs, ACheckpointOfAnyVersionGoesOnAsItWouldHave) {
  const Json whole = run("new", kSmall, "--epochs 3");
  for (const std::string name : {"checkpoint_v1", "checkpoint_v2"}) {
    fs::copy("tests/train/fixtures/" + name + ".npz", path(name + ".npz"));
    expect_same_scores(run(name, kSmall, "--epochs 3"), whole, 1e-5);
    EXPECT_HOLDS(read("err"), "after step 10");
    EXPECT_LT(difference(name, "new"), 1e-5);
  }
}

// The fixtures leave out the temperature, which a new run would train, and have pixels of -1..1.
TEST_F(Runs, AResumedRunKeepsItsWeightsAndItsPixels) {
  const auto tune = [&](const std::string& name, const std::string& options) {
    return status_of(
        fmt::format("{} train tests/train/fixtures/tempered.pbtxt --data {} --batch 16 --resume {} {}",
                    THAW_PROGRAM, kBars, path(name + ".npz"), options));
  };
  const std::tuple<std::string, std::string, std::string> cases[] = {
      {"tuning_v1", "", "'kernel|bias'"}, {"tuning_layers_v1", "--layers 'bias|temperature'", "bias"}};
  for (const auto& [name, options, trained] : cases) {
    fs::copy("tests/train/fixtures/" + name + ".npz", path(name + ".npz"));
    EXPECT_EQ(tune(name, "--layers kernel"), 2);
    EXPECT_HOLDS(read("err"), "checkpoint of another run");
    // The first brings it to the current version.
    for (const char* length : {" --epochs 2", " --epochs 3"}) {
      ASSERT_EQ(tune(name, options + length), 0) << read("err");
      EXPECT_HOLDS(read("err"), "resuming");
    }
    ASSERT_EQ(tune(name + "_anew", "--epochs 3 --pixels=-1..1 --layers " + trained), 0) << read("err");
    EXPECT_LT(difference(name, name + "_anew"), 1e-5);
  }
  ASSERT_EQ(tune("fresh", "--steps 1 --pixels=-1..1"), 0) << read("err");
  EXPECT_TRUE(io::read_npz(path("fresh.npz")).contains("weight/temperature"));
}

TEST_F(Runs, RefuseAnotherRunsCheckpointAndLeaveItAlone) {
  run("a", kSmall, "--epochs 2");
  const std::string stored = read("a.npz"), resume = " --resume " + path("a.npz");
  auto arrays = io::read_npz(kBars);
  arrays["x_train"].data<uint8_t>()[99] ^= 1;
  io::write_npz(path("other.npz"), arrays);
  const std::pair<std::string, const char*> changes[] = {
      {"--net 'INPUT + FC-6 + DP + OUTPUT'", "net: it has \"INPUT + FC-6 + DP-0.25 + OUTPUT\", not"},
      {"--data " + path("other.npz"), "data: it has"},
      {"--validation 10", "data: it has"},
      {"--pixels 0..255", "pixels: it has"},
      {"--batch 8", R"(batch: it has "16", not "8")"},
      {"--seed 1", "seed: it has"},
      {"--no-shuffle", "shuffle: it has"},
      {"--lr 0.002", "learning rate: it has"},
      {"--optimizer sgd", "optimizer: it has"},
      {"--loss mse", "loss: it has"},
      {"--weight-decay 0.1", "weight decay: it has"},
      {"--schedule cosine", "cosine steps: it has"},
      {"--class-weights 0=2", "class weights: it has"},
      {"--flip", "flip: it has"},
      {"--patience 1", "early stopping: it has"},
      {"--epochs 1", "past the end of this run"},
  };
  for (const auto& [change, message] : changes) EXPECT_HOLDS(refusal(kSmall, change + resume), message);
  EXPECT_EQ(read("a.npz"), stored);

  EXPECT_HOLDS(refusal(kSmall, "--resume " + path("other.npz")), "is not a checkpoint");
  EXPECT_HOLDS(refusal(kSmall, "--resume " + write("cut.npz", stored.substr(0, 999))), "damaged");
  io::write_npz(path("future.npz"), {{"thaw_checkpoint_version", Tensor::scalar(kCheckpointVersion + 1)}});
  EXPECT_HOLDS(refusal(kSmall, "--resume " + path("future.npz")), "upgrade Thaw");
}

TEST_F(Runs, RefuseAtTheStartWeightsThatShareAName) {
  const Weight twin{"weight/Const", Tensor::scalar(1.0F)};
  Checkpoint run{.state = {twin, twin}};
  EXPECT_ERROR(resume(path("a.npz"), run), "two weights are named");
}

TEST_F(Runs, StopAtALossThatIsNotFiniteAndSaveNoneOfIt) {
  const std::string options = "--optimizer sgd --lr 1e30 --save " + path("model");
  EXPECT_HOLDS(refusal(kSmall, options), "training diverged: the loss became");
  EXPECT_HOLDS(refusal(kSmall, options + " --every 0 --resume " + path("a.npz")), "diverged");
  EXPECT_EQ(difference("a", "a"), 0);
  // Here the only loss is finite, and the update is not.
  EXPECT_HOLDS(refusal(kSmall, options + " --lr 3e38 --pixels 0..255 --steps 1"), "diverged: \"weight/");
  EXPECT_FALSE(fs::exists(path("model")));
}

TEST_F(Runs, RefuseBadOptionsBeforeTheyStart) {
  fs::copy(kBars, path("data.npz"));
  const std::pair<std::string, const char*> faults[] = {
      {"--epochs 0", "--epochs must be"},
      {"--steps 0", "--steps must be"},
      {"--batch 0", "--batch must be"},
      {"--lr 0,01", "takes a number"},
      {"--lr nan", "must be above 0"},
      {"--momentum 0.9", "add --optimizer sgd"},
      {"--optimizer rmsprop", "adam, adamw or sgd"},
      {"--loss hinge", "--loss takes"},
      {"--schedule linear", "constant or cosine"},
      {"--weight-decay=-1", "--weight-decay must be"},
      {"--class-weights 1,1,1,-1", "cannot weigh -1"},
      {"--patience 1 --validation 0", "no examples validate"},
      {"--size 4x4", "arrays are never resized"},
      {"--new-head", "for fine-tuning"},
      {"--layers dense", "for fine-tuning"},
      {"--checkpoint a.npz", "use --resume"},
      {"--data " + path("absent"), "there is no data at"},
      {"--resume " + path("absent/a.npz"), "cannot write"},
      {fmt::format("--data {0} --json {0}", path("data.npz")), "would overwrite"},
      {fmt::format("--resume {0} --json {0}", path("same")), "would be overwritten"},
      {"--save " + fs::path(write("papers/thesis.txt", "")).parent_path().string(), "papers"},
  };
  for (const auto& [options, message] : faults) {
    EXPECT_HOLDS(refusal(kSmall, options), message);
    EXPECT_EQ(read("out"), "") << options;
  }
}

TEST_F(Runs, FineTuneOnlyTheChosenLayersOfASavedNet) {
  const Json first = run("a", kSmall, "--lr 0.01 --save " + path("model"));
  const auto tune = [&](const std::string& model, const std::string& options) {
    return status_of(fmt::format("{} train {} --data {} --batch 16 --threads 1 --resume {} --json {} {}",
                                 THAW_PROGRAM, path(model), kBars, path("b.npz"), path("b.json"), options));
  };
  ASSERT_EQ(tune("model", "--layers output --save " + path("tuned")), 0) << read("err");
  const Json tuned = Json::parse(read("b.json"));
  EXPECT_EQ(tuned["weights"], 6 * 4 + 4);
  EXPECT_LT(tuned["test"]["loss"], first["test"]["loss"]);

  for (const auto& [model, options] : {std::pair{"model", ""}, {"tuned", "--layers output"}}) {
    EXPECT_EQ(tune(model, options), 2);
    EXPECT_HOLDS(read("err"), "checkpoint of another run");
  }
  EXPECT_EQ(tune("model", "--layers output --save " + path("model/")), 2);
  EXPECT_HOLDS(read("err"), "would overwrite");
}

TEST_F(Runs, ALauncherWithoutTheMpiModuleIsAnError) {
  fs::copy(THAW_PROGRAM, path("thaw"));
  EXPECT_EQ(status_of("env OMPI_COMM_WORLD_SIZE=2 " + path("thaw") + " " + arguments(kSmall, "")), 2);
  EXPECT_HOLDS(read("err"), "cannot use MPI");
}

TEST_F(MpiRuns, SeveralRanksMatchOne) {
  // The second half of a batch of 15 is short, and of the last batch two ranks in three get nothing.
  const std::string options = "--batch 15 --optimizer sgd --momentum 0.9 --lr 0.1 --validation 28 ";
  const Json alone = run("one", kEveryLayer, options + "--epochs 2");
  EXPECT_EQ(run("many", kEveryLayer, options + "--steps 9", launcher_ + " -n 2")["ranks"], 2);
  expect_same_scores(alone, run("many", kEveryLayer, options + "--epochs 2", launcher_ + " -n 3"), 1e-5);
  EXPECT_LT(difference("one", "many"), 1e-5);
  EXPECT_EQ(read("out").find("test:"), read("out").rfind("test:"));
}

TEST_F(MpiRuns, ARankWithAnotherTaskEndsThemAll) {
  auto arrays = io::read_npz(kBars);
  arrays["x_test"].data<uint8_t>()[0] ^= 1;
  io::write_npz(path("other.npz"), arrays);
  const std::pair<std::string, const char*> changes[] = {
      {"--data " + path("other.npz"), "rank 1: this rank's test data differs"},
      {"--seed 5", "rank 1: this rank's seed differs"},
      {"--epochs 2", "rank 1: this rank's number of steps differs"},
  };
  // Not mpirun's own "A : B", at which that of Debian 13 crashes.
  io::write_file(path("rank.sh"), "[ $OMPI_COMM_WORLD_RANK = 1 ] || set --; exec " THAW_PROGRAM " " +
                                      arguments(kSmall, "") + R"( "$@")");
  for (const auto& [change, message] : changes) {
    ASSERT_EQ(status_of(fmt::format("{} -n 2 sh {} {}", launcher_, path("rank.sh"), change)), 2) << change;
    EXPECT_HOLDS(read("err"), message);
  }
}

TEST_F(MpiRuns, EveryRankKeepsTheChoicesOfTheLeadersCheckpoint) {
  const std::string options = "--optimizer sgd --lr 0.1 --epochs ";
  run("one", kSmall, options + "2 --pixels=-1..1");
  run("many", kSmall, options + "1 --pixels=-1..1");
  run("many", kSmall, options + "2", launcher_ + " -n 2");
  EXPECT_LT(difference("one", "many"), 1e-5);
}

TEST(Trainer, TheMeanOfALongEpochLosesNoDigits) {
  constexpr int64_t kCount = 50'000;
  const Dataset data{.inputs = {{.shape = {1}}},
                     .train = {{Tensor::zeros(DType::F32, {kCount, 1})}, Tensor::zeros(DType::I32, {kCount})},
                     .width = 3};
  const auto net = make_trainable(parse_net("INPUT + OUTPUT", data.inputs[0].shape, data.width), 0);
  const OptimizerOptions standing_still{.kind = OptimizerOptions::Kind::Sgd, .learning_rate = 1e-30};
  Trainer trainer(*net, data,
                  {.epochs = 1, .batch = 1, .optimizer = standing_still, .device = {.threads = 1}});
  EXPECT_NEAR(trainer.run_epoch().training.loss, std::log(3), 1e-6);
}

TEST(Trainer, MemoryDoesNotGrowWithEpochs) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer holds on to freed memory";
#endif
  const auto resident_bytes = [] {
    const std::string status = io::read_file("/proc/self/status");
    return 1024 * std::stol(status.substr(status.find("VmRSS:") + 6));
  };
  const Dataset data = read_dataset(kBars);
  const auto net = make_trainable(
      parse_net("INPUT + Conv2d[3,3]-8 + LSTM-32 + FC-256 + DP + OUTPUT", data.inputs[0].shape, data.width),
      0);
  Trainer trainer(*net, data, {.epochs = 110, .batch = 50, .device = {.threads = 1}});
  while (trainer.epochs().size() < 10) trainer.run_epoch();
  const int64_t warm = resident_bytes();
  while (!trainer.finished()) trainer.run_epoch();
  // One copy of the weights for each epoch would be 7 MB.
  EXPECT_LT(resident_bytes() - warm, 1 << 20);
}

}  // namespace
}  // namespace thaw::train
