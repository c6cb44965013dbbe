#include "train/tuning/subject.h"

#include "base/error.h"
#include "frontends/keras/frontend.h"
#include "frontends/tfjs/frontend.h"
#include "ir/build.h"
#include "reference/interpreter.h"

namespace thaw::train::tuning {
namespace {

// Unlike the size of any other axis is likely to be.
constexpr int64_t kProbeBatch = 7;

std::unique_ptr<Tunable> open_tunable(const FineTuning& what) {
  if (keras::is_model(what.path)) return open_keras_model(what);
  if (tfjs::is_model(what.path))
    unsupported("a model of TensorFlow.js cannot be fine-tuned\nuse the one that it was converted from");
  return open_tensorflow_model(what);
}

// Of the errors of each layout, one that gives advice got furthest.
[[noreturn]] void refuse(const std::vector<Error>& errors, const std::string& input, const Shape& example) {
  for (const Error& error : errors) {
    if (error.kind() != Error::Kind::BadInput || error.has_advice()) throw Error(error);
  }
  fail("{}\nthe data's examples, of shape {}, may not be what {} takes", errors[0].what(),
       thaw::to_string(example), quote(input));
}

}  // namespace

Subject::Subject(FineTuning what, const Dataset& data)
    : what_(std::move(what)),
      inputs_(data.inputs),
      loss_(data.loss),
      model_(open_tunable(what_)),
      chosen_(what_.output.empty() ? choose_output() : try_output(what_.output)),
      call_(chosen_.call) {
  if (chosen_.fixed_batch() > 0) avoid_fixed_batch();
}

// Often only a last reshape holds the batch's size, and an earlier tensor leads to the same scores.
void Subject::avoid_fixed_batch() {
  std::vector<Error> ignored;
  for (const std::string& output : model_->classifying_tensors()) {
    for (Trial& trial : try_each({output}, ignored)) {
      const Reading& found = trial.reading;
      if (trial.fixed_batch() > 0 || found.node != chosen_.reading.node ||
          found.ending != chosen_.reading.ending)
        continue;
      chosen_ = std::move(trial);
      return;
    }
  }
}

Reading Subject::read(const Trial& trial, ir::Value output, const ir::Values& examples, int64_t count) const {
  const Output found{trial.call.output, output, count};
  return what_.new_head ? features_behind(found, examples, found.name == what_.output)
                        : scores_behind(found, loss_);
}

Reading Subject::run(Trial& trial, const ir::Values& examples, const std::vector<Tensor>& stored,
                     const ir::Values& weights) const {
  const int64_t count = examples[0].dim(0);
  ir::Values feeds;
  for (size_t i = 0; i < examples.size(); ++i) {
    const DType dtype = *trial.call.inputs[i].dtype;
    const ir::Value typed = examples[i].dtype() == dtype ? examples[i] : ir::cast(examples[i], dtype);
    feeds.push_back(ir::reshape(typed, ir::indices(trial.layouts[i].shape(count))));
  }
  const ir::Value output = model_->lower(trial.call, feeds, stored, weights);
  trial.output_dtype = output.dtype();
  return read(trial, output, examples, count);
}

Subject::Trial Subject::try_output(const std::string& output) const {
  std::vector<std::string> notes;
  Trial trial{plan_call(*model_, what_, inputs_, output, notes)};
  std::vector<std::vector<Layout>> choices;
  size_t attempts = 0;
  for (size_t i = 0; i < inputs_.size(); ++i)
    attempts =
        std::max(attempts, choices.emplace_back(layouts_for(trial.call.inputs[i], inputs_[i].shape)).size());

  std::vector<Error> errors;
  for (size_t attempt = 0; attempt < attempts && !trial.probe; ++attempt) {
    trial.layouts.clear();
    for (const std::vector<Layout>& layouts : choices)
      trial.layouts.push_back(layouts[attempt * layouts.size() / attempts]);
    std::vector<ir::Type> types;
    for (const InputType& input : inputs_)
      types.push_back(input.batch_of(trial.fixed_batch() > 0 ? trial.fixed_batch() : kProbeBatch));
    try {
      trial.probe = ir::trace(types, reference::folding(true), [&](const ir::Values& examples) {
        trial.reading = run(trial, examples, {}, {});
        return ir::Values{trial.reading.value};
      });
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::Stopped) throw;
      errors.push_back(error);
    }
  }
  if (!trial.probe) refuse(errors, trial.call.inputs[0].name, inputs_[0].shape);

  trial.reading.value = trial.probe->results[0];
  if (const int64_t size = trial.fixed_batch(); size > 0)
    notes.push_back(
        fmt::format("the model has a batch of {} built in, so each step is a loop over those", size));
  trial.reading.notes.insert(trial.reading.notes.begin(), notes.begin(), notes.end());
  return trial;
}

std::vector<Subject::Trial> Subject::try_each(const std::vector<std::string>& outputs,
                                              std::vector<Error>& errors) const {
  std::vector<Trial> trials;
  for (const std::string& output : outputs) {
    try {
      trials.push_back(try_output(output));
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::Stopped) throw;
      // The error of an output that is plainly a classifier's says most.
      const bool is_plain =
          std::ranges::count(model_->classifying_tensors(), model_->describe(output).tensor) > 0;
      errors.insert(is_plain ? errors.begin() : errors.end(), error);
    }
  }
  return trials;
}

Subject::Trial Subject::choose_output() const {
  std::vector<Error> errors;
  std::vector<Trial> trials = try_each(model_->outputs(), errors);
  // A graph that was saved for training may end in a loss and an accuracy.
  if (trials.empty() && (what_.new_head || loss_ == Loss::CrossEntropy))
    trials = try_each(model_->classifying_tensors(), errors);
  if (trials.empty() && errors.empty())
    fail("the model has no evident results\nname the one to train with -o");
  if (trials.empty()) throw Error(errors[0]);

  const auto ending_of = [](const Trial& trial) { return trial.reading.ending; };
  const Trial& best = *std::ranges::max_element(trials, {}, ending_of);
  std::vector<std::string> nodes;
  std::string names;
  for (const Trial& trial : trials) {
    if (ending_of(trial) != ending_of(best) || std::ranges::count(nodes, trial.reading.node) > 0) continue;
    nodes.push_back(trial.reading.node);
    names += (names.empty() ? "" : " or ") + quote(trial.call.output);
  }
  if (nodes.size() > 1) fail("the model has several outputs that could be trained\nchoose {} with -o", names);
  return best;
}

ir::Value Subject::scores(const ir::Values& examples, const std::vector<Tensor>& stored,
                          const ir::Values& weights) const {
  Trial trial = chosen_;
  const int64_t count = examples[0].dim(0), size = trial.fixed_batch();
  if (size == 0 || size == count) return run(trial, examples, stored, weights).value;

  // A loop over batches of the model's size. The last example fills up the last of them.
  const int64_t batches = ceil_div(count, size);
  const ir::Value rows = ir::minimum(ir::iota(ir::index(batches * size)), ir::index(count - 1));
  ir::Values filled;
  for (const ir::Value input : examples) filled.push_back(ir::gather(input, rows));
  const ir::Value list = ir::while_loop(
      {ir::index(0), ir::apply(ir::ListNew{DType::F32}, {ir::index(batches)})},
      [&](const ir::Values& state) { return state[0] < ir::index(batches); },
      [&](const ir::Values& state) -> ir::Values {
        ir::Values part;
        for (const ir::Value input : filled)
          part.push_back(ir::slice_axis(input, 0, state[0] * ir::index(size), ir::index(size)));
        return {state[0] + 1,
                ir::apply(ir::ListSet{}, {state[1], state[0], run(trial, part, stored, weights).value})};
      })[1];
  const ir::Value all = ir::reshape(ir::apply(ir::ListStack{}, {list}), ir::indices({batches * size, -1}));
  return ir::slice_axis(all, 0, ir::index(0), ir::index(count));
}

ir::GraphPtr Subject::open_graph(const std::vector<Tensor>& stored) const {
  const auto trace = [&](int64_t count, bool as_declared) {
    std::vector<ir::Type> types;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const TensorSpec& input = chosen_.call.inputs[i];
      Layout layout = chosen_.layouts[i];
      if (as_declared && input.shape)
        layout.item.assign(input.shape->begin() + layout.has_batch_axis, input.shape->end());
      types.push_back({*input.dtype, layout.shape(count)});
    }
    for (const Tensor& weight : stored) types.push_back({DType::F32, weight.shape()});
    return ir::trace(types, reference::folding(), [&](const ir::Values& params) {
      const ir::Values feeds(params.begin(), params.begin() + std::ssize(inputs_));
      const ir::Value output =
          model_->lower(chosen_.call, feeds, stored, {params.begin() + std::ssize(feeds), params.end()});
      const Reading found = read(chosen_, output, feeds, count);
      if (count == kUnknown && found.averaged_axes != chosen_.reading.averaged_axes)
        fail("the features are not evident while sizes are open");
      const ir::Value features = found.value;
      return ir::Values{features.dim(1) == width() ? features
                                                   : ir::reshape(features, ir::indices({-1, width()}))};
    });
  };
  // Where a rank depends on a size, that size has to be known.
  const int64_t fixed = chosen_.fixed_batch();
  for (const bool as_declared : {true, false}) {
    try {
      return trace(fixed > 0 ? fixed : kUnknown, as_declared);
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::Stopped) throw;
    }
  }
  return trace(std::max<int64_t>(fixed, 1), false);
}

std::vector<Subject::Exit> Subject::exits() const {
  const std::vector<std::string> outputs = model_->outputs();
  const Exit own{call_.output, chosen_.reading.ending, chosen_.output_dtype};
  if (outputs == std::vector{own.name}) return {own};

  std::vector<Error> ignored;
  const std::vector<Trial> trials = try_each(outputs, ignored);
  const auto node_of = [](const Trial& trial) { return trial.reading.node; };
  if (trials.empty()) return {what_.output.empty() || outputs.empty() ? own : Exit{outputs[0]}};
  const std::string node =
      std::ranges::count(trials, chosen_.reading.node, node_of) > 0
          ? chosen_.reading.node
          : node_of(std::ranges::max(trials, {}, [](const Trial& one) { return one.reading.ending; }));
  std::vector<Exit> found;
  for (const Trial& trial : trials) {
    if (node_of(trial) == node)
      found.push_back({trial.call.output, trial.reading.ending, trial.output_dtype});
  }
  return found;
}

}  // namespace thaw::train::tuning
