#include "train/trainer.h"

#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/statistics.h"
#include "base/stop.h"
#include "io/foreign_files.h"
#include "session/devices.h"
#include "train/checkpoint.h"
#include "train/graphs.h"
#include "train/optimizer.h"
#include "train/random.h"

namespace thaw::train {
namespace {

constexpr double kSecondsBetweenLooks = 0.25;  // A look at the loss makes a GPU finish all that is queued.
constexpr int64_t kMergedScoringBatch = 100;
constexpr size_t kProfiledSteps = 51;

std::vector<Tensor> values_of(std::vector<Weight> state) {
  std::vector<Tensor> values;
  for (Weight& part : state) values.push_back(std::move(part.value));
  return values;
}

void clear_sums(runtime::StatefulPlan& iteration) {
  for (size_t part = 0; part < kFirstWeight; ++part) iteration.write(part, Tensor::scalar(0.0F));
}

// The sums are of the iteration on each of `ranks`.
Score mean_score(runtime::StatefulPlan& iteration, int64_t count, Ranks ranks = {}) {
  float sums[] = {iteration.read(kLossSum).item<float>(), iteration.read(kMetricSum).item<float>()};
  ranks.sum(sums);
  return {sums[0] / static_cast<double>(count), sums[1] / static_cast<double>(count)};
}

}  // namespace

class Stopwatch {
 public:
  double seconds() const { return monotonic_seconds() - start_; }
  double lap() {
    const double previous = std::exchange(start_, monotonic_seconds());
    return start_ - previous;
  }

 private:
  double start_ = monotonic_seconds();
};

std::vector<int32_t> epoch_order(const TrainOptions& options, int64_t count, int64_t epoch) {
  std::vector<int32_t> order = in_order(count);
  if (options.shuffle) Random(options.seed, Random::Purpose::Shuffle, epoch).shuffle(order);
  return order;
}

class Trainer::Run {
 public:
  Run(const Trainable& model, const Dataset& data, const TrainOptions& options, Ranks ranks)
      : model_(model),
        data_(data),
        options_(options),
        ranks_(ranks),
        batches_(data.train, std::min(options.batch, data.train.count()), ranks),
        augmenter_(options.augmentation, data.inputs, options.seed),
        inputs_(StepInputs::allocate(batches_)) {
    device_ = session::make_device(options_.device);
    Checkpoint start{settings_of(data, options),
                     {},
                     initial_state(model.initial_weights(), slot_names(options.optimizer))};
    const size_t parts = start.state.size();
    for (size_t part = kFirstWeight; part < parts && options.patience > 0; part += stride())
      start.state.push_back({"best_" + start.state[part].name, start.state[part].value.clone()});
    if (ranks.size() > 1) expect_one_task(start);
    if (keeps_checkpoint()) resume(options.checkpoint, start, options.identity_in_checkpoint);
    if (ranks.size() > 1) follow_leader(start);
    best_.assign(start.state.begin() + static_cast<int64_t>(parts), start.state.end());
    start.state.resize(parts);
    take_up(start);

    std::vector<Tensor> state = values_of(std::move(start.state));
    ir::GraphPtr graph = training_graph(model, state, batches_, data, options, ranks);
    training_ = device_->compile_stateful(std::move(graph), std::move(state));
  }

  int64_t steps_per_epoch() const { return ceil_div(data_.train.count(), batches_.size()); }
  int64_t weight_count() const { return weight_count_; }
  int64_t steps_done() const { return steps_done_; }
  int64_t steps_left() const {
    const int64_t all = options_.epochs * steps_per_epoch();
    return (options_.steps > 0 ? std::min(options_.steps, all) : all) - steps_done_;
  }
  const std::vector<Epoch>& epochs() const { return epochs_; }
  Profile profile() const { return median_profile(profiles_); }

  std::optional<int64_t> kept_epoch() const {
    std::optional<int64_t> best;
    for (int64_t i = 0; i < std::ssize(epochs_) && options_.patience > 0; ++i) {
      const std::optional<Score>& score = epochs_[i].validation;
      if (score && (!best || score->loss < epochs_[*best].validation->loss)) best = i;
    }
    return best;
  }

  bool is_out_of_patience() const {
    const std::optional<int64_t> best = kept_epoch();
    return best && steps_done_ / steps_per_epoch() - (*best + 1) >= options_.patience;
  }

  Epoch run_epoch(const std::function<void(const Progress&)>& on_progress, int64_t most_steps) {
    if (steps_done_ % steps_per_epoch() == 0) {
      epochs_.emplace_back();
      clear_sums(*training_);
    }
    Epoch& epoch = epochs_.back();
    Stopwatch watch;
    const std::vector<int32_t> order = epoch_order(options_, data_.train.count(), std::ssize(epochs_) - 1);

    while (true) {
      step(nth_batch(order, epoch.steps++, batches_.size()));
      const bool last = epoch.steps == steps_per_epoch() || steps_left() == 0 || --most_steps == 0;
      const bool due = checkpoint_is_due();
      if (!last && !due && watch.seconds() < kSecondsBetweenLooks) continue;
      epoch.training = mean_score(*training_, std::min(epoch.steps * batches_.size(), data_.train.count()));
      epoch.seconds += watch.lap();
      if (!std::isfinite(epoch.training.loss)) fail_as_diverged("the loss", epoch.training.loss);
      if (on_progress) on_progress({std::ssize(epochs_), epoch.steps, epoch.training, seconds_left()});
      if (last) break;
      if (due) save_checkpoint();
      watch.lap();
    }

    if (epoch.steps == steps_per_epoch() && data_.validation.count() > 0) {
      compile_scoring(data_.validation);
      watch.lap();
      epoch.validation = evaluate(data_.validation, false);
      epoch.validation_seconds = watch.lap();
      if (kept_epoch() == std::ssize(epochs_) - 1) {
        for (size_t i = 0; Tensor & weight : latest_weights()) best_[i++].value = std::move(weight);
      }
    }
    if (keeps_checkpoint()) save_checkpoint();
    return epoch;
  }

  Score evaluate(const Examples& examples, bool of_the_best) {
    compile_scoring(examples);
    for (size_t i = 0; kFirstWeight + i * stride() < part_names_.size(); ++i)
      scoring_->write(kFirstWeight + i,
                      of_the_best ? best_[i].value : training_->read(kFirstWeight + i * stride()));
    clear_sums(*scoring_);
    const std::vector<int32_t> order = in_order(examples.count());
    const std::vector<Tensor> inputs = scored_batches_->tensors();
    for (int64_t n = 0; n < ceil_div(examples.count(), scored_batches_->size()); ++n) {
      poll_stop();
      scored_batches_->gather(examples, nth_batch(order, n, scored_batches_->size()));
      scoring_->step(inputs, nullptr);
    }
    const Score score = mean_score(*scoring_, examples.count(), ranks_);
    if (!std::isfinite(score.loss)) fail_as_diverged("the loss on held-out examples", score.loss);
    return score;
  }

  std::vector<Tensor> weights() { return kept_epoch() ? values_of(best_) : latest_weights(); }

 private:
  size_t stride() const { return 1 + slot_names(options_.optimizer).size(); }

  std::vector<Weight> read_state(size_t first, size_t stride) {
    std::vector<Weight> state;
    for (size_t part = first; part < part_names_.size(); part += stride) {
      state.push_back({part_names_[part], training_->read(part)});
      for (const float value : state.back().value.values<float>()) {
        if (!std::isfinite(value)) fail_as_diverged(quote(part_names_[part]), value);
      }
    }
    return state;
  }

  std::vector<Tensor> latest_weights() { return values_of(read_state(kFirstWeight, stride())); }

  // Ranks that disagreed would sum unrelated numbers, or wait for each other for ever.
  void expect_one_task(const Checkpoint& start) const {
    for (const auto& [name, value] : start.settings) ranks_.expect_same(name, value);
    ranks_.expect_same("number of steps", std::to_string(steps_left()));
    ranks_.expect_same("patience", std::to_string(options_.patience));
    ranks_.expect_same("test data", options_.identity.test_data);
    // The values are the leader's anyway, and a net's first ones may differ by rounding between machines.
    std::string parts;
    for (const Weight& part : start.state) parts += part.name + thaw::to_string(part.value.shape());
    ranks_.expect_same("choice of weights", parts);
  }

  void follow_leader(Checkpoint& start) const {
    ranks_.adopt_leaders(start.epochs);
    for (Weight& part : start.state) {
      part.value = part.value.clone();  // A loaded model's weights may be a read-only mapping.
      ranks_.broadcast(part.value.values<float>());
    }
  }

  void take_up(const Checkpoint& start) {
    settings_ = start.settings;
    epochs_ = start.epochs;
    for (const Weight& part : start.state) part_names_.push_back(part.name);
    for (size_t part = kFirstWeight; part < start.state.size(); part += stride())
      weight_count_ += start.state[part].value.size();
    for (const Epoch& epoch : epochs_) {
      if (epoch.steps > steps_per_epoch() || steps_done_ % steps_per_epoch() != 0)
        io::fail_as_damaged(options_.checkpoint, "its epochs have the wrong number of steps");
      steps_done_ += epoch.steps;
    }
    if (steps_left() < 0) {
      fail(
          "{} has already reached step {}, in epoch {}, which is past the end of this run\n"
          "ask for more, or give --resume another name",
          quote(options_.checkpoint), steps_done_, epochs_.size());
    }
  }

  void step(std::span<const int32_t> positions) {
    poll_stop();
    batches_.gather(data_.train, positions);
    augmenter_.apply(batches_, steps_done_);
    *inputs_[StepInputs::kDropoutKey].data<uint32_t>() =
        static_cast<uint32_t>(Random(options_.seed, Random::Purpose::Dropout, steps_done_).bits());
    *inputs_[StepInputs::kInverseCount].data<float>() = 1 / static_cast<float>(positions.size());
    const Rates<float> rates = rates_at(options_.optimizer, steps_done_);
    *inputs_[StepInputs::kStepSize].data<float>() = rates.step_size;
    *inputs_[StepInputs::kDecay].data<float>() = rates.decay;
    if (profiles_.size() == kProfiledSteps) profiles_.erase(profiles_.begin());
    training_->step(inputs_, options_.profile ? &profiles_.emplace_back() : nullptr);
    ++steps_done_;
  }

  // Small batches are merged, but no further than leaves little of the last one empty.
  void compile_scoring(const Examples& examples) {
    if (scoring_) return;
    const int64_t count = data_.validation.count() > 0 ? data_.validation.count() : examples.count();
    const int64_t merged = ceil_div(count, ceil_div(count, kMergedScoringBatch));
    scored_batches_.emplace(data_.train, std::max(batches_.size(), merged), ranks_);
    std::vector<Tensor> state = values_of(initial_state(read_state(kFirstWeight, stride()), {}));
    ir::GraphPtr graph = scoring_graph(model_, state, *scored_batches_, data_);
    scoring_ = device_->compile_stateful(std::move(graph), std::move(state));
  }

  // At the pace of the latest whole epoch, with its validation, or else of this one.
  double seconds_left() const {
    const Epoch& sample = epochs_[epochs_.size() - std::min<size_t>(epochs_.size(), 2)];
    return (sample.seconds + sample.validation_seconds) / static_cast<double>(sample.steps) *
           static_cast<double>(steps_left());
  }

  bool keeps_checkpoint() const { return ranks_.leads() && !options_.checkpoint.empty(); }
  bool checkpoint_is_due() const {
    return keeps_checkpoint() && since_checkpoint_.seconds() >= options_.checkpoint_seconds;
  }

  void save_checkpoint() {
    Checkpoint now{settings_, epochs_, read_state(0, 1)};
    now.state.insert(now.state.end(), best_.begin(), best_.end());
    write_checkpoint(options_.checkpoint, now);
    since_checkpoint_.lap();
  }

  [[noreturn]] void fail_as_diverged(std::string_view what, double value) const {
    fail(
        "training diverged: {} became {} by step {}, in epoch {}; nothing from then on was saved\n"
        "use a --learning-rate below {}, or scale the data to about 0..1",
        what, std::isnan(value) ? "NaN" : "infinite", steps_done_, epochs_.size(),
        options_.optimizer.learning_rate);
  }

  const Trainable& model_;
  const Dataset& data_;
  TrainOptions options_;
  Ranks ranks_;
  Batches batches_;
  Augmenter augmenter_;
  std::optional<Batches> scored_batches_;
  std::vector<Tensor> inputs_;
  std::shared_ptr<runtime::Device> device_;
  std::unique_ptr<runtime::StatefulPlan> training_;
  std::unique_ptr<runtime::StatefulPlan> scoring_;
  std::vector<std::string> part_names_;
  std::vector<Weight> best_;  // With early stopping, the weights after the kept epoch.
  Settings settings_;
  std::vector<Epoch> epochs_;
  int64_t weight_count_ = 0;
  int64_t steps_done_ = 0;
  std::vector<Profile> profiles_;
  Stopwatch since_checkpoint_;
};

Trainer::Trainer(const Trainable& model, const Dataset& data, const TrainOptions& options, Ranks ranks) {
  check_options(options);
  if (options.patience > 0 && data.validation.count() == 0)
    fail(
        "early stopping goes by the validation loss, but no examples validate\nchoose some with --validation "
        "N");
  run_ = std::make_unique<Run>(model, data, options, ranks);
}

Trainer::~Trainer() = default;

int64_t Trainer::steps_per_epoch() const { return run_->steps_per_epoch(); }
int64_t Trainer::weight_count() const { return run_->weight_count(); }
int64_t Trainer::steps_done() const { return run_->steps_done(); }
bool Trainer::finished() const { return run_->steps_left() == 0 || run_->is_out_of_patience(); }
const std::vector<Epoch>& Trainer::epochs() const { return run_->epochs(); }
std::optional<int64_t> Trainer::kept_epoch() const { return run_->kept_epoch(); }
Score Trainer::evaluate(const Examples& examples) {
  return run_->evaluate(examples, kept_epoch().has_value());
}
std::vector<Tensor> Trainer::weights() { return run_->weights(); }
Profile Trainer::profile() const { return run_->profile(); }

Epoch Trainer::run_epoch(const std::function<void(const Progress&)>& on_progress, int64_t most_steps) {
  if (finished()) fail("the run has no epoch left");
  return run_->run_epoch(on_progress, most_steps);
}

}  // namespace thaw::train
