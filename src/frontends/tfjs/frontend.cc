#include "frontends/tfjs/frontend.h"

#include <filesystem>

#include "base/error.h"
#include "frontends/keras/files/description.h"
#include "frontends/keras/files/model_files.h"
#include "frontends/keras/files/weights.h"
#include "frontends/keras/frontend.h"
#include "frontends/keras/python/json.h"
#include "frontends/tensorflow/frontend.h"
#include "frontends/tfjs/graph.h"

namespace thaw::tfjs {
namespace {

using keras::Object;

// A model that was built in JavaScript names that library, whose layers are those of Keras 2.
keras::Writer writer_of(const Object& topology) {
  const Object& version = topology["keras_version"];
  const bool is_of_python = version.is<std::string>() && !version.text().starts_with("tfjs");
  keras::Writer writer = is_of_python ? keras::Writer::of_version(version.text()) : keras::Writer{2, 2};
  writer.is_theano = topology["backend"].equals("theano");
  return writer;
}

class LayersModel final : public frontend::DeclaredModel {
 public:
  LayersModel(const std::string& path, const LoadOptions& options, const Object& json)
      : DeclaredModel(path, options, "") {
    const Object& topology = json["modelTopology"];
    keras::StoredModel stored{.writer = writer_of(topology)};
    stored.model = keras::read_description(topology["model_config"].otherwise(topology), stored.writer);
    keras::assign_weights_by_name(
        *stored.model,
        read_weights(json["weightsManifest"], [&](const std::string& name) { return add_part(name); }));
    format_ = "TensorFlow.js (layers)";
    declare(keras::declaration_of(std::move(stored)));
  }
};

std::unique_ptr<frontend::Frontend> open_graph(const std::string& path, const LoadOptions& options,
                                               const Object& json) {
  tf::ModelFile file{.format = "TensorFlow.js (graph)",
                     .path = path,
                     .folder = std::filesystem::absolute(path).parent_path()};
  const auto own_files = std::make_shared<frontend::OwnFiles>(file.folder, options.allowed_paths);
  own_files->add(path);
  const auto admit = [&](const std::string& name) {
    return file.shards.emplace_back(own_files->add_part(name));
  };
  read_graph(json, read_weights(json["weightsManifest"], admit), file);
  file.own_files = own_files;
  file.is_tensorflows_own = false;
  file.custom_ops = tf::load_op_libraries(options.op_libraries);
  return tf::open_model(std::move(file), options);
}

std::string json_at(const std::string& path) {
  return io::stamp_of(path) || path.empty() ? path : path + "/model.json";
}

}  // namespace

bool is_model(const std::string& path) {
  if (!io::stamp_of(json_at(path))) return false;
  const io::Bytes file = io::Bytes::of_file(json_at(path));
  const std::string_view text = io::without_byte_order_mark(file.view());
  const size_t start = text.find_first_not_of(" \t\r\n");
  return start != std::string_view::npos && text[start] == '{' &&
         (text.find("\"modelTopology\"") != std::string_view::npos ||
          text.find("\"weightsManifest\"") != std::string_view::npos);
}

std::unique_ptr<frontend::Frontend> open_model(const std::string& given, const LoadOptions& options) {
  const std::string path = json_at(given);
  if (path != given) io::path_inside(io::resolved(given), "model.json", options.allowed_paths);
  const io::Bytes file = io::Bytes::of_file(path);
  if (!options.checkpoint.empty()) fail("{} names its own weights\nleave out --checkpoint", quote(path));

  std::unique_ptr<frontend::Frontend> model;
  keras::naming_file(path, [&] {
    const Object json = keras::parse_json(file.view());
    for (const char* part : {"modelTopology", "weightsManifest"}) {
      if (json[part].is_none()) fail("there is no {}\nname the model.json that TensorFlow.js loads", part);
    }
    const bool is_graph = !json["modelTopology"]["node"].is_none();
    model = is_graph ? open_graph(path, options, json) : std::make_unique<LayersModel>(path, options, json);
  });
  file.expect_unchanged();
  return model;
}

}  // namespace thaw::tfjs
