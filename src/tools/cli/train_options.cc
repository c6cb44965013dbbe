#include "tools/cli/train_options.h"

#include <charconv>
#include <filesystem>

#include "base/error.h"
#include "tools/engines/engine.h"
#include "train/checkpoint.h"
#include "train/labels.h"
#include "train/loaded_classifier.h"
#include "train/net_classifier.h"
#include "train/pixels.h"
#include "train/published_data.h"

namespace thaw::cli {
namespace {

train::TrainOptions settings_of(const TrainingOptions& given) {
  using Kind = train::OptimizerOptions::Kind;
  train::TrainOptions options = given.settings;
  if (given.steps == 0) fail("--steps must be at least 1");
  if (given.steps > 0) options.epochs = options.steps = given.steps;
  if (given.epochs >= 0) options.epochs = given.epochs;
  options.batch = given.batch;
  options.seed = given.seed;
  options.shuffle = !given.in_order;
  options.device = given.model.load_options().device;

  if (given.optimizer == "sgd" || given.optimizer == "SGD") {
    options.optimizer.kind = Kind::Sgd;
    options.optimizer.learning_rate = 0.01;
  } else if (given.optimizer != "adam" && given.optimizer != "Adam") {
    fail("--optimizer takes adam or sgd, not {}", quote(given.optimizer));
  }
  if (const std::optional<std::string>& rate = given.learning_rate) {
    const char* end = rate->data() + rate->size();
    const auto parsed = std::from_chars(rate->data(), end, options.optimizer.learning_rate);
    if (parsed.ec != std::errc() || parsed.ptr != end)
      fail("--learning-rate takes a number, not {}", quote(*rate));
  }
  train::check_options(options);
  return options;
}

train::Dataset read_data(const TrainingOptions& given, std::vector<std::string>& notes) {
  // A model has its own classes, and the data may use few of them.
  const int64_t classes = given.net ? given.classes : train::kMostClasses;
  const train::DataOptions options{
      given.validation < 0 ? std::nullopt : std::optional<int64_t>(given.validation), classes, &notes};
  std::error_code unreadable;
  const bool is_here = std::filesystem::exists(given.data, unreadable) || unreadable;
  const train::PublishedData* published = train::find_published_data(given.data);
  if (!is_here && !published) {
    fail("there is no data at {}\ngive --data a folder of IDX files, a .npz, mnist or fashion-mnist",
         quote(given.data));
  }
  return is_here ? train::read_dataset(given.data, options)
                 : train::read_published_data(
                       *published, given.cache.empty() ? tools::default_cache() : given.cache, options);
}

void adopt_pixel_range(const train::LoadedClassifier& model, TrainingTask& task) {
  std::string range = model.recorded_pixel_range();
  if (range.empty()) range = model.evident_pixel_range();
  if (range.empty()) {
    fail(
        "the examples are uint8 pixels, and the model's range of pixels is not known\n"
        "give the one that it was trained on: --pixels 0..1, 0..255 or -1..1");
  }
  task.data.pixels = train::scale_for(range);
  task.notes.push_back(fmt::format("the examples are read as pixels {}, as the model shows", range));
}

// The saved graph keeps the record, which must stay true.
void expect_recorded_range(const train::LoadedClassifier& model, const train::Dataset& data) {
  const std::string recorded = model.recorded_pixel_range(), range = train::pixel_range_of(data);
  if (!recorded.empty() && !range.empty() && recorded != range)
    fail("the model records that it takes pixels {}, not {}\nleave out --pixels", recorded, range);
}

void load_model(const TrainingOptions& given, const std::optional<train::EarlierChoices>& earlier,
                TrainingTask& task) {
  train::FineTuning what{given.model.path, given.model.load_options(), given.layers, given.examples_input,
                         given.logits_output};
  if (earlier) what.resumed_weights = earlier->weights;
  what.load.device = {.threads = given.model.threads};
  const FeedOptions others{.inputs = given.other_inputs, .pixels = given.pixels.value_or("")};
  if (!others.inputs.empty()) what.feeds = others.read(Model::load(what.path, what.load));
  std::unique_ptr<train::LoadedClassifier> loaded = train::load_classifier(what, task.data.example());
  if (task.data.train.inputs.dtype() == DType::U8 && !given.pixels && !earlier)
    adopt_pixel_range(*loaded, task);
  if (const std::string recorded = loaded->recorded_pixel_range(); !recorded.empty())
    train::expect_scalable(task.data, recorded);
  if (!given.save.empty()) {
    loaded->check_saving();
    expect_recorded_range(*loaded, task.data);
  }
  task.data.classes = loaded->classes();
  train::expect_classes(task.data.train.labels, "the training part", task.data.classes);
  if (task.data.validation.count() > 0)
    train::expect_classes(task.data.validation.labels, "the validation part", task.data.classes);
  if (task.data.test.count() > 0)
    train::expect_classes(task.data.test.labels, "the test part", task.data.classes);
  task.notes.insert(task.notes.end(), loaded->notes().begin(), loaded->notes().end());

  task.title = given.model.path.empty() ? given.model.checkpoint : given.model.path;
  if (!task.options.checkpoint.empty()) task.options.subject = loaded->identity();
  if (earlier) task.options.subject_in_version_1 = loaded->identity_in_version_1();
  task.classifier = std::move(loaded);
}

}  // namespace

void TrainingOptions::declare(Options& options) {
  model.declare(options, "A classifier to fine-tune, instead of --net");
  options.insert(
      options.end(),
      {{"--net", "SPEC", "Such as \"INPUT + FC-800 + DP + FC-800 + DP + OUTPUT\"", &net},
       {"--data", "DATA", "A folder of IDX files, a .npz, mnist or fashion-mnist", &data},
       {"--epochs", "N", "By default 5", &epochs},
       {"--steps", "N", "Stop after so many steps, even within an epoch", &steps},
       {"--batch", "N", "Examples in a step, of all MPI ranks together; by default 100", &batch},
       {"--optimizer", "NAME", "adam (default) or sgd", &optimizer},
       {"--learning-rate,--lr", "X", "By default 0.001 for Adam and 0.01 for SGD", &learning_rate},
       {"--momentum", "X", "Of SGD; by default 0", &settings.optimizer.momentum},
       {"--seed", "N", "Of the first weights, the shuffling and dropout; by default 0", &seed},
       {"--no-shuffle", "", "Take the examples in their stored order", &in_order},
       {"--validation", "N", "Validate on the last N examples; by default a sixth", &validation},
       {"--classes", "N", "By default the labels tell", &classes},
       {"--pixels", "RANGE", "What uint8 becomes: 0..1 (default for --net), 0..255 or -1..1", &pixels},
       {"--resume", "FILE", "Keep a checkpoint in this file, and go on from it if it exists",
        &settings.checkpoint},
       {"--every", "SECONDS", "Between checkpoints within an epoch; by default 60",
        &settings.checkpoint_seconds},
       {"--layers", "PATTERN", "Train only MODEL's weights whose names match this regular expression",
        &layers},
       {"--examples", "NAME", "MODEL's tensor that takes the examples", &examples_input},
       {"-o", "NAME", "MODEL's logits or probabilities", &logits_output},
       {"-i,--input", "NAME=VALUE", "Feed another of MODEL's inputs", &other_inputs},
       {"--save", "FOLDER", "Write the result as a SavedModel", &save},
       {"--profile", "", "Show the median time of each part of a step", &settings.profile}});
  model.declare_engine(options);
}

TrainingTask TrainingOptions::prepare(train::Ranks ranks) const {
  const bool has_model = !model.path.empty() || !model.checkpoint.empty();
  if (net && !model.checkpoint.empty())
    fail("--checkpoint names a model's weights\nto keep a checkpoint of training, use --resume FILE");
  if (net && has_model)
    fail("both --net and the model {} were given\nput the whole net in quotes", quote(model.path));
  if (!net && !has_model)
    fail("there is nothing to train\ngive a MODEL, or --net \"INPUT + FC-800 + DP + OUTPUT\"");
  if (net && !(layers.empty() && examples_input.empty() && logits_output.empty() && other_inputs.empty()))
    fail("--layers, --examples, -i and -o are for fine-tuning a MODEL, not for --net");
  if (has_model && classes > 0) fail("--classes is for --net: a MODEL has its own classes");
  if (data.empty())
    fail("there is no data\ngive --data a folder of IDX files, a .npz, mnist or fashion-mnist");

  TrainingTask task{.options = settings_of(*this)};
  const std::optional<train::EarlierChoices> earlier = train::earlier_choices(settings.checkpoint, ranks);
  const train::PixelScale scale = pixels    ? train::scale_for(*pixels)
                                  : earlier ? earlier->pixels
                                            : train::PixelScale();
  task.data = read_data(*this, task.notes);
  task.data.pixels = scale;
  if (pixels) train::expect_scalable(task.data, *pixels);
  if (net) {
    train::Net parsed = train::parse_net(*net, task.data.example(), task.data.classes);
    parsed.pixels = train::pixel_range_of(task.data);
    task.title = task.options.subject = train::to_string(parsed);
    task.classifier = train::make_classifier(std::move(parsed), task.options.seed);
  } else {
    load_model(*this, earlier, task);
  }
  return task;
}

}  // namespace thaw::cli
