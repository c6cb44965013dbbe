#include "io/foreign_files.h"

#include "base/error.h"
#include "io/wire.h"

namespace thaw::io {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kExportFromKeras =
    "export it as a SavedModel: keras.models.load_model(FILE).export(FOLDER)";
constexpr std::string_view kUseTheSource = "use the SavedModel or frozen graph that it was converted from";
constexpr std::string_view kUnpack = "unpack it, and name the model inside";
constexpr std::string_view kSaveAsUtf8 = "if it is a text graph, save it as UTF-8";
constexpr std::string_view kNameAModel =
    "name a GraphDef (.pb, .pbtxt), a SavedModel's folder or a checkpoint";

struct Format {
  size_t offset;
  std::string_view magic;
  std::string_view also_holds;
  std::string_view description;
  std::string_view next_step;
};

// The first match counts.
constexpr Format kFormats[] = {
    {0, "\x89HDF", "", "a Keras HDF5 (.h5) file", kExportFromKeras},
    {0, "PK\3\4", "config.json", "a Keras archive (.keras)", kExportFromKeras},
    {0, "PK\3\4", "data.pkl", "a PyTorch file", kNameAModel},
    {0, "PK\3\4", ".npy", "a NumPy archive", "name the model first, and give these arrays with --feeds"},
    {0, "PK\3\4", "", "a zip archive", kUnpack},
    {0, "\x1F\x8B", "", "a gzip archive", kUnpack},
    {0,
     "\xFD"
     "7zXZ",
     "", "an xz archive", kUnpack},
    {257, "ustar", "", "a tar archive", kUnpack},
    {0, "{", "weightsManifest", "a TensorFlow.js model", kUseTheSource},
    {0, "\x93NUMPY", "", "a NumPy array", "name the model first, and give this array with -i NAME=FILE"},
    {0, "\xFF\xFE", "", "UTF-16 text", kSaveAsUtf8},
    {0, "\xFE\xFF", "", "UTF-16 text", kSaveAsUtf8},
};

// ONNX's ModelProto starts as a SavedModel does, but has its graph in field 7.
bool is_onnx(std::string_view bytes) { return bytes.starts_with('\x08') && !bytes_field(bytes, 7).empty(); }

// Graphs start with a node or a version number, and are not text.
bool starts_like_a_model(std::string_view bytes) {
  const bool is_binary = bytes.size() < 64 || bytes.substr(0, 1024).find('\x12') != std::string_view::npos;
  return bytes.starts_with('\x08') || (bytes.starts_with('\x0A') && is_binary);
}

}  // namespace

void reject_stand_in(const std::string& path, std::string_view bytes) {
  if (bytes.empty()) fail("{} is empty\ncopy or download it again", quote(path));
  if (bytes.starts_with("version https://git-lfs")) {
    fail("{} is a Git LFS pointer, not the file itself\nrun `git lfs pull` in its repository", quote(path));
  }
  const std::string_view text = bytes.substr(std::min(bytes.find_first_not_of(" \r\n"), bytes.size()));
  for (std::string_view start : {"<!DOCTYPE html"sv, "<!doctype html"sv, "<html"sv}) {
    if (text.starts_with(start)) fail("{} is a web page\ndownload it again, by its raw link", quote(path));
  }
}

void reject_as_model(const std::string& path, std::string_view bytes) {
  reject_stand_in(path, bytes);
  if (bytes.size() >= 8 && bytes.substr(4, 4) == "TFL3") {
    fail(
        "{} is a TensorFlow Lite model, which cannot be trained, nor read from a pipe or a folder\nto run "
        "it, name the file itself",
        quote(path));
  }
  for (const Format& format : kFormats) {
    if (bytes.size() > format.offset && bytes.substr(format.offset).starts_with(format.magic) &&
        bytes.find(format.also_holds) != std::string_view::npos) {
      fail("{} is {}, which Thaw does not read as a model\n{}", quote(path), format.description,
           format.next_step);
    }
  }
  if (starts_like_a_model(bytes)) {
    bool onnx = false;
    try {
      repeated_field(bytes, 0);  // No field has this number, so this only walks to the end.
      onnx = is_onnx(bytes);
    } catch (const Error& error) {
      fail_as_damaged(path, error.what());
    }
    if (onnx) fail("{} is an ONNX model, which Thaw does not read\n{}", quote(path), kUseTheSource);
  }
  fail("{} is not a TensorFlow model\n{}", quote(path), kNameAModel);
}

void fail_as_damaged(const std::string& path, std::string_view cause) {
  fail("{} is truncated or damaged: {}\ncopy or download it again", quote(path), cause);
}

}  // namespace thaw::io
