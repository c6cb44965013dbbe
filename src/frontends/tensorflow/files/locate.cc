#include "frontends/tensorflow/files/locate.h"

#include <fnmatch.h>

#include <filesystem>
#include <set>

#include "base/error.h"
#include "frontends/tensorflow/files/sorted_table.h"
#include "frontends/tensorflow/files/text_format.h"
#include "io/file.h"
#include "io/wire.h"

namespace thaw::tf {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kShardSuffix = "-00000-of-00000";

// What a path names: a file that may hold a graph, or else a checkpoint's prefix.
struct Target {
  std::string path;
  bool is_prefix = false;
};

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::set<std::string> names_in(const fs::path& folder) {
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    // macOS leaves a hidden "._NAME" beside each file on a foreign disk.
    if (std::string name = entry->path().filename(); !name.starts_with("._")) names.insert(std::move(name));
  }
  return names;
}

std::string listed(const std::set<std::string>& names) {
  constexpr int kMostListed = 6;
  std::string text;
  int count = 0;
  for (const std::string& name : names) {
    if (count++ == kMostListed) return text + fmt::format(" and {} more", names.size() - kMostListed);
    text += (text.empty() ? "" : ", ") + quote(name);
  }
  return text;
}

std::optional<std::string> without_suffix(const std::string& name, std::string_view suffix) {
  if (!name.ends_with(suffix)) return std::nullopt;
  return name.substr(0, name.size() - suffix.size());
}

std::optional<std::string> shard_stem(const std::string& name) {
  if (fnmatch("*-[0-9?][0-9?][0-9?][0-9?][0-9?]-of-[0-9][0-9][0-9][0-9][0-9]", name.c_str(), 0) != 0)
    return std::nullopt;
  return name.substr(0, name.size() - kShardSuffix.size());
}

// The prefix of a checkpoint's index or shard.
std::optional<std::string> prefix_of(const std::string& name) {
  if (const auto stem = shard_stem(name)) return without_suffix(*stem, ".data").value_or(*stem);
  return without_suffix(name, ".index");
}

// The file named "checkpoint" often holds a path on the machine that wrote it. What lies beside it now comes
// before that, so that a copied folder does not lead back to the original.
std::optional<std::string> follow_pointer(const fs::path& pointer, const Vicinity& vicinity) {
  vicinity.admit(pointer);
  const std::string text = io::read_file(pointer);
  if (text_message_type(io::without_byte_order_mark(text)) != MessageType::CheckpointState)
    return std::nullopt;
  const std::string state =
      text_to_binary(io::without_byte_order_mark(text), MessageType::CheckpointState, pointer);
  std::string recorded(io::bytes_field(state, 1));
  recorded = shard_stem(recorded).value_or(recorded);  // V1 records a pattern that matches its shards.
  const fs::path as_recorded = pointer.parent_path() / recorded;
  const fs::path beside = pointer.parent_path() / recorded.substr(recorded.find_last_of("/\\") + 1);
  for (const fs::path& prefix :
       {fs::path(recorded).is_relative() ? as_recorded : beside, beside, as_recorded}) {
    if (has_weights(prefix)) return prefix;
  }
  fail("{} points to the checkpoint {}, which is missing\nname a checkpoint by its prefix",
       quote(pointer.string()), quote(recorded));
}

std::optional<std::string> saved_model_in(const fs::path& folder) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    if (is_file(folder / name)) return folder / name;
  }
  return std::nullopt;
}

std::set<std::string> graph_files_in(const fs::path& folder) {
  std::set<std::string> names = names_in(folder);
  std::erase_if(names, [](const std::string& name) {
    return !name.ends_with(".pb") && !name.ends_with(".pbtxt") && !name.ends_with(".meta");
  });
  return names;
}

[[noreturn]] void reject_folder(const fs::path& folder) {
  const std::string name = quote(folder.string());
  std::set<std::string> inner;
  for (const std::string& entry : names_in(folder)) {
    if (saved_model_in(folder / entry) || is_file(folder / entry / "checkpoint"))
      inner.insert(folder / entry);
    if (entry.ends_with(".h5") || entry.ends_with(".keras") || entry.ends_with(".tflite"))
      inner.insert(folder / entry);
  }
  if (!inner.empty())
    fail("the folder {} is not itself a model\nname what is in it: {}", name, listed(inner));
  fail("the folder {} holds no TensorFlow model\nname one with a saved_model.pb, a checkpoint or a GraphDef",
       name);
}

Target search_folder(const fs::path& folder, const Vicinity& vicinity) {
  if (const auto saved_model = saved_model_in(folder)) return {*saved_model};
  if (is_file(folder / "saved_model.cpb")) {
    unsupported("{} is a chunked SavedModel\nsave it again without experimental_image_format",
                quote(folder.string()));
  }
  if (is_file(folder / "checkpoint")) {
    if (const auto prefix = follow_pointer(folder / "checkpoint", vicinity)) return {*prefix, true};
  }
  std::set<std::string> prefixes;
  for (const std::string& name : names_in(folder)) {
    const auto prefix = name.ends_with(".meta") ? without_suffix(name, ".meta") : prefix_of(name);
    if (prefix && has_weights(folder / *prefix)) prefixes.insert(*prefix);
  }
  const std::set<std::string> candidates = prefixes.empty() ? graph_files_in(folder) : prefixes;
  if (candidates.empty()) reject_folder(folder);
  if (candidates.size() > 1) {
    fail("the folder {} holds several models: {}\nname one of them", quote(folder.string()),
         listed(candidates));
  }
  return {folder / *candidates.begin(), !prefixes.empty()};
}

Target identify(const std::string& path, const Vicinity& vicinity) {
  if (is_file(path + ".index")) return {path, true};
  if (is_folder(path)) return search_folder(path, vicinity);
  if (!is_file(path)) {
    std::error_code error;
    if (fs::exists(path, error) || error) return {path};  // A pipe, or a path that reading will explain.
    if (has_weights(path) || is_file(path + ".meta")) return {path, true};
    fail("{} does not exist\nname a GraphDef (.pb, .pbtxt), a SavedModel's folder or a checkpoint",
         quote(path));
  }
  if (const auto prefix = prefix_of(path)) return {*prefix, true};
  if (is_sorted_table(io::Bytes::of_file(path).view())) return {path, true};
  const fs::path name = fs::path(path).filename();
  if (name == "checkpoint") {
    if (const auto prefix = follow_pointer(path, vicinity)) return {*prefix, true};
  }
  if (name == "keras_metadata.pb" || name == "fingerprint.pb") {
    if (const auto saved_model = saved_model_in(fs::path(path).parent_path())) return {*saved_model};
  }
  return {path};
}

std::string graph_of_checkpoint(const std::string& prefix) {
  if (is_file(prefix + ".meta")) return prefix + ".meta";
  const fs::path folder = fs::path(prefix).parent_path();
  if (fs::path(prefix).filename() == "variables") {
    if (const auto saved_model = saved_model_in((folder / "..").lexically_normal())) return *saved_model;
  }
  const std::set<std::string> graphs = graph_files_in(folder);
  if (graphs.empty()) {
    fail(
        "the checkpoint {} holds weights but no graph: {} is missing\n"
        "name its graph, and add --checkpoint; or, from TensorFlow 2, export a SavedModel",
        quote(prefix), quote(prefix + ".meta"));
  }
  fail(
      "the checkpoint {} holds weights but no graph: {} is missing\nname its graph (beside it: {}), and add "
      "--checkpoint",
      quote(prefix), quote(prefix + ".meta"), listed(graphs));
}

std::string find_weights(const std::string& path, const Vicinity& vicinity) {
  const Target target = identify(path, vicinity);
  if (target.is_prefix) return target.path;
  if (const auto prefix = without_suffix(target.path, ".meta")) return *prefix;
  const fs::path folder = fs::path(target.path).parent_path();
  if (saved_model_in(folder) == target.path) return folder / "variables" / "variables";
  return target.path;
}

}  // namespace

Vicinity::Vicinity(const std::string& named, std::vector<std::string> allowed)
    : allowed_(std::move(allowed)) {
  fs::path folder = fs::absolute(named);
  if (!is_folder(folder) || is_file(named + ".index")) {
    if (!is_folder(folder)) allowed_.push_back(named);
    folder = folder.parent_path();
  }
  // A SavedModel may be named by its weights.
  folder = (folder / "").parent_path();
  if (folder.filename() == "variables" && saved_model_in(folder.parent_path())) {
    allowed_.push_back(folder);
    folder = folder.parent_path();
  }
  folder_ = folder;
}

void Vicinity::admit(const std::string& file) const {
  io::path_inside(folder_, fs::absolute(file), allowed_);
}

ModelPaths locate(const ModelLocation& location) {
  if (location.path.empty() && location.checkpoint.empty()) {
    fail("no model was named\nname a GraphDef (.pb, .pbtxt), a SavedModel's folder or a checkpoint");
  }
  const std::string& named = location.path.empty() ? location.checkpoint : location.path;
  const Vicinity vicinity(named, location.allowed_paths);
  const Target target = identify(named, vicinity);
  ModelPaths paths{target.is_prefix ? graph_of_checkpoint(target.path) : target.path};
  if (paths.graph != named) vicinity.admit(paths.graph);
  if (!location.path.empty() && !location.checkpoint.empty()) {
    paths.checkpoint = find_weights(location.checkpoint, {location.checkpoint, location.allowed_paths});
  } else if (target.is_prefix && has_weights(target.path)) {
    paths.checkpoint = target.path;
  }
  return paths;
}

bool is_file(const std::string& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

std::vector<std::string> weight_files(const std::string& prefix) {
  std::vector<std::string> files = shard_files(prefix + ".data");
  for (const std::string& shard : shard_files(prefix)) files.push_back(shard);
  for (const std::string& file : {prefix + ".index", prefix}) {
    if (is_file(file)) files.push_back(file);
  }
  return files;
}

bool has_weights(const std::string& prefix) { return !weight_files(prefix).empty(); }

std::string shard_name(const std::string& stem, int64_t index, int64_t count) {
  return fmt::format("{}-{:05}-of-{:05}", stem, index, count);
}

std::vector<std::string> shard_files(const std::string& stem) {
  const std::string stem_name = fs::path(stem).filename();
  std::vector<std::string> files;
  for (const std::string& name : names_in(fs::path(stem).parent_path())) {
    if (shard_stem(name) == stem_name) files.push_back(stem + name.substr(stem_name.size()));
  }
  return files;
}

}  // namespace thaw::tf
