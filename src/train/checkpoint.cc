#include "train/checkpoint.h"

#include <farmhash.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include <filesystem>
#include <set>

#include "base/convert.h"
#include "base/error.h"
#include "io/file.h"
#include "io/foreign_files.h"
#include "io/npy.h"
#include "train/optimizer.h"

namespace thaw::train {
namespace {

constexpr const char* kVersionKey = "thaw_checkpoint_version";
constexpr int64_t kEpochColumns = 8;

Tensor settings_table(const Settings& settings) {
  std::vector<std::string> cells;
  for (const auto& [name, value] : settings) cells.insert(cells.end(), {name, value});
  return Tensor::of<std::string>({std::ssize(settings), 2}, cells);
}

Tensor epochs_table(const std::vector<Epoch>& epochs) {
  std::vector<double> cells;
  for (const Epoch& epoch : epochs) {
    const Score validation = epoch.validation.value_or(Score{});
    cells.insert(cells.end(), {static_cast<double>(epoch.steps), epoch.seconds, epoch.training.loss,
                               epoch.training.metric, epoch.validation ? 1.0 : 0.0, epoch.validation_seconds,
                               validation.loss, validation.metric});
  }
  return Tensor::of<double>({std::ssize(epochs), kEpochColumns}, cells);
}

// What a run that had none of these settings did. They came with version 3.
constexpr std::pair<const char*, const char*> kPlainMethod[] = {
    {"loss", "cross-entropy"}, {"class weights", ""}, {"weight decay", "0"},
    {"cosine steps", "0"},     {"flip", "no"},        {"crop", "0"},
    {"early stopping", "no"}};

class CheckpointReader {
 public:
  explicit CheckpointReader(const std::string& path) : path_(path), arrays_(io::read_npz(path)) {
    if (!arrays_.contains(kVersionKey))
      fail("{} is not a checkpoint of `thaw train`\ngive --resume another name", quote(path));
    version_ = array(kVersionKey, {DType::I64, {}}).item<int64_t>();
    if (version_ > kCheckpointVersion) {
      fail("{} has version {}, and this release reads up to {}\nupgrade Thaw", quote(path), version_,
           kCheckpointVersion);
    }
    if (version_ > 1) return;
    for (const char* name : {"loss_excess", "correct_excess"}) arrays_[name] = Tensor::scalar(0.0F);
  }

  const Tensor& array(const std::string& name, const ir::Type& type) const {
    const auto found = arrays_.find(name);
    if (found == arrays_.end() || !ir::covers(type, ir::type_of(found->second)))
      io::fail_as_damaged(path_, fmt::format("it lacks {}, of {}", quote(name), ir::to_string(type)));
    return found->second;
  }

  Settings settings() const {
    const auto cells = array("settings", {DType::String, {kUnknown, 2}}).values<std::string>();
    Settings stored(std::begin(kPlainMethod), std::end(kPlainMethod));
    for (size_t i = 0; i < cells.size(); i += 2) stored[cells[i]] = cells[i + 1];
    return stored;
  }

  EarlierChoices choices() const {
    constexpr std::string_view kPrefix = "weight/";
    EarlierChoices choices{version_};
    for (const auto& [name, value] : arrays_) {
      if (name.starts_with(kPrefix)) choices.weights.push_back(name.substr(kPrefix.size()));
    }
    if (!RE2::FullMatch(settings()["pixels"], R"(x / (\S+) \+ (\S+))", &choices.pixels.divisor,
                        &choices.pixels.offset)) {
      io::fail_as_damaged(path_, "it lacks the range of its pixels");
    }
    return choices;
  }

  void expect_settings(const Settings& wanted) const {
    Settings stored = settings();
    std::string differences;
    for (const auto& [name, value] : wanted) {
      if (stored[name] != value)
        differences += fmt::format("\n{}: it has {}, not {}", name, quote(stored[name]), quote(value));
    }
    if (!differences.empty()) {
      fail("{} is the checkpoint of another run{}\nrepeat that run's options, or give --resume another name",
           quote(path_), differences);
    }
  }

  std::vector<Epoch> epochs() const {
    const auto cells = array("epochs", {DType::F64, {kUnknown, kEpochColumns}}).values<double>();
    std::vector<Epoch> epochs;
    for (size_t at = 0; at < cells.size(); at += kEpochColumns) {
      const double* row = &cells[at];
      if (!(row[0] >= 1 && row[0] <= INT32_MAX)) io::fail_as_damaged(path_, "an epoch has no steps");
      epochs.push_back({static_cast<int64_t>(row[0]),
                        row[1],
                        {row[2], row[3]},
                        row[4] != 0 ? std::optional(Score{row[6], row[7]}) : std::nullopt,
                        row[5]});
    }
    return epochs;
  }

 private:
  std::string path_;
  std::map<std::string, Tensor> arrays_;
  int64_t version_ = 0;
};

}  // namespace

std::string fingerprint(const std::vector<Tensor>& tensors) {
  std::string digests;
  for (const Tensor& tensor : tensors) {
    if (!tensor.defined()) continue;
    if (tensor.dtype() == DType::String) {
      for (const std::string& text : tensor.values<std::string>())
        digests += fmt::format("{}:{};", text.size(), text);
      continue;
    }
    const uint64_t elements =
        util::Fingerprint64(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
    digests += fmt::format("{}{}:{};", name_of(tensor.dtype()), thaw::to_string(tensor.shape()), elements);
  }
  return fmt::format("{:016x}", util::Fingerprint64(digests.data(), digests.size()));
}

Identity identity_of(const Dataset& data, int64_t version) {
  const auto of_parts = [&](std::initializer_list<const Examples*> parts) {
    std::vector<Tensor> pieces;
    for (const Examples* part : parts) {
      for (size_t i = 0; i < part->inputs.size(); ++i) {
        if (version < 3) {  // All was in memory then, as pixels or float32.
          const bool stayed = data.inputs[i].is_pixels || data.inputs[i].dtype == DType::String;
          pieces.push_back(stayed ? part->gathered(i) : convert(part->gathered(i), DType::F32));
          continue;
        }
        pieces.insert(pieces.end(), {Tensor::scalar(data.inputs[i].name), Tensor::vector(part->rows)});
        part->inputs[i].for_each_block(
            [&](int64_t, const Tensor& rows) { pieces.push_back(Tensor::scalar(fingerprint({rows}))); });
      }
      pieces.push_back(part->labels);
    }
    if (version >= 3) pieces.push_back(Tensor::vector(data.class_names));
    return fingerprint(pieces);
  };
  return {.data = fmt::format("{} examples of {} classes, {}", data.train.count(), data.width,
                              of_parts({&data.train, &data.validation})),
          .test_data = of_parts({&data.test})};
}

Settings settings_of(const Dataset& data, const TrainOptions& options) {
  const auto said = [](bool is_so) { return is_so ? "yes" : "no"; };
  const OptimizerOptions& optimizer = options.optimizer;
  return {{"net", options.identity.model},
          {"data", options.identity.data},
          {"pixels", fmt::format("x / {} + {}", data.pixels.divisor, data.pixels.offset)},
          {"flip", said(options.augmentation.flip)},
          {"crop", std::to_string(options.augmentation.crop)},
          {"batch", std::to_string(options.batch)},
          {"seed", std::to_string(options.seed)},
          {"shuffle", said(options.shuffle)},
          {"loss", std::string(name_of(data.loss))},
          {"class weights", fmt::format("{}", fmt::join(options.class_weights, ","))},
          {"optimizer", name_of(optimizer.kind)},
          {"learning rate", fmt::format("{}", optimizer.learning_rate)},
          {"momentum", fmt::format("{}", optimizer.momentum)},
          {"weight decay", fmt::format("{}", optimizer.weight_decay)},
          {"cosine steps", std::to_string(optimizer.cosine_steps)},
          {"early stopping", said(options.patience > 0)}};
}

void write_checkpoint(const std::string& path, const Checkpoint& checkpoint) {
  std::map<std::string, Tensor> arrays = {{kVersionKey, Tensor::scalar(kCheckpointVersion)},
                                          {"settings", settings_table(checkpoint.settings)},
                                          {"epochs", epochs_table(checkpoint.epochs)}};
  for (const Weight& part : checkpoint.state) arrays.emplace(part.name, part.value);
  io::write_npz(path, arrays);
}

void resume(const std::string& path, Checkpoint& run, const Identity& in_file) {
  // What would stop the writing does so now, not after the first epoch.
  const io::AtomicFile trial(path);
  for (std::set<std::string_view> names; const Weight& part : run.state) {
    if (!names.insert(part.name).second)
      fail("two weights are named {}, so a checkpoint cannot hold them\nleave out --resume",
           quote(part.name));
  }
  if (!std::filesystem::exists(path)) return;

  const CheckpointReader file(path);
  Settings wanted = run.settings;
  wanted["net"] = in_file.model;
  wanted["data"] = in_file.data;
  file.expect_settings(wanted);
  run.epochs = file.epochs();
  for (Weight& part : run.state) part.value = file.array(part.name, ir::type_of(part.value));
}

std::optional<EarlierChoices> earlier_choices(const std::string& path, Ranks ranks) {
  std::error_code unreadable;  // resume() says why.
  bool exists = ranks.leads() && std::filesystem::exists(path, unreadable);
  ranks.broadcast(std::span(&exists, 1));
  if (!exists) return {};
  EarlierChoices choices = ranks.leads() ? CheckpointReader(path).choices() : EarlierChoices();
  size_t count = choices.weights.size();
  ranks.broadcast(std::span(&count, 1));
  choices.weights.resize(count);
  for (std::string& name : choices.weights) ranks.adopt_leaders(name);
  ranks.broadcast(std::span(&choices.pixels, 1));
  ranks.broadcast(std::span(&choices.version, 1));
  return choices;
}

}  // namespace thaw::train
