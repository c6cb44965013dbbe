#include "frontends/keras/files/model_files.h"

#include "base/error.h"
#include "frontends/keras/files/description.h"
#include "frontends/keras/files/weights.h"
#include "frontends/keras/python/json.h"
#include "io/foreign_files.h"
#include "io/zip.h"

namespace thaw::keras {
namespace {

constexpr std::string_view kZipSignature = "PK\3\4";

// Weights hardly compress, so only a bomb unpacks to more.
constexpr uint64_t kMaxUnpackedRatio = 100;
constexpr uint64_t kUnpackedAllowance = uint64_t{16} << 20;

// What a file holds. It may lack any of it.
struct Contents {
  std::string path;
  std::string kind;
  io::Bytes file;
  Object description;
  std::string version;
  std::string backend;
  std::optional<Hdf5File> weights;
  Dict assets;

  const Hdf5File::Entry& weights_group() const {
    const Hdf5File::Entry* inner = weights->root().find("model_weights");
    return inner ? *inner : weights->root();
  }
};

void read_hdf5(Contents& contents) {
  Hdf5File& file = contents.weights.emplace(contents.file, contents.file.view());
  const auto text = [&](const char* attribute) {
    std::vector<std::string> texts = file.texts(file.root(), attribute);
    if (texts.empty()) texts = file.texts(contents.weights_group(), attribute);
    return texts.empty() ? std::string() : std::move(texts[0]);
  };
  contents.kind = "HDF5";
  contents.version = text("keras_version");
  contents.backend = text("backend");
  if (const std::string json = text("model_config"); !json.empty()) contents.description = parse_json(json);
}

void read_small_entry(Contents& contents, const std::string& name, std::string_view bytes) {
  naming_file(contents.path, [&] {
    if (name == kArchivedConfig) {
      contents.description = parse_json(bytes);
    } else if (name == kArchivedMetadata) {
      contents.version = parse_json(bytes)["keras_version"].otherwise("").text();
    } else {
      contents.assets[name.substr(kArchivedAssets.size())] = std::string(bytes);
    }
  });
}

void read_archive(Contents& contents) {
  contents.kind = "archive";
  uint64_t allowance = kUnpackedAllowance + kMaxUnpackedRatio * contents.file.view().size();
  for (io::ZipReader archive(contents.path, contents.file); archive.next();) {
    if (archive.unpacked_size() > allowance)
      fail("{} unpacks to more than {} times its size\nsave it again with Keras", quote(contents.path),
           kMaxUnpackedRatio);
    allowance -= archive.unpacked_size();
    const std::string& name = archive.name();
    if (name == kArchivedWeights) {
      const std::optional<std::string_view> part = archive.in_place();
      const io::Bytes holder = part ? contents.file : archive.unpack();
      naming_file(contents.path, [&] { contents.weights.emplace(holder, part.value_or(holder.view())); });
    } else if (name == kArchivedConfig || name == kArchivedMetadata || name.starts_with(kArchivedAssets)) {
      read_small_entry(contents, name, archive.unpack().view());
    }
  }
}

Contents read_unpacked(const UnpackedArchive& archive, const std::vector<std::string>& allowed) {
  Contents contents{.path = archive.folder, .kind = "folder"};
  for (const std::string& name : archive.entries) {
    const std::string path = archive.path_of(name, allowed);
    const io::Bytes file = io::Bytes::of_file(path);
    if (!name.starts_with(kArchivedAssets)) io::reject_stand_in(path, file.view());
    if (name == kArchivedWeights) {
      contents.file = file;
      naming_file(path, [&] { contents.weights.emplace(file, file.view()); });
    } else {
      read_small_entry(contents, name, file.view());
    }
  }
  return contents;
}

void read_json(Contents& contents) {
  contents.kind = "JSON";
  contents.description = parse_json(contents.file.view());
  // Some programs save the text of to_json() as a JSON string.
  if (contents.description.is<std::string>()) contents.description = parse_json(contents.description.text());
  contents.version = contents.description["keras_version"].otherwise("").text();
  contents.backend = contents.description["backend"].otherwise("").text();
}

Contents read_contents(const std::string& path) {
  Contents contents{.path = path, .file = io::Bytes::of_file(path)};
  const std::string_view bytes = contents.file.view();
  io::reject_stand_in(path, bytes);
  if (!is_keras_file(bytes))
    fail("{} is not a file of Keras's\nname the .h5 file of the model's weights", quote(path));
  if (bytes.starts_with(kZipSignature)) {
    read_archive(contents);
  } else {
    naming_file(path, [&] { bytes.starts_with("\x89HDF") ? read_hdf5(contents) : read_json(contents); });
  }
  return contents;
}

// The description's version decides what its settings mean, and the weights' backend how they are laid out.
Writer writer_of(const Contents& model, Contents& weights) {
  const std::string& version = model.version.empty() ? weights.version : model.version;
  Writer writer = version.empty() ? evident_writer(model.description) : Writer::of_version(version);
  const std::string& backend = weights.backend.empty() ? model.backend : weights.backend;
  writer.is_theano =
      backend == "theano" || (backend.empty() && !writer.at_least(2) &&
                              !has_tensorflow_names(*weights.weights, weights.weights_group()));
  return writer;
}

}  // namespace

bool is_keras_file(std::string_view bytes) {
  if (bytes.starts_with("\x89HDF")) return true;
  if (bytes.starts_with(kZipSignature)) {
    // The first entry's name, or the list at the end.
    constexpr size_t kMargin = 1 << 16;
    const auto names_a_part = [](std::string_view part) {
      return part.find(kArchivedMetadata) != std::string_view::npos ||
             part.find(kArchivedConfig) != std::string_view::npos ||
             part.find(kArchivedWeights) != std::string_view::npos;
    };
    return names_a_part(bytes.substr(0, 64)) ||
           names_a_part(bytes.substr(bytes.size() - std::min(bytes.size(), kMargin)));
  }
  const std::string_view text = io::without_byte_order_mark(bytes);
  const size_t start = text.find_first_not_of(" \t\r\n");
  return start != std::string_view::npos && (text[start] == '{' || text[start] == '"') &&
         text.find("class_name") != std::string_view::npos &&
         text.find("\"modelTopology\"") == std::string_view::npos;
}

StoredModel read_model(const std::string& path, const std::string& weights_path,
                       const std::vector<std::string>& allowed) {
  const std::optional<UnpackedArchive> unpacked = UnpackedArchive::at(path);
  Contents own = unpacked ? read_unpacked(*unpacked, allowed) : read_contents(path);
  if (own.description["class_name"].is_none()) {
    fail(
        "{} describes no model: it holds only weights, or other data\n"
        "name the model's JSON, from model.to_json(), and give the weights with --checkpoint",
        quote(path));
  }
  std::optional<Contents> other;
  Contents& weights = weights_path.empty() ? own : other.emplace(read_contents(weights_path));
  if (!weights.weights)
    fail("{} holds no weights\ngive the model's .h5 file of weights with --checkpoint", quote(weights.path));

  StoredModel stored;
  naming_file(path, [&] {
    stored.writer = writer_of(own, weights);
    stored.model = read_description(own.description, stored.writer);
  });
  naming_file(weights.path, [&] {
    if (has_weights_in_order(weights.weights_group())) {
      read_weights_in_order(*stored.model, *weights.weights, weights.weights_group(), stored.writer);
    } else {
      read_weights_by_path(*stored.model, *weights.weights, weights.assets, stored.writer);
    }
  });
  own.file.expect_unchanged();
  weights.file.expect_unchanged();
  stored.format = fmt::format("Keras {} ({}{})", stored.writer.major, own.kind,
                              stored.writer.is_theano ? ", Theano" : "");
  return stored;
}

void naming_file(const std::string& path, FunctionRef<void()> read) {
  try {
    read();
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::Stopped) throw;
    if (error.kind() == Error::Kind::Unsupported) unsupported("{} {}", quote(path), error.what());
    if (error.has_advice()) fail("in {}, {}", quote(path), error.what());
    io::fail_as_damaged(path, error.what());
  }
}

}  // namespace thaw::keras
