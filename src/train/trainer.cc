#include "train/trainer.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/statistics.h"
#include "io/foreign_files.h"
#include "session/devices.h"
#include "train/checkpoint.h"
#include "train/graphs.h"
#include "train/optimizer.h"
#include "train/random.h"

namespace thaw::train {
namespace {

constexpr double kSecondsBetweenLooks = 0.25;  // A look at the loss makes a GPU finish all that is queued.
constexpr int64_t kLeastScoringBatch = 100;
constexpr size_t kProfiledSteps = 51;

std::vector<Tensor> values_of(std::vector<Weight> state) {
  std::vector<Tensor> values;
  for (Weight& part : state) values.push_back(std::move(part.value));
  return values;
}

std::vector<int32_t> in_order(int64_t count) {
  std::vector<int32_t> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

std::span<const int32_t> nth_batch(std::span<const int32_t> positions, int64_t n, int64_t size) {
  return positions.subspan(n * size, std::min(size, std::ssize(positions) - n * size));
}

void clear_sums(runtime::StatefulPlan& iteration) {
  for (size_t part = 0; part < kFirstWeight; ++part) iteration.write(part, Tensor::scalar(0.0F));
}

// The sums are of the iteration on each of `ranks`.
Score mean_score(runtime::StatefulPlan& iteration, int64_t count, Ranks ranks = {}) {
  float sums[] = {iteration.read(kLossSum).item<float>(), iteration.read(kCorrectCount).item<float>()};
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
  Run(const Classifier& classifier, const Dataset& data, const TrainOptions& options, Ranks ranks)
      : classifier_(classifier),
        data_(data),
        options_(options),
        ranks_(ranks),
        batches_(data.train, std::min(options.batch, data.train.count()), ranks),
        scored_batches_(data.train, std::max(batches_.size(), kLeastScoringBatch), ranks),
        inputs_(StepInputs::allocate(batches_)) {
    device_ = session::make_device(options_.device);
    Checkpoint start{.state = initial_state(classifier.initial_weights(), slot_names(options.optimizer))};
    if (!options.checkpoint.empty() || ranks.size() > 1) start.settings = settings_of(data, options);
    if (ranks.size() > 1) expect_one_task(start);
    if (keeps_checkpoint()) resume(options.checkpoint, start, options.subject_in_version_1);
    if (ranks.size() > 1) follow_leader(start);
    take_up(start);

    std::vector<Tensor> state = values_of(std::move(start.state));
    ir::GraphPtr graph = training_graph(classifier, state, batches_, data.pixels, options.optimizer, ranks);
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
      if (on_progress) on_progress({epoch.steps, epoch.training, seconds_left()});
      if (last) break;
      if (due) save_checkpoint();
      watch.lap();
    }

    if (epoch.steps == steps_per_epoch() && data_.validation.count() > 0) {
      compile_scoring();
      watch.lap();
      epoch.validation = evaluate(data_.validation);
      epoch.validation_seconds = watch.lap();
    }
    if (keeps_checkpoint()) save_checkpoint();
    return epoch;
  }

  Score evaluate(const Examples& examples) {
    compile_scoring();
    for (size_t part = kFirstWeight, scored = kFirstWeight; part < part_names_.size(); part += stride())
      scoring_->write(scored++, training_->read(part));
    clear_sums(*scoring_);
    const std::vector<int32_t> order = in_order(examples.count());
    const Tensor inputs[] = {scored_batches_.inputs, scored_batches_.labels};
    for (int64_t n = 0; n < ceil_div(examples.count(), scored_batches_.size()); ++n) {
      scored_batches_.gather(examples, nth_batch(order, n, scored_batches_.size()));
      scoring_->step(inputs, nullptr);
    }
    const Score score = mean_score(*scoring_, examples.count(), ranks_);
    if (!std::isfinite(score.loss)) fail_as_diverged("the loss on held-out examples", score.loss);
    return score;
  }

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

  std::vector<Weight> weights() { return read_state(kFirstWeight, stride()); }

 private:
  size_t stride() const { return 1 + slot_names(options_.optimizer).size(); }

  // Ranks that disagreed would sum unrelated numbers, or wait for each other for ever.
  void expect_one_task(const Checkpoint& start) const {
    for (const auto& [name, value] : start.settings) ranks_.expect_same(name, value);
    ranks_.expect_same("number of steps", std::to_string(steps_left()));
    ranks_.expect_same("test data", fingerprint({data_.test.inputs, data_.test.labels}));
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
    batches_.gather(data_.train, positions);
    *inputs_[StepInputs::kDropoutKey].data<uint32_t>() =
        static_cast<uint32_t>(Random(options_.seed, Random::Purpose::Dropout, steps_done_).bits());
    *inputs_[StepInputs::kInverseCount].data<float>() = 1 / static_cast<float>(positions.size());
    *inputs_[StepInputs::kStepSize].data<float>() = step_size(options_.optimizer, steps_done_);
    if (profiles_.size() == kProfiledSteps) profiles_.erase(profiles_.begin());
    training_->step(inputs_, options_.profile ? &profiles_.emplace_back() : nullptr);
    ++steps_done_;
  }

  void compile_scoring() {
    if (scoring_) return;
    std::vector<Tensor> state = values_of(initial_state(weights(), {}));
    ir::GraphPtr graph = scoring_graph(classifier_, state, scored_batches_, data_.pixels);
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
    write_checkpoint(options_.checkpoint, {settings_, epochs_, read_state(0, 1)});
    since_checkpoint_.lap();
  }

  [[noreturn]] void fail_as_diverged(std::string_view what, double value) const {
    fail(
        "training diverged: {} became {} by step {}, in epoch {}; nothing from then on was saved\n"
        "use a --learning-rate below {}, or scale the data to about 0..1",
        what, std::isnan(value) ? "NaN" : "infinite", steps_done_, epochs_.size(),
        options_.optimizer.learning_rate);
  }

  const Classifier& classifier_;
  const Dataset& data_;
  TrainOptions options_;
  Ranks ranks_;
  Batches batches_;
  Batches scored_batches_;
  std::vector<Tensor> inputs_;
  std::shared_ptr<runtime::Device> device_;
  std::unique_ptr<runtime::StatefulPlan> training_;
  std::unique_ptr<runtime::StatefulPlan> scoring_;
  std::vector<std::string> part_names_;
  Settings settings_;
  std::vector<Epoch> epochs_;
  int64_t weight_count_ = 0;
  int64_t steps_done_ = 0;
  std::vector<Profile> profiles_;
  Stopwatch since_checkpoint_;
};

Trainer::Trainer(const Classifier& classifier, const Dataset& data, const TrainOptions& options,
                 Ranks ranks) {
  check_options(options);
  run_ = std::make_unique<Run>(classifier, data, options, ranks);
}

Trainer::~Trainer() = default;

int64_t Trainer::steps_per_epoch() const { return run_->steps_per_epoch(); }
int64_t Trainer::weight_count() const { return run_->weight_count(); }
int64_t Trainer::steps_done() const { return run_->steps_done(); }
bool Trainer::finished() const { return run_->steps_left() == 0; }
const std::vector<Epoch>& Trainer::epochs() const { return run_->epochs(); }
Score Trainer::evaluate(const Examples& examples) { return run_->evaluate(examples); }
std::vector<Tensor> Trainer::weights() { return values_of(run_->weights()); }
Profile Trainer::profile() const { return run_->profile(); }

Epoch Trainer::run_epoch(const std::function<void(const Progress&)>& on_progress, int64_t most_steps) {
  if (finished()) fail("the run has no epoch left");
  return run_->run_epoch(on_progress, most_steps);
}

}  // namespace thaw::train
