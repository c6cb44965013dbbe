#include "frontends/keras/files/description.h"

#include "base/text.h"
#include "frontends/keras/files/network.h"
#include "frontends/keras/files/upgrade.h"
#include "frontends/keras/layers/call.h"

namespace thaw::keras {
namespace {

constexpr int kMaxLayers = 100'000;
constexpr size_t kMaxNameLength = 1024;

bool is_of_keras(const std::string& module) {
  const std::string_view package = std::string_view(module).substr(0, module.find('.'));
  return package == "keras" || package == "tf_keras" || package == "tensorflow";
}

class DescriptionReader final : public PartReader {
 public:
  explicit DescriptionReader(const Writer& writer) : writer_(writer) {}

  std::shared_ptr<Layer> read_shared(const Object& description) override {
    if (!description["shared_object_id"].is_number()) return read(description);
    const int64_t id = description["shared_object_id"].integer();
    if (const auto known = shared_.find(id); known != shared_.end()) return known->second;
    std::shared_ptr<Layer> layer = read(description);
    return shared_[id] = std::move(layer);
  }

  std::shared_ptr<Layer> read(const Object& description) override {
    if (++count_ > kMaxLayers) fail("it has more than {} layers", kMaxLayers);
    if (!description["class_name"].is<std::string>()) fail("a layer has no class_name");
    std::string class_name = description["class_name"].text();
    // An early Sequential has only the list.
    const Object& given = description["config"];
    Dict config = given.is<List>() ? Dict{{"layers", given}} : given.otherwise(Dict()).entries();
    if (writer_.is_multi_backend || class_name.starts_with("CuDNN")) upgrade_description(class_name, config);
    const Settings settings(std::move(config));
    const std::string name = settings.text("name", description["name"].otherwise(snake_case(class_name)));
    if (std::max(name.size(), class_name.size()) > kMaxNameLength)
      fail("a name is longer than {} bytes", kMaxNameLength);

    const auto layer = std::make_shared<Layer>(Layer{name, class_name, settings});
    try {
      prepare(*layer, description);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::Unsupported) throw error.at_node(name, class_name, "");
      layer->refusal = error.what();
    }
    return layer;
  }

 private:
  void prepare(Layer& layer, const Object& description) {
    // Only the newer formats say where a class is from.
    const Object& module = description["module"];
    if (description.entries().contains("module") && !(module.is<std::string>() && is_of_keras(module.text())))
      refuse_as_custom();

    const bool is_network =
        layer.class_name == "Sequential" || layer.class_name == "Model" || layer.class_name == "Functional";
    layer.type = find_layer_type(is_network                         ? kNetworkType
                                 : is_operation(layer, description) ? kOperationType
                                                                    : layer.class_name);
    if (!layer.type || layer.class_name.starts_with('<')) refuse_as_custom();
    if (const std::string policy = layer.config.policy();
        policy.find("_from_") != std::string::npos ||
        layer.config["dtype"]["config"]["mode"].is<std::string>())
      unsupported("is quantised, which is not supported\nsave the model before quantize()");

    if (is_network) read_network(layer, description);
    if (layer.type->prepare) layer.type->prepare(layer, *this);
    for (const char* setting : {"activation", "recurrent_activation"}) read_activation(layer, setting);
    for (const Layer::Part& part : layer.parts) {
      layer.has_state |= part.layer->has_state;
      if (!part.layer->refusal.empty() && layer.refusal.empty())
        layer.refusal = fmt::format("holds the {} {}, which {}", printable(part.layer->class_name),
                                    quote(part.layer->name), part.layer->refusal);
    }
  }

  // Keras 3 has both a layer and an operation called Add, and an HDF5 file omits their modules. But
  // operations cannot be frozen.
  bool is_operation(const Layer& layer, const Object& description) const {
    if (!writer_.at_least(3) || layer.config.has("trainable") || !description["inbound_nodes"].is<List>())
      return false;
    return !find_layer_type(layer.class_name) || is_known_function("ops." + snake_case(layer.class_name));
  }

  void read_network(Layer& layer, const Object& description) {
    if (!layer.config["layers"].is<List>()) refuse_as_custom();
    const List& descriptions = layer.config["layers"].items();
    for (const Object& each : descriptions) layer.parts.push_back({"", read_shared(each)});
    layer.network = layer.class_name == "Sequential" ? read_sequential(layer, description)
                                                     : read_functional(layer, descriptions, writer_);
  }

  // It is a function's name, or a whole layer.
  void read_activation(Layer& layer, const std::string& setting) {
    const Object& given = layer.config[setting];
    if (given.is_none() || layer.part("cell")) return;
    if (given.is<Dict>() && !given["class_name"].equals("function"))
      return layer.parts.push_back({setting, read(given)});
    const std::string name = given["config"].otherwise(given).text();
    const bool is_users = given["module"].is<std::string>() && !is_of_keras(given["module"].text()) &&
                          given["module"].text() != "builtins";
    if (is_users || !is_known_function("activations." + name))
      unsupported("has the activation {}, which is not one of Keras's own", quote(name));
  }

  const Writer& writer_;
  std::map<int64_t, std::shared_ptr<Layer>> shared_;
  int count_ = 0;
};

}  // namespace

std::shared_ptr<Layer> read_description(const Object& description, const Writer& writer) {
  std::shared_ptr<Layer> model = DescriptionReader(writer).read(description);
  if (model->network) return model;
  if (model->refusal.empty()) fail("it describes a {}, which is no model", quote(model->class_name));
  unsupported("is a {}, which {}", quote(model->class_name), model->refusal);
}

Writer evident_writer(const Object& description) {
  std::string_view version = "2.4";
  description.replacing([&](const Object& part) -> std::optional<Object> {
    if (!part["batch_shape"].is_none() || part["class_name"].equals("DTypePolicy")) version = "3.3";
    if (!part["input_dtype"].is_none() || !part["init"].is_none()) version = "1.0";
    return {};
  });
  Writer writer = Writer::of_version(version);
  writer.is_guessed = true;
  return writer;
}

}  // namespace thaw::keras
