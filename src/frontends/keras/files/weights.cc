#include "frontends/keras/files/weights.h"

#include <set>

#include "base/stop.h"
#include "base/text.h"
#include "frontends/keras/layers/call.h"

namespace thaw::keras {
namespace {

using Entry = Hdf5File::Entry;

constexpr size_t kMaxPathLength = 4096;

template <class... Args>
[[noreturn]] void fail_to_match(fmt::format_string<Args...> cause, Args&&... args) {
  fail("{}\nuse the weights that were saved from this model",
       fmt::format(cause, std::forward<Args>(args)...));
}

// The layer and all that is inside it, each once, in the order in which Keras lists them.
template <class SomeLayer>
std::vector<SomeLayer*> layers_in(SomeLayer& layer) {
  std::vector<SomeLayer*> found, pending{&layer};
  poll_stop();
  std::set<const Layer*> seen;
  while (!pending.empty()) {
    SomeLayer* next = pending.back();
    pending.pop_back();
    if (!seen.insert(next).second) continue;
    found.push_back(next);
    for (auto part = next->parts.rbegin(); part != next->parts.rend(); ++part)
      pending.push_back(part->layer.get());
  }
  return found;
}

void assign(Weight& weight, Tensor value) {
  if (!is_float(value.dtype()) && weight.name != "count")
    unsupported("has weights of type {}, which is not supported\nsave the model before quantize()",
                name_of(value.dtype()));
  weight.value = std::move(value);
}

void assign(Weight& weight, Hdf5File& file, const Entry& dataset) {
  assign(weight, file.read(dataset));
  weight.places.push_back(file.place_of(dataset));
}

// "conv/kernel:0" is a "kernel".
std::string_view role_of(std::string_view name) {
  name.remove_prefix(name.rfind('/') + 1);
  return name.substr(0, name.find(':'));
}

// In order

// A long list is cut into several attributes.
std::vector<std::string> listed_names(Hdf5File& file, const Entry& group, const std::string& attribute) {
  std::vector<std::string> names = file.texts(group, attribute);
  for (int i = 0; group.attributes.contains(attribute + std::to_string(i)); ++i) {
    for (std::string& name : file.texts(group, attribute + std::to_string(i)))
      names.push_back(std::move(name));
  }
  return names;
}

const Entry& member_of(const Entry& group, const std::string& name) {
  const Entry* member = group.find(name);
  if (!member) fail("it lists {}, but does not hold it", quote(name));
  return *member;
}

// Those that training changes come first.
std::vector<Weight*> weights_in_order(Layer& layer, const Writer& writer) {
  std::vector<Weight*> trained, others;
  const bool is_all_frozen = writer.at_least(3) && !layer.config.flag("trainable", true);
  std::set<const Layer*> in_frozen_wrappers;
  for (Layer* owner : layers_in(layer)) {
    const bool is_trained =
        owner->config.flag("trainable", true) && !is_all_frozen && !in_frozen_wrappers.contains(owner);
    if (!is_trained && (!owner->network || in_frozen_wrappers.contains(owner))) {
      for (const Layer::Part& part : owner->parts) in_frozen_wrappers.insert(part.layer.get());
    }
    for (Weight& weight : owner->weights)
      (is_trained && weight.is_learned ? trained : others).push_back(&weight);
  }
  trained.insert(trained.end(), others.begin(), others.end());
  return trained;
}

// Keras 2 does not record all that is frozen in a nested model, so the order can mislead. The names settle
// it, if each is that of one of the model's own weights.
std::vector<Weight*> in_order_of_names(Layer& layer, const std::vector<Weight*>& weights,
                                       const std::vector<std::string>& names) {
  std::map<const Weight*, std::string> scopes;
  for (const Layer* model : layers_in(layer)) {
    for (const Layer::Part& member : model->parts) {
      const bool is_direction = model->class_name == "Bidirectional";
      if (!is_direction && (!model->network || member.layer->network)) continue;
      const std::string scope = is_direction
                                    ? fmt::format("/{}/{}_", model->name, split(member.attribute, '_')[0])
                                    : fmt::format("/{}/", member.layer->name);
      for_each_weight(*member.layer, [&](const Layer&, const Weight& weight) { scopes[&weight] = scope; });
    }
  }
  std::vector<Weight*> ordered(names.size());
  for (Weight* weight : weights) {
    poll_stop();
    const auto scope = scopes.find(weight);
    if (scope == scopes.end()) return weights;
    const auto is_its_place = [&](size_t i) {
      return !ordered[i] && role_of(names[i]) == role_of(weight->name) &&
             ("/" + names[i]).find(scope->second) != std::string::npos;
    };
    size_t place = 0;
    while (place < names.size() && !is_its_place(place)) ++place;
    if (place == names.size()) return weights;
    ordered[place] = weight;
  }
  return ordered;
}

// If other layers were frozen when the weights were saved, the order is another, and the shapes may not tell.
void expect_same_role(const Layer& layer, const Weight& weight, const std::string& stored) {
  const auto is_statistic = [](std::string_view name) { return role_of(name).starts_with("moving_"); };
  if (is_statistic(stored) && !is_statistic(weight.name))
    fail_to_match("in layer {}, {} stands in the place of a {}", quote(layer.name), quote(stored),
                  weight.name);
}

// By path

struct Group {
  std::map<std::string, const Entry*> arrays;
  Dict assets;
};

// Attributes have gained and lost underscores, and Windows joined them by backslashes.
std::string normalized_path(std::string_view path) {
  std::vector<std::string> names = split(replace_all(path, "\\", "/"), '/');
  for (std::string& name : names) {
    name.erase(0, name.find_first_not_of('_'));
    if (name == "layer_checkpoint_dependencies" || name == "pipeline_layers") name = "layers";
  }
  return join(names, "/");
}

std::string joined_path(const std::string& path, std::string_view name) {
  if (path.size() + name.size() > kMaxPathLength)
    fail("a path in it is longer than {} bytes", kMaxPathLength);
  return path.empty() ? std::string(name) : name.empty() ? path : fmt::format("{}/{}", path, name);
}

class PathReader {
 public:
  PathReader(Hdf5File& file, const Dict& assets, const Writer& writer) : file_(file), writer_(writer) {
    list(file.root(), "");
    for (const auto& [path, text] : assets) {
      const std::string whole = normalized_path(path);
      const size_t slash = whole.rfind('/');
      groups_[whole.substr(0, slash)].assets[whole.substr(slash + 1)] = text;
    }
  }

  void read(Layer& layer, const std::string& path) {
    if (!seen_.insert(&layer).second) return;
    if (layer.refusal.empty()) read_own(layer, path);
    // The items of a list go by their classes, and not by their names.
    std::map<std::string, int> counts;
    for (const auto& [attribute, part] : layer.parts) {
      if (!attribute.empty()) {
        read(*part, joined_path(path, attribute));
      } else if (writer_.at_least(3) || !seen_.contains(part.get())) {
        const std::string name = snake_case(part->class_name);
        const int count = counts[name]++;
        const char* list = layer.class_name == "StackedRNNCells" ? "cells" : "layers";
        read(*part, joined_path(path, count == 0 ? fmt::format("{}/{}", list, name)
                                                 : fmt::format("{}/{}_{}", list, name, count)));
      }
    }
  }

 private:
  void list(const Entry& group, const std::string& path) {
    for (const auto& [name, member] : group.members) {
      const std::string inner = joined_path(path, normalized_path(name));
      if (!member.dataset) list(member, inner);
      if (member.dataset && path.ends_with("/vars"))
        groups_[path.substr(0, path.size() - 5)].arrays[name] = &member;
    }
  }

  void read_own(Layer& layer, const std::string& path) {
    std::map<std::string, std::vector<Weight*>> by_owner{{path, {}}};
    for (Weight& weight : layer.weights) {
      const size_t slash = weight.name.rfind('/');
      by_owner[joined_path(path, slash == std::string::npos ? "" : weight.name.substr(0, slash))].push_back(
          &weight);
    }
    for (const auto& [owner, weights] : by_owner) {
      const Group& group = groups_[owner];
      if (group.arrays.size() != weights.size() && !layer.takes_extras)
        fail_to_match("layer {} has {} weights, but {} holds {}", quote(layer.name), weights.size(),
                      quote(owner), group.arrays.size());
      for (size_t i = 0; i < weights.size(); ++i) {
        const auto array = group.arrays.find(std::to_string(i));
        if (array == group.arrays.end())
          fail_to_match("{} lacks the {} of layer {}", quote(owner), weights[i]->name, quote(layer.name));
        assign(*weights[i], file_, *array->second);
      }
    }
    const Group& own = groups_[path];
    layer.extras = own.assets;
    if (const auto found = own.arrays.find("idf_weights"); found != own.arrays.end())
      layer.extras[found->first] = file_.read(*found->second);
  }

  Hdf5File& file_;
  const Writer& writer_;
  std::map<std::string, Group> groups_;
  std::set<const Layer*> seen_;
};

// By name

class NameMatcher {
 public:
  explicit NameMatcher(const std::vector<std::pair<std::string, Tensor>>& weights)
      : weights_(weights), is_taken_(weights.size()) {
    constexpr size_t kMaxScopes = 16;
    for (size_t i = weights.size(); i-- > 0;) {
      const std::vector<std::string> scopes = split(weights[i].first, '/');
      if (scopes.size() > kMaxScopes || weights[i].first.size() > kMaxPathLength) continue;
      // A layer's name may have slashes too.
      for (auto first = scopes.begin(); first < scopes.end(); ++first) {
        for (auto end = first + 1; end < scopes.end(); ++end)
          candidates_[{join({first, end}, "/"), std::string(role_of(scopes.back()))}].push_back(i);
      }
    }
  }

  // `scopes` are the names of the layers around it.
  void read(Layer& layer, std::vector<std::string> scopes) {
    if (!seen_.insert(&layer).second) return;
    if (!layer.network) scopes.insert(scopes.begin(), layer.name);
    for (Weight& weight : layer.weights) {
      if (layer.refusal.empty()) assign(weight, take(scopes, weight));
    }
    for (const Layer::Part& part : layer.parts) read(*part.layer, scopes);
  }

 private:
  // Where a layer has several of one role, as Bidirectional does, they are in order.
  Tensor take(const std::vector<std::string>& scopes, const Weight& weight) {
    for (const std::string& scope : scopes) {
      for (auto& found = candidates_[{scope, std::string(role_of(weight.name))}]; !found.empty();
           found.pop_back()) {
        if (is_taken_[found.back()]) continue;
        is_taken_[found.back()] = true;
        return weights_[found.back()].second;
      }
    }
    fail_to_match("it lacks the {} of layer {}", weight.name, quote(scopes.back()));
  }

  const std::vector<std::pair<std::string, Tensor>>& weights_;
  std::vector<bool> is_taken_;
  std::map<std::pair<std::string, std::string>, std::vector<size_t>>
      candidates_;  // By scope and role, last first.
  std::set<const Layer*> seen_;
};

}  // namespace

bool has_weights_in_order(const Entry& group) {
  return group.attributes.contains("layer_names") || group.attributes.contains("layer_names0");
}

bool has_tensorflow_names(Hdf5File& file, const Entry& group) {
  for (const std::string& layer : listed_names(file, group, "layer_names")) {
    const std::vector<std::string> names = listed_names(file, member_of(group, layer), "weight_names");
    if (!names.empty()) return names[0].find(':') != std::string::npos;
  }
  return true;
}

void read_weights_in_order(Layer& model, Hdf5File& file, const Entry& group, const Writer& writer) {
  std::vector<std::pair<std::string, std::vector<std::string>>> stored;
  std::map<std::string, size_t> places;
  for (const std::string& name : listed_names(file, group, "layer_names")) {
    std::vector<std::string> names = listed_names(file, member_of(group, name), "weight_names");
    if (names.empty()) continue;
    places[name] = stored.size();
    stored.emplace_back(name, std::move(names));
  }

  // Keras goes by order, which cannot be followed past a layer whose weights are not known.
  const bool goes_by_name = !model.refusal.empty();
  size_t next = 0;
  std::set<const Layer*> seen;
  for (const auto& [attribute, layer] : model.parts) {
    if (!layer->refusal.empty() || !seen.insert(layer.get()).second) continue;
    std::vector<Weight*> weights = weights_in_order(*layer, writer);
    if (weights.empty()) continue;
    if (goes_by_name) next = places.contains(layer->name) ? places[layer->name] : stored.size();
    if (next == stored.size()) fail_to_match("it has no weights for layer {}", quote(layer->name));
    const auto& [group_name, names] = stored[next++];
    if (names.size() != weights.size())
      fail_to_match("layer {} has {} weights, but {} holds {}", quote(layer->name), weights.size(),
                    quote(group_name), names.size());
    if (!writer.at_least(3)) weights = in_order_of_names(*layer, weights, names);
    for (size_t i = 0; i < names.size(); ++i) {
      expect_same_role(*layer, *weights[i], names[i]);
      assign(*weights[i], file, member_of(member_of(group, group_name), names[i]));
    }
  }
  if (!goes_by_name && next < stored.size())
    fail_to_match("the model has no layer for the weights of {}", quote(stored[next].first));
}

void read_weights_by_path(Layer& model, Hdf5File& file, const Dict& assets, const Writer& writer) {
  PathReader(file, assets, writer).read(model, "");
}

void assign_weights_by_name(Layer& model, const std::vector<std::pair<std::string, Tensor>>& weights) {
  NameMatcher(weights).read(model, {});
}

void for_each_weight(const Layer& layer, FunctionRef<void(const Layer&, const Weight&)> visit) {
  for (const Layer* owner : layers_in(layer)) {
    for (const Weight& weight : owner->weights) visit(*owner, weight);
  }
}

}  // namespace thaw::keras
