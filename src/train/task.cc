#include "train/task.h"

#include <filesystem>

#include "base/error.h"
#include "data/labels.h"
#include "session/open.h"
#include "train/checkpoint.h"
#include "train/classes.h"
#include "train/dataset/labels.h"
#include "train/dataset/pixels.h"
#include "train/dataset/published_data.h"
#include "train/optimizer.h"
#include "train/trainable_net.h"

namespace thaw::train {
namespace {

constexpr const char* kDataAdvice = "give --data a folder, a .csv, a .npz, mnist or fashion-mnist";

void expect_one_subject(const Job& job) {
  const bool has_model = !job.model.empty() || !job.load.checkpoint.empty();
  if (job.net && !job.load.checkpoint.empty())
    fail("--checkpoint names a model's weights\nto keep a checkpoint of training, use --resume FILE");
  if (job.net && has_model)
    fail("both --net and the model {} were given\nput the whole net in quotes", quote(job.model));
  if (!job.net && !has_model)
    fail("there is nothing to train\ngive a MODEL, or --net \"INPUT + FC-800 + DP + OUTPUT\"");
  if (job.net &&
      (job.new_head || !job.layers.empty() || !job.examples.empty() || !job.output.empty() || job.feeds))
    fail("--new-head, --layers, --examples, -i and -o are for fine-tuning a MODEL, not for --net");
  if (has_model && !job.new_head && job.classes > 0)
    fail("--classes is for --net and --new-head: a MODEL has its own classes");
  if (job.classes > 0 && is_regression(loss_named(job.loss)))
    fail("--loss {} has no classes\nleave out --classes", job.loss);
  if (job.data.empty() && !job.arrays) fail("there is no data\n{}", kDataAdvice);
  if (!job.picture_size.empty() && (job.picture_size.size() != 2 || std::ranges::min(job.picture_size) < 1))
    fail("--size takes a height and a width, each of at least 1");
}

TrainOptions options_of(const Job& job, Ranks ranks) {
  if (job.steps && *job.steps < 1) fail("--steps must be at least 1");
  for (const auto& [name, count] : {std::pair("--seed", job.seed),
                                    {"--crop", job.crop},
                                    {"--classes", job.classes},
                                    {"--validation", job.validation.value_or(0)}}) {
    if (count < 0) fail("{} cannot be negative", name);
  }
  if (job.patience && *job.patience < 1) fail("--patience must be at least 1");
  if (job.schedule != "constant" && job.schedule != "cosine")
    fail("--schedule takes constant or cosine, not {}", quote(job.schedule));
  TrainOptions options{.steps = job.steps.value_or(0),
                       .batch = job.batch,
                       .seed = static_cast<uint64_t>(job.seed),
                       .shuffle = job.shuffle,
                       .optimizer = optimizer_named(job.optimizer),
                       .augmentation = {job.flip, job.crop},
                       .patience = job.patience.value_or(0),
                       .device = job.load.device,
                       .profile = job.profile,
                       .checkpoint = job.resume,
                       .checkpoint_seconds = job.every};
  options.epochs = job.epochs.value_or(job.steps.value_or(options.epochs));
  OptimizerOptions& optimizer = options.optimizer;
  optimizer.learning_rate = job.learning_rate.value_or(optimizer.learning_rate);
  optimizer.weight_decay = job.weight_decay.value_or(optimizer.weight_decay);
  optimizer.momentum = job.momentum;
  if (options.device.threads == 0) options.device.threads = ranks.fair_threads();
  if (!ranks.leads()) options.device.report = [](const std::string&) {};
  check_options(options);
  return options;
}

class Preparation {
 public:
  Preparation(const Job& job, Ranks ranks, const std::function<void(const std::string&)>& note)
      : job_(job),
        note_(note),
        task_{.options = options_of(job, ranks)},
        earlier_(earlier_choices(job.resume, ranks)) {
    DataOptions reading{.loss = loss_named(job.loss),
                        .validation = job.validation,
                        // A model that keeps its head has its own classes, and the data may use few of them.
                        .classes = job.net || job.new_head ? job.classes : kMostClasses,
                        .targets = job.targets,
                        .ignored = job.ignored,
                        .table = job.table,
                        .picture_size = job.picture_size,
                        .pixels = job.pixels.value_or(""),
                        .sample_rate = job.sample_rate,
                        .threads = task_.options.device.threads,
                        .note = note};
    if (job.pixels && !scales_each_channel(*job.pixels)) scale_for(*job.pixels);
    if (!job.net) look_at_model(reading);
    data_ = assemble(read_data(reading), reading);
    choose_pixels(reading.pixels);
    job.net ? make_net() : load();
    complete_options(ranks);
  }

  Task take() && { return std::move(task_); }

 private:
  // Its inputs decide how the data is read.
  void look_at_model(DataOptions& reading) {
    tuning_ = {job_.model,  job_.load,     job_.new_head, task_.options.seed,
               job_.layers, job_.examples, job_.output};
    tuning_.load.device = {.threads = task_.options.device.threads};
    if (earlier_ && !job_.new_head) tuning_.resumed_weights = earlier_->weights;
    if (job_.feeds) tuning_.feeds = job_.feeds(Model::load(tuning_.path, tuning_.load));

    const std::unique_ptr<frontend::Frontend> model = session::open_model(tuning_.path, tuning_.load);
    const std::unique_ptr<frontend::EntryPoint> entry = model->open(tuning_.load.signature);
    reading.inputs = job_.examples.empty() ? entry->inputs() : std::vector{entry->describe(job_.examples)};
    for (const auto& [name, value] : tuning_.feeds) {
      std::erase_if(reading.inputs, [fed = entry->describe(name)](const TensorSpec& input) {
        return input.tensor == fed.tensor;
      });
    }
    if (reading.inputs.size() != 1) return;
    if (!job_.pixels) reading.pixels = entry->recorded_pixel_range(reading.inputs[0].name);
    reading.columns = data::labels_in(entry->recorded_labels(reading.inputs[0].tensor));
  }

  StoredData read_data(const DataOptions& reading) const {
    if (job_.arrays) return *job_.arrays;
    std::error_code unreadable;
    if (std::filesystem::exists(job_.data, unreadable) || unreadable)
      return read_stored_data(job_.data, reading);
    const PublishedData* published = find_published_data(job_.data);
    if (!published) fail("there is no data at {}\n{}", quote(job_.data), kDataAdvice);
    return read_published_data(*published, job_.cache);
  }

  // A model that has not been told its range gets one when it is loaded.
  void choose_pixels(const std::string& stated) {
    if (job_.pixels) expect_scalable(data_, stated);
    if (scales_each_channel(stated) && !data_.has_pixels()) data_.pixel_range = stated;
    data_.pixels = job_.pixels && data_.pixel_range.empty() ? scale_for(stated)
                   : earlier_                               ? earlier_->pixels
                                                            : PixelScale();
    if (data_.has_pixels()) data_.pixel_range = range_of(data_.pixels);
  }

  void make_net() {
    if (data_.inputs.size() > 1 || data_.inputs[0].dtype == DType::String)
      fail(
          "a net takes one input, of numbers\nfor text or several inputs, fine-tune a MODEL that takes them");
    Net net = parse_net(*job_.net, data_.inputs[0].shape, data_.width);
    task_.title = to_string(net);
    task_.model = make_trainable(std::move(net), task_.options.seed);
  }

  void load() {
    std::unique_ptr<LoadedModel> model = load_model(tuning_, data_);
    const std::string recorded = model->recorded_pixel_range();
    if (data_.has_pixels() && !job_.pixels && !earlier_)
      adopt_pixel_range(recorded.empty() ? model->evident_pixel_range() : recorded);
    if (!recorded.empty() && data_.inputs.size() == 1) expect_scalable(data_, recorded);
    if (data_.pixel_range.empty()) data_.pixel_range = recorded;
    model->check_inputs(data_);
    if (!job_.new_head) fit_labels(data_, *model, note_);
    if (!job_.save.empty()) {
      model->check_saving(data_);
      // The saved graph keeps the record, which must stay true.
      if (!job_.new_head && !recorded.empty() && recorded != data_.pixel_range)
        fail("the model records that it takes pixels {}, not {}\nleave out --pixels", recorded,
             data_.pixel_range);
    }
    std::ranges::for_each(model->notes(), note_);
    task_.title = job_.model.empty() ? job_.load.checkpoint : job_.model;
    task_.loaded = model.get();
    task_.model = std::move(model);
  }

  void adopt_pixel_range(const std::string& range) {
    if (range.empty()) {
      fail(
          "the examples are uint8 pixels, and the model's range of pixels is not known\n"
          "give the one that it was trained on: --pixels 0..1, 0..255 or -1..1, or for a folder, imagenet or "
          "caffe");
    }
    data_.pixels = scale_for(range);
    data_.pixel_range = range;
    note_(fmt::format("the examples are read as pixels {}, as the model shows", range));
  }

  void complete_options(Ranks ranks) {
    TrainOptions& options = task_.options;
    options.class_weights = weights_of_classes(job_.class_weights, data_);
    if (job_.schedule == "cosine") {
      const int64_t steps_per_epoch = ceil_div(data_.train.count(), options.batch);
      options.optimizer.cosine_steps =
          job_.steps && !job_.epochs ? *job_.steps : options.epochs * steps_per_epoch;
    }
    if (job_.resume.empty() && ranks.size() == 1) return;
    const auto identity = [&](int64_t version) {
      Identity found = identity_of(data_, version);
      found.model = task_.loaded ? task_.loaded->identity(version) : task_.title;
      return found;
    };
    options.identity = options.identity_in_checkpoint = identity(kCheckpointVersion);
    if (earlier_ && earlier_->version < kCheckpointVersion)
      options.identity_in_checkpoint = identity(earlier_->version);
  }

  const Job& job_;
  const std::function<void(const std::string&)>& note_;
  Task task_;
  Dataset& data_ = task_.data;
  std::optional<EarlierChoices> earlier_;
  FineTuning tuning_;
};

}  // namespace

Task prepare_task(const Job& job, Ranks ranks, const std::function<void(const std::string&)>& note) {
  expect_one_subject(job);
  return Preparation(job, ranks, note).take();
}

}  // namespace thaw::train
