#include "session/results.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "frontends/tensorflow/files/saved_model_folder.h"
#include "io/file.h"
#include "io/values.h"

namespace thaw {
namespace {

// Any other ending, as of "model.v2" or a temporary file, promises nothing.
constexpr std::string_view kFormatExtensions[] = {
    ".csv",    ".gz",    ".h5",    ".hdf5", ".htm",  ".html", ".jpeg",        ".jpg",
    ".json",   ".jsonl", ".keras", ".mat",  ".npy",  ".npz",  ".onnx",        ".parquet",
    ".pb",     ".pbtxt", ".pdf",   ".pkl",  ".png",  ".pt",   ".safetensors", ".svg",
    ".tflite", ".tsv",   ".xlsx",  ".xml",  ".yaml", ".yml",  ".zip"};

void expect_fitting_name(const ResultFile& result) {
  const auto is_its_ending = [&](std::string_view ending) { return io::has_extension(result.path, ending); };
  const bool promises_a_format =
      result.kind == ResultFile::Kind::Arrays || std::ranges::any_of(kFormatExtensions, is_its_ending);
  if (!promises_a_format || std::ranges::any_of(result.extensions, is_its_ending)) return;
  fail("the result would {} {}, but is not what that name says\n{}",
       io::stamp_of(result.path) ? "overwrite" : "be called", quote(result.path),
       result.extensions.empty() ? "it is a folder: leave the ending out"
                                 : fmt::format("end the name in {}", fmt::join(result.extensions, " or ")));
}

}  // namespace

io::OverwriteGuard reserve_results(const std::vector<ResultFile>& results) {
  std::vector<std::string> places, replaced;
  for (const ResultFile& result : results) {
    // Nothing is lost by writing to a terminal or a pipe.
    if (std::error_code absent; result.path.empty() || std::filesystem::is_other(result.path, absent))
      continue;
    expect_fitting_name(result);
    const std::string place = io::resolved(result.path);
    for (const std::string& other : places) {
      if (io::is_under(place, other) || io::is_under(other, place)) {
        fail(
            "{} would be overwritten by another result\ngive each a name of its own, outside any other's "
            "folder",
            quote(result.path));
      }
    }
    places.push_back(place);

    if (result.kind == ResultFile::Kind::SavedModel) {
      tf::check_saved_model_folder(result.path);
    } else {
      const io::AtomicFile trial(result.path);
    }
    if (result.kind != ResultFile::Kind::Resumed) replaced.push_back(result.path);
  }
  return io::OverwriteGuard(replaced);
}

}  // namespace thaw
