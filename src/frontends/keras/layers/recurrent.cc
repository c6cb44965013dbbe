// Layers that take cells through a sequence, in one direction or in both.

#include <functional>

#include "frontends/keras/layers/cells.h"
#include "ir/scan.h"
#include "ir/state.h"

namespace thaw::keras {
namespace {

using namespace ir;
using C = const Call&;

struct Direction {
  bool zeroes_masked_steps = false;  // Otherwise they repeat the last output.
  bool reverses_result = false;
};

struct Pass {
  Value sequence;  // [time, n, ...]. Null unless it is wanted.
  Value last;
  Values state;
};

// `mask` is [time, n] or null.
Pass run_cell(const Cell& cell, Value inputs, Value mask, Values state, bool zeroes, bool wants_sequence) {
  const size_t state_count = state.size();
  const Value length = size_of(inputs, 0), blank = cell.blank_state(inputs),
              items = apply(ListFrom{}, {inputs});
  if (mask) state.push_back(blank);  // The last output.
  const Scan result =
      scan(length, length, false, state, wants_sequence ? Values{blank} : Values(),
           [&](Value time, const Values& before) {
             Values after = cell.step(apply(ListGet{}, {items, time}), before);
             if (mask) {
               const Value counts = tf::align_left(item_at(mask, time), blank.rank());
               after.push_back(zeroes ? where(counts, after[0], 0) : select(counts, after[0], before.back()));
               for (size_t i = 0; i < state_count; ++i) after[i] = select(counts, after[i], before[i]);
             }
             if (wants_sequence) after.push_back(mask ? after.back() : after[0]);
             return after;
           });
  return {wants_sequence ? result.sequences[0] : Value(),
          mask ? result.state.back() : result.state[0],
          {result.state.begin(), result.state.begin() + static_cast<ptrdiff_t>(state_count)}};
}

std::vector<Cell> cells_of(C call) {
  const Layer& cell = *call.layer.part("cell");
  const auto make = [&](const Layer& layer) { return Cell(call.on(layer, call.arguments)); };
  if (cell.class_name != "StackedRNNCells") return {make(cell)};
  std::vector<Cell> cells;
  for (const Layer::Part& part : cell.parts) cells.push_back(make(*part.layer));
  return cells;
}

// Keras 2 lists them after the sequence.
List given_states(C call) {
  List states = call.argument(1, "initial_state").leaves();
  std::erase_if(states, std::mem_fn(&Object::is_none));
  if (!states.empty()) return states;
  states = call.argument(0, "sequences").leaves();
  return {states.begin() + (states.empty() ? 0 : 1), states.end()};
}

// Keras 3 hands a layer its input's mask only if the call has no other tensor.
Value steps_that_count(C call, bool is_given_states) {
  const bool is_ignored = is_given_states && call.writer().at_least(3) && call.keyword("mask").is_none();
  return is_ignored ? Value() : call.mask();
}

// A stateful layer starts where its last call ended.
Value remembered(const Layer& layer, size_t position, Value blank) {
  if (!blank.type().is_static()) needs_static("a stateful layer's batch size must be known");
  if (position == layer.state.size()) {
    layer.state.push_back(
        std::make_shared<Variable>(fmt::format("{}/state_{}", layer.name, position), blank.type()));
    layer.state.back()->write(Tensor::zeros(blank.dtype(), blank.shape()));
  }
  return apply(ReadVar{layer.state[position]}, {});
}

// Its output, and then its states.
Values run_recurrent(C call, const List& given, Direction direction) {
  const Settings& config = call.config();
  const bool is_first = config.is_channels_first(), is_time_major = config.flag("time_major");
  const bool backwards = config.flag("go_backwards"), is_stateful = config.flag("stateful");
  const auto swap_time = [&](Value x) { return is_time_major || !x ? x : move_axis(x, 1, 0); };
  const auto in_order = [&](Value x) { return x && backwards ? reverse(swap_time(x), 0) : swap_time(x); };
  const Value x = cast(call.inputs()[0], call.dtype());
  const Value mask = in_order(steps_that_count(call, !given.empty()));

  const std::vector<Cell> cells = cells_of(call);
  Pass pass{in_order(is_first ? move_axis(x, 2, -1) : x)};
  Values states;
  for (const Cell& cell : cells) {
    const Value inputs = cell.inputs_of(pass.sequence);
    Values state(cell.state_count(), cell.blank_state(inputs));
    for (size_t i = 0, position = states.size(); i < state.size(); ++i, ++position) {
      if (is_stateful) state[i] = remembered(call.layer, position, state[i]);
      if (given.empty()) continue;
      if (position >= given.size()) fail("it is given only {} of its states", given.size());
      const Value value = cast(to_tensor(given[position]), x.dtype());
      state[i] = is_first ? move_axis(value, 1, -1) : value;
    }
    pass = run_cell(cell, inputs, mask, state, direction.zeroes_masked_steps,
                    &cell != &cells.back() || config.flag("return_sequences"));
    states.insert(states.end(), pass.state.begin(), pass.state.end());
  }
  if (given.size() > states.size()) fail("it has {} states, but is given {}", states.size(), given.size());
  for (size_t i = 0; i < states.size() && is_stateful; ++i) emit(WriteVar{call.layer.state[i]}, {states[i]});

  Values results{pass.last};
  if (pass.sequence)
    results[0] = swap_time(direction.reverses_result ? reverse(pass.sequence, 0) : pass.sequence);
  if (config.flag("return_state")) results.insert(results.end(), states.begin(), states.end());
  for (size_t i = 0; i < results.size() && is_first; ++i)
    results[i] = move_axis(results[i], -1, i == 0 && pass.sequence ? 2 : 1);
  return results;
}

// The first `output_count` are sequences if `recurrent` returns those. Keras 3.16 loses their mask.
Object with_masks(C call, const Layer& recurrent, const Values& results, size_t output_count) {
  List masked(results.begin(), results.end());
  if (recurrent.config.flag("return_sequences") && !call.writer().at_least(3, 16)) {
    for (size_t i = 0; i < output_count; ++i) masked[i] = {results[i], call.mask()};
  }
  return masked.size() == 1 ? masked[0] : masked;
}

Object recurrent(C call) {
  return with_masks(call, call.layer,
                    run_recurrent(call, given_states(call), {call.config().flag("zero_output_for_mask")}), 1);
}

Object bidirectional(C call) {
  const List given = given_states(call);
  const auto middle = given.begin() + std::ssize(given) / 2;
  const Layer &forward = *call.layer.part("forward_layer"), &backward = *call.layer.part("backward_layer");
  const bool zeroes = forward.config.flag("return_sequences") && !call.writer().is_multi_backend;
  const Values there =
      run_recurrent(call.on(forward, call.arguments, call.keywords), {given.begin(), middle}, {zeroes});
  const Values back =
      run_recurrent(call.on(backward, call.arguments, call.keywords), {middle, given.end()}, {zeroes, true});

  const Object& mode = call.config()["merge_mode"];
  Values results = mode.is_none()          ? Values{there[0], back[0]}
                   : mode.equals("concat") ? Values{concat({there[0], back[0]}, -1)}
                   : mode.equals("sum")    ? Values{there[0] + back[0]}
                   : mode.equals("ave")    ? Values{(there[0] + back[0]) / 2}
                   : mode.equals("mul")    ? Values{there[0] * back[0]}
                                           : Values();
  if (results.empty()) fail("{} is no merge_mode", mode.describe());
  const size_t output_count = results.size();
  for (const Values* half : {&there, &back}) results.insert(results.end(), half->begin() + 1, half->end());
  return with_masks(call, forward, results, output_count);
}

Object lone_cell(C) { unsupported("a cell is supported only inside an RNN layer"); }

std::shared_ptr<Layer> read_part_of_kind(PartReader& reader, const Object& description, Object (*lower)(C)) {
  std::shared_ptr<Layer> part = reader.read(description);
  if (part->refusal.empty() && part->type->lower != lower)
    fail("{} cannot stand there", quote(part->class_name));
  return part;
}

// An LSTM is an RNN whose cell has the same settings.
void prepare_recurrent(Layer& layer, PartReader& reader) {
  const bool is_general = layer.class_name == "RNN";
  const Object own = Dict{{"class_name", layer.class_name + "Cell"}, {"config", layer.config.entries()}};
  layer.parts.push_back(
      {"cell", read_part_of_kind(reader, is_general ? layer.config["cell"] : own, lone_cell)});
  layer.has_state = layer.config.flag("stateful");
  layer.takes_extras = layer.has_state;  // Keras 3 saves the last state.
  if (layer.config.integer("num_constants", 0) != 0) unsupported("is not supported with constants");
}

void prepare_stacked_cells(Layer& layer, PartReader& reader) {
  for (const Object& description : layer.config["cells"].items()) {
    layer.parts.push_back({"", read_part_of_kind(reader, description, lone_cell)});
    if (layer.parts.back().layer->class_name == layer.class_name)
      unsupported("is not supported inside another");
  }
  if (layer.parts.empty()) fail("it has no cells");
}

void prepare_bidirectional(Layer& layer, PartReader& reader) {
  const Object& forward = layer.config["layer"];
  Dict reversed = forward.entries(), settings = forward["config"].entries();
  settings["go_backwards"] = !Settings(settings).flag("go_backwards");
  reversed["config"] = settings;
  layer.parts.push_back({"forward_layer", read_part_of_kind(reader, forward, recurrent)});
  layer.parts.push_back(
      {"backward_layer",
       read_part_of_kind(reader, layer.config["backward_layer"].otherwise(reversed), recurrent)});
}

constexpr LayerType kRecurrentLayers[] = {
    {"RNN SimpleRNN GRU LSTM ConvLSTM1D ConvLSTM2D ConvLSTM3D", recurrent, Masks::Own, prepare_recurrent},
    {"Bidirectional", bidirectional, Masks::Own, prepare_bidirectional},
    {"SimpleRNNCell GRUCell LSTMCell ConvLSTM1DCell ConvLSTM2DCell ConvLSTM3DCell", lone_cell, Masks::Own,
     Cell::prepare},
    {"StackedRNNCells", lone_cell, Masks::Own, prepare_stacked_cells},
};

}  // namespace

std::span<const LayerType> recurrent_layers() { return kRecurrentLayers; }

}  // namespace thaw::keras
