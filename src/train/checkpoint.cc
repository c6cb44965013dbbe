#include "train/checkpoint.h"

#include <farmhash.h>
#include <re2/re2.h>

#include <filesystem>
#include <set>

#include "base/error.h"
#include "io/file.h"
#include "io/foreign_files.h"
#include "io/npy.h"
#include "train/optimizer.h"

namespace thaw::train {
namespace {

constexpr int64_t kCheckpointVersion = 2;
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
                               epoch.training.accuracy, epoch.validation ? 1.0 : 0.0,
                               epoch.validation_seconds, validation.loss, validation.accuracy});
  }
  return Tensor::of<double>({std::ssize(epochs), kEpochColumns}, cells);
}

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

  int64_t version() const { return version_; }

  const Tensor& array(const std::string& name, const ir::Type& type) const {
    const auto found = arrays_.find(name);
    if (found == arrays_.end() || !ir::covers(type, ir::type_of(found->second)))
      io::fail_as_damaged(path_, fmt::format("it lacks {}, of {}", quote(name), ir::to_string(type)));
    return found->second;
  }

  Settings settings() const {
    const auto cells = array("settings", {DType::String, {kUnknown, 2}}).values<std::string>();
    Settings stored;
    for (size_t i = 0; i < cells.size(); i += 2) stored[cells[i]] = cells[i + 1];
    return stored;
  }

  EarlierChoices choices() const {
    constexpr std::string_view kPrefix = "weight/";
    EarlierChoices choices;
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

Settings settings_of(const Dataset& data, const TrainOptions& options) {
  const std::string examples =
      fingerprint({data.train.inputs, data.train.labels, data.validation.inputs, data.validation.labels});
  return {{"net", options.subject},
          {"data", fmt::format("{} examples of {} classes, {}", data.train.count(), data.classes, examples)},
          {"pixels", fmt::format("x / {} + {}", data.pixels.divisor, data.pixels.offset)},
          {"batch", std::to_string(options.batch)},
          {"seed", std::to_string(options.seed)},
          {"shuffle", options.shuffle ? "yes" : "no"},
          {"optimizer", name_of(options.optimizer.kind)},
          {"learning rate", fmt::format("{}", options.optimizer.learning_rate)},
          {"momentum", fmt::format("{}", options.optimizer.momentum)}};
}

void write_checkpoint(const std::string& path, const Checkpoint& checkpoint) {
  std::map<std::string, Tensor> arrays = {{kVersionKey, Tensor::scalar(kCheckpointVersion)},
                                          {"settings", settings_table(checkpoint.settings)},
                                          {"epochs", epochs_table(checkpoint.epochs)}};
  for (const Weight& part : checkpoint.state) arrays.emplace(part.name, part.value);
  io::write_npz(path, arrays);
}

void resume(const std::string& path, Checkpoint& run, const std::string& subject_in_version_1) {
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
  if (file.version() == 1 && !subject_in_version_1.empty()) wanted["net"] = subject_in_version_1;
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
  return choices;
}

}  // namespace thaw::train
