#include "train/tuning/subject.h"

#include "base/error.h"
#include "frontends/tensorflow/files/training_record.h"
#include "ir/build.h"
#include "reference/interpreter.h"

namespace thaw::train::tuning {
namespace {

Shape batch_shape(int64_t count, Shape item) {
  item.insert(item.begin(), count);
  return item;
}

// A fault inside a loop or a branch is imported as a check that fails.
void expect_no_failed_check(const ir::Graph& graph) {
  for (const auto& node : graph.nodes) {
    if (node->kind() == ir::Kind::Check && node->inputs[0].constant())
      fail("{}", node->op.get<ir::Check>().message);
  }
}

// Of the errors of each layout, one that gives advice got furthest.
[[noreturn]] void refuse(const std::vector<Error>& errors, const std::string& input, const Shape& example) {
  for (const Error& error : errors) {
    if (error.kind() != Error::Kind::BadInput || error.has_advice()) throw Error(error);
  }
  fail("{}\nthe data's examples, of shape {}, may not be what {} takes", errors[0].what(),
       thaw::to_string(example), quote(input));
}

// A graph that was saved for training may end in a loss and an accuracy. These are what they start from.
std::vector<std::string> inner_outputs(const tf::GraphDef& graph) {
  std::vector<std::string> tensors;
  for (const tf::NodeDef& node : graph.nodes) {
    if (tf::has_op(node, "Softmax LogSoftmax ArgMax TopKV2")) tensors.push_back(node.name + ":0");
    if (tf::has_op(node,
                   "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits InTopK InTopKV2") &&
        !node.inputs.empty()) {
      tensors.push_back(node.inputs[0]);
    }
  }
  return tensors;
}

}  // namespace

Subject::Subject(const FineTuning& what, const Shape& example)
    : file_(tf::load_file(what.path, what.load)),
      linked_(tf::link_custom_gradients(file_)),
      importer_(linked_, reference::folding(true)),
      interface_(linked_, importer_.index(), what.load.signature) {
  // The files may change in the hours before the result is saved.
  tf::preload_constants(file_.graph);
  if (file_.format.starts_with("SavedModel") && file_.checkpoint)
    original_files_ = tf::copy_saved_model_files(file_);
  importer_.load();
  chosen_ = what.output.empty() ? choose_output(what, example) : try_output(what, example, what.output);
  output_ = chosen_.call.output;
  if (call().layout.fixed_batch > 0) avoid_fixed_batch(what, example);
}

// Often only a last reshape holds the batch's size, and an earlier tensor leads to the same logits.
void Subject::avoid_fixed_batch(const FineTuning& what, const Shape& example) {
  for (const std::string& output : inner_outputs(file_.graph)) {
    try {
      Trial trial = try_output(what, example, output);
      if (trial.call.layout.fixed_batch > 0 || trial.node != chosen_.node || trial.head != chosen_.head)
        continue;
      chosen_ = std::move(trial);
      return;
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::Stopped) throw;
    }
  }
}

Logits Subject::run(const Call& call, ir::Value examples, const std::vector<Tensor>& stored,
                    const ir::Values& weights) {
  const int64_t count = examples.dim(0);
  const ir::Type type{call.examples.dtype.value_or(DType::F32),
                      call.layout.has_batch_axis ? batch_shape(count, call.layout.item) : call.layout.item};
  tf::Request request{.feeds = {{interface_.find_feed(call.examples.name), type}},
                      .is_for_training = true,
                      .weights = stored};
  for (const auto& [input, value] : call.settings)
    request.feeds.push_back({interface_.find_feed(input.name), {}, value});
  interface_.complete(request, {call.output});
  const frontend::Lowered imported = importer_.import(request);
  if (imported.graph->results.empty()) fail("{} has no value\nname the logits with -o", quote(call.output));
  if (imported.writes_state) {
    unsupported(
        "computing {} changes the model's variables, so it cannot be fine-tuned\n"
        "use a signature, or inputs, for inference",
        quote(call.output));
  }
  expect_no_failed_check(*imported.graph);

  ir::Values arguments{ir::reshape(examples_as(call.examples, examples), ir::indices(type.shape))};
  for (size_t i = 0; i < stored.size(); ++i) arguments.push_back(ir::cast(weights[i], stored[i].dtype()));
  return logits_behind(ir::replay(*imported.graph, arguments)[0], count, call.output);
}

Subject::Trial Subject::try_output(const FineTuning& what, const Shape& example, const std::string& output) {
  Trial trial{plan_call(interface_, importer_.index(), what, output)};
  std::vector<Error> errors;
  for (const Layout& layout : layouts_for(trial.call.examples, example)) {
    trial.call.layout = layout;
    const ir::Type batch{DType::F32,
                         batch_shape(layout.fixed_batch ? layout.fixed_batch : kProbeBatch, example)};
    try {
      trial.graph = ir::trace({&batch, 1}, reference::folding(true), [&](const ir::Values& examples) {
        const Logits logits = run(trial.call, examples[0], {}, {});
        trial.head = logits.head;
        trial.node = logits.node;
        return ir::Values{logits.value};
      });
      break;
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::Stopped) throw;
      errors.push_back(error);
    }
  }
  if (!trial.graph) refuse(errors, trial.call.examples.name, example);

  if (const int64_t size = trial.call.layout.fixed_batch; size > 0)
    trial.call.notes.push_back(
        fmt::format("the model has a batch of {} built in, so each step is a loop over those", size));
  for (std::string& note : notes_on(trial.head, trial.graph->results[0].dim(1), output))
    trial.call.notes.push_back(std::move(note));
  return trial;
}

Subject::Trial Subject::choose_output(const FineTuning& what, const Shape& example) {
  std::vector<Error> errors;
  for (const std::vector<std::string>& outputs : {interface_.default_fetches(), inner_outputs(file_.graph)}) {
    std::vector<Trial> best;
    for (const std::string& output : outputs) {
      try {
        Trial trial = try_output(what, example, output);
        if (!best.empty() && trial.head > best[0].head) best.clear();
        if (best.empty() ||
            (trial.head == best[0].head && std::ranges::count(best, trial.node, &Trial::node) == 0))
          best.push_back(std::move(trial));
      } catch (const Error& error) {
        if (error.kind() == Error::Kind::Stopped) throw;
        // The error of an output that is plainly a classifier's says most.
        const bool is_plain = tf::has_op(*interface_.find_fetch(output).node, "Softmax ArgMax");
        errors.insert(is_plain ? errors.begin() : errors.end(), error);
      }
    }
    if (best.size() == 1) return best[0];
    std::string names;
    for (const Trial& trial : best) names += (names.empty() ? "" : " or ") + quote(trial.call.output);
    if (!best.empty()) fail("the model has several classifiers\nchoose {} with -o", names);
  }
  if (errors.empty()) fail("the model has no evident results\nname the logits or their softmax with -o");
  throw Error(errors[0]);
}

ir::Value Subject::logits(ir::Value examples, const std::vector<Tensor>& stored, const ir::Values& weights) {
  const int64_t count = examples.dim(0), size = call().layout.fixed_batch;
  if (size == 0 || size == count) return run(call(), examples, stored, weights).value;

  // A loop over batches of the model's size. The last example fills up the last of them.
  const int64_t batches = ceil_div(count, size);
  const ir::Value rows = ir::minimum(ir::iota(ir::index(batches * size)), ir::index(count - 1));
  const ir::Value filled = ir::gather(examples, rows),
                  blank = ir::apply(ir::ListNew{DType::F32}, {ir::index(batches)});
  const ir::Value list = ir::while_loop(
      {ir::index(0), blank}, [&](const ir::Values& state) { return state[0] < ir::index(batches); },
      [&](const ir::Values& state) -> ir::Values {
        const ir::Value part = ir::slice_axis(filled, 0, state[0] * ir::index(size), ir::index(size));
        return {state[0] + 1,
                ir::apply(ir::ListSet{}, {state[1], state[0], run(call(), part, stored, weights).value})};
      })[1];
  const ir::Value all = ir::reshape(ir::apply(ir::ListStack{}, {list}), ir::indices({batches * size, -1}));
  return ir::slice_axis(all, 0, ir::index(0), ir::index(count));
}

}  // namespace thaw::train::tuning
