#include "tools/cli/train_options.h"

#include "base/error.h"
#include "io/cells.h"
#include "io/file.h"
#include "tools/engines/engine.h"

namespace thaw::cli {
namespace {

template <class Number = double>
Number number_for(std::string_view option, std::string_view text) {
  const std::optional<Number> number = io::parse_number<Number>(io::trimmed(text));
  if (!number) fail("{} takes a number, not {}", option, quote(text));
  return *number;
}

train::ClassWeights class_weights_in(const std::string& text) {
  if (text == "balanced") return {.is_balanced = true};
  train::ClassWeights weights;
  for (const std::string& item : split(text, ',')) {
    const size_t sign = item.rfind('=');
    const double weight = number_for("--class-weights", item.substr(sign + 1));
    if (sign == std::string::npos) {
      weights.in_order.push_back(weight);
    } else {
      weights.by_class[std::string(io::trimmed(item.substr(0, sign)))] = weight;
    }
  }
  if (!weights.in_order.empty() && !weights.by_class.empty())
    fail(
        "--class-weights takes balanced, a number for every class, or CLASS=WEIGHT for some\nwrite decimals "
        "with a point");
  return weights;
}

// Unlike most names, a column's may hold spaces.
std::vector<std::string> columns_in(const std::vector<std::string>& lists) {
  return split(join(lists, ","), ',');
}

}  // namespace

void TrainingOptions::declare(Options& options) {
  model_.declare(options, "A model to fine-tune, instead of --net");
  options.insert(
      options.end(),
      {{"--net", "SPEC", "Such as \"INPUT + FC-800 + DP + FC-800 + DP + OUTPUT\"", &job_.net},
       {"--data", "DATA", "A folder with a subfolder for each class, a .csv, a .npz, mnist or fashion-mnist",
        &job_.data},
       {"--target", "COLUMNS", "The columns, or the array, with the labels", &targets_},
       {"--ignore,--keep", "COLUMNS", "Columns that are neither inputs nor labels", &ignored_},
       {"--new-head", "", "Replace MODEL's last layer by one for the data's labels", &job_.new_head},
       {"--layers", "PATTERN", "Train MODEL's weights whose names match this regular expression",
        &job_.layers},
       {"--loss", "NAME", "cross-entropy (default), binary-cross-entropy, mse or mae", &job_.loss},
       {"--class-weights", "WEIGHTS", "balanced, or such as 1,2.5 or cat=2.5", &class_weights_},
       {"--epochs", "N", "By default 5", &job_.epochs},
       {"--steps", "N", "Stop after so many steps, even within an epoch", &job_.steps},
       {"--patience", "N", "Stop when N epochs have validated no better, and keep the best weights",
        &job_.patience},
       {"--batch", "N", "Examples in a step, of all MPI ranks together; by default 100", &job_.batch},
       {"--optimizer", "NAME", "adam (default), adamw or sgd", &job_.optimizer},
       {"--learning-rate,--lr", "X", "By default 0.001, and 0.01 for SGD", &learning_rate_},
       {"--schedule", "NAME", "Of the learning rate: constant (default) or cosine", &job_.schedule},
       {"--momentum", "X", "Of SGD; by default 0", &job_.momentum},
       {"--weight-decay", "X", "By default 0.004 for AdamW, and otherwise 0", &weight_decay_},
       {"--seed", "N", "Of the first weights, the shuffling, flips, crops and dropout; by default 0",
        &job_.seed},
       {"--no-shuffle", "", "Take the examples in their stored order", &in_order_},
       {"--flip", "", "Mirror half the pictures left to right, at random", &job_.flip},
       {"--crop", "N", "Crop pictures at random, after adding a mirrored border of N pixels", &job_.crop},
       {"--size", "HxW", "What pictures are resized to, if the model leaves that open", &size_},
       {"--validation", "N", "Validate on the last N examples; by default a sixth", &job_.validation},
       {"--classes", "N", "By default the labels tell", &job_.classes},
       {"--examples", "NAME", "MODEL's tensor that takes the examples", &job_.examples},
       {"-o", "NAME", "MODEL's output to train, or the features for a new head", &job_.output},
       {"-i,--input", "NAME=VALUE", "Feed another of MODEL's inputs", &feeds_.inputs}});
  feeds_.declare_formats(options);
  options.insert(
      options.end(),
      {{"--resume", "FILE", "Keep a checkpoint in this file, and go on from it if it exists", &job_.resume},
       {"--every", "SECONDS", "Between checkpoints within an epoch; by default 60", &job_.every},
       {"--save", "FOLDER", "Write the result as a SavedModel", &job_.save},
       {"--json", "FILE", "Write the results as JSON", &job_.json},
       {"--html", "FILE", "Write them as one page, with learning curves", &job_.html},
       {"--cache", "FOLDER", "For downloads; by default ~/.cache/thaw", &job_.cache},
       {"--profile", "", "Show the median time of each part of a step", &job_.profile}});
  model_.declare_engine(options);
}

train::Job TrainingOptions::job() const {
  train::Job job = job_;
  job.model = model_.path;
  job.load = model_.load_options();
  if (!feeds_.inputs.empty()) job.feeds = [feeds = feeds_](const Model& model) { return feeds.read(model); };
  if (!feeds_.pixels.empty()) job.pixels = feeds_.pixels;
  if (job.cache.empty()) job.cache = tools::default_cache();
  job.sample_rate = feeds_.sample_rate;
  job.table = feeds_.table;
  job.targets = columns_in(targets_);
  job.ignored = columns_in(ignored_);
  for (const std::string& side : split(size_, 'x'))
    job.picture_size.push_back(number_for<int>("--size", side));
  if (job.picture_size.size() == 1) job.picture_size.push_back(job.picture_size[0]);
  job.shuffle = !in_order_;
  job.class_weights = class_weights_in(class_weights_);
  if (learning_rate_) job.learning_rate = number_for("--learning-rate", *learning_rate_);
  if (weight_decay_) job.weight_decay = number_for("--weight-decay", *weight_decay_);
  return job;
}

}  // namespace thaw::cli
