#include "frontends/keras/files/network.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/limits.h"

namespace thaw::keras {
namespace {

bool is_input(const Layer& layer) { return layer.class_name == "InputLayer"; }

std::optional<Shape> input_shape(const Object& sizes) {
  if (!sizes.is<List>() || sizes.items().size() > kMaxRank) return {};
  Shape shape;
  for (const Object& size : sizes.items()) {
    if (size.is<List>()) return {};
    shape.push_back(std::max(size.otherwise(kUnknown).integer(), kUnknown));
  }
  return shape;
}

// What an InputLayer declares, or the first layer of a Sequential that has none.
TensorSpec input_of(const Layer& layer, const std::string& name) {
  if (layer.network && layer.network->inputs.size() == 1)
    return {name, name, layer.network->inputs[0].dtype, layer.network->inputs[0].shape};
  const Settings& config = layer.config;
  const std::optional<Shape> shape =
      input_shape(config["batch_shape"].otherwise(config["batch_input_shape"]));
  const std::string dtype = config.text("input_dtype", config.policy());
  if (!shape && !is_input(layer)) return {name, name};
  return {name, name, dtype.empty() || dtype.starts_with("mixed") ? DType::F32 : dtype_named(dtype), shape};
}

// As Keras names them: a layer's second output is "name_1".
void add_output(Network& network, const std::string& layer, const std::string& tensor) {
  std::string name = layer;
  for (int i = 1; std::ranges::count(network.outputs, name, &TensorSpec::name) > 0; ++i)
    name = fmt::format("{}_{}", layer, i);
  network.outputs.push_back({name, tensor});
}

std::string step_name(const std::string& layer, int64_t call) {
  return call == 0 ? layer : fmt::format("{}@{}", layer, call);
}

// A tensor, as the file names it.
struct Source {
  std::string layer;
  int64_t call;
  int64_t output;
};

class FunctionalReader {
 public:
  FunctionalReader(const Layer& model, const List& descriptions, const Writer& writer)
      : model_(model), writer_(writer) {
    for (size_t i = 0; i < descriptions.size(); ++i) {
      const std::shared_ptr<Layer>& layer = model.parts[i].layer;
      const std::string name = descriptions[i]["name"].otherwise(layer->name).text();
      Member member{layer, descriptions[i]["inbound_nodes"].otherwise(List()).items()};
      if (is_input(*layer)) member.calls.clear();
      order_.push_back(name);
      if (!members_.emplace(name, std::move(member)).second) fail("two layers are named {}", quote(name));
    }
  }

  Network read() && {
    // Keras 2 counts the calls of most nested models from 1. Only those in use are listed, so the lowest
    // shows it.
    if (!writer_.at_least(3)) {
      const auto note = [&](const Source& source) {
        Member& member = member_named(source.layer);
        if (member.layer->network) member.first_call = std::min(member.first_call.value_or(1), source.call);
        return Object();
      };
      for (const auto& entry : members_) with_sources(entry.second.calls, note);
      with_sources(model_.config["output_layers"], note);
    }
    read_inputs();
    for (const auto& [name, member] : members_) {
      for (size_t call = 0; call < member.calls.size(); ++call)
        read_call(name, member, static_cast<int64_t>(call));
    }
    with_sources(model_.config["output_layers"], [&](Source source) {
      // Here alone, Keras 3 does so too.
      const Layer& layer = *member_named(source.layer).layer;
      if (writer_.at_least(3) && layer.network && layer.class_name != "Sequential" && source.call > 0)
        --source.call;
      if (constexpr size_t kMaxOutputs = 4096; network_.outputs.size() == kMaxOutputs)
        unsupported("has more than {} outputs", kMaxOutputs);
      add_output(network_, source.layer, refer_to(source));
      return Object();
    });
    if (network_.outputs.empty()) fail("the model has no outputs");
    order_steps();
    return std::move(network_);
  }

 private:
  struct Member {
    std::shared_ptr<const Layer> layer;
    List calls;
    std::optional<int64_t> first_call;
  };

  Member& member_named(const std::string& name) {
    const auto found = members_.find(name);
    if (found == members_.end()) fail("there is no layer {}", quote(name));
    return found->second;
  }

  // [layer, call, output], and in a call of Keras 2 its keywords.
  static bool is_triple(const Object& part) {
    const List* items = part.get_if<List>();
    return items && (items->size() == 3 || items->size() == 4) && (*items)[0].is<std::string>() &&
           (*items)[1].is<int64_t>();
  }

  // Replaces each tensor in `nest`.
  Object with_sources(const Object& nest, FunctionRef<Object(const Source&)> replace,
                      Dict* keywords = nullptr) {
    return nest.replacing([&](const Object& part) -> std::optional<Object> {
      const Object& triple =
          part["class_name"].equals("__keras_tensor__") ? part["config"]["keras_history"] : part;
      if (!is_triple(triple)) return {};
      const List& items = triple.items();
      if (items.size() == 4 && items[3].is<Dict>()) {
        const Object named = with_sources(items[3], replace);
        if (keywords) *keywords = named.entries();
      }
      if (items[0].equals("_CONSTANT_VALUE")) return items[2];
      return replace({items[0].text(), items[1].integer(), items[2].integer()});
    });
  }

  std::string refer_to(const Source& source) {
    const Member& member = member_named(source.layer);
    if (is_input(*member.layer)) {
      if (!input_names_.contains(source.layer))
        fail("{} is not among the model's inputs", quote(source.layer));
      return source.layer;
    }
    const int64_t call = source.call < 0 ? -1 : source.call - member.first_call.value_or(0);
    if (call < 0 || call >= std::ssize(member.calls) || source.output < 0)
      fail("{} has no call {} with an output {}", quote(source.layer), source.call, source.output);
    const std::string step = step_name(source.layer, call);
    const std::string tensor = source.output == 0 ? step : fmt::format("{}:{}", step, source.output);
    if (producers_.try_emplace(tensor, step).first->second != step || input_names_.contains(tensor))
      fail("two tensors are named {}", quote(tensor));
    return steps_[step].outputs[source.output] = tensor;
  }

  void read_inputs() {
    network_.takes_dictionary = model_.config["input_layers"].is<Dict>();
    with_sources(model_.config["input_layers"], [&](const Source& source) {
      const Layer& layer = *member_named(source.layer).layer;
      if (!is_input(layer) || !input_names_.insert(source.layer).second)
        fail("{} cannot be an input", quote(source.layer));
      network_.inputs.push_back(input_of(layer, source.layer));
      return Object();
    });
  }

  void read_call(const std::string& name, const Member& member, int64_t call) {
    const std::string own_name = refer_to({name, call + member.first_call.value_or(0), 0});
    Step& step = steps_[own_name];
    if (step.layer) fail("two tensors are named {}", quote(own_name));
    step.name = own_name;
    step.layer = member.layer;
    const auto refer = [&](const Source& source) {
      return Object(Reference{step.inputs.emplace_back(refer_to(source))});
    };
    const Object& spelled = member.calls[call];
    if (spelled["args"].is<List>() && spelled["kwargs"].is<Dict>()) {
      for (const Object& argument : spelled["args"].items())
        step.arguments.push_back(with_sources(argument, refer));
      step.keywords = with_sources(spelled["kwargs"], refer).entries();
      return;
    }
    // Keras 2 puts a lone tensor in a list, except for TensorFlow's functions.
    const Object first = with_sources(spelled, refer, &step.keywords);
    const bool is_wrapped = !is_triple(spelled) && first.is<List>() && first.items().size() == 1 &&
                            !member.layer->class_name.ends_with("OpLambda");
    step.arguments.push_back(is_wrapped ? first.items()[0] : first);
  }

  // As near to the order of the file, which is that of a run, as can be. Models are too deep for recursion.
  void order_steps() {
    std::map<std::string, bool> is_finished;
    std::vector<std::pair<Step*, size_t>> path;
    const auto enter = [&](const std::string& tensor) {
      const auto producer = producers_.find(tensor);
      if (producer == producers_.end()) return;
      const auto [state, is_new] = is_finished.try_emplace(producer->second, false);
      if (is_new) path.emplace_back(&steps_.at(producer->second), 0);
      if (!is_new && !state->second) fail("{} depends on itself", quote(producer->second));
    };
    for (const TensorSpec& output : network_.outputs) order_.push_back(output.tensor);
    for (const std::string& tensor : order_) {
      for (enter(tensor); !path.empty();) {
        auto& [step, next] = path.back();
        if (next < step->inputs.size()) {
          enter(step->inputs[next++]);
          continue;
        }
        is_finished[step->name] = true;
        network_.steps.push_back(std::move(*step));
        path.pop_back();
      }
    }
  }

  const Layer& model_;
  const Writer& writer_;
  std::map<std::string, Member> members_;
  std::vector<std::string> order_;
  std::set<std::string> input_names_;
  std::map<std::string, Step> steps_;
  std::map<std::string, std::string> producers_;  // Steps, by their tensors.
  Network network_;
};

}  // namespace

Network read_functional(const Layer& model, const List& descriptions, const Writer& writer) {
  return FunctionalReader(model, descriptions, writer).read();
}

Network read_sequential(const Layer& model, const Object& description) {
  if (model.parts.empty()) fail("the model has no layers");
  const Layer& first = *model.parts[0].layer;
  TensorSpec input = input_of(first, is_input(first) ? first.name : first.name + "_input");
  if (!input.shape)
    input.shape =
        input_shape(model.config["build_input_shape"].otherwise(description["build_config"]["input_shape"]));

  Network network{.inputs = {input}};
  std::set<std::string> taken{input.tensor};
  std::string last = input.tensor;
  for (const Layer::Part& part : model.parts) {
    if (is_input(*part.layer)) continue;
    const std::string name =
        step_name(part.layer->name, taken.contains(part.layer->name) ? std::ssize(taken) : 0);
    if (!taken.insert(name).second) fail("two layers are named {}", quote(name));
    network.steps.push_back({name, part.layer, List(1, Reference{last}), {}, {last}, {{0, name}}});
    last = name;
  }
  add_output(network, model.parts.back().layer->name, last);
  return network;
}

}  // namespace thaw::keras
