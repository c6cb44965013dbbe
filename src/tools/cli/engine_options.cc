#include "tools/cli/engine_options.h"

#include <charconv>
#include <cmath>
#include <cstdlib>

#include "base/error.h"

namespace thaw::cli {
namespace {

double parse_tolerance(const std::string& text, const char* option) {
  double value = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, value).ptr != end || !std::isfinite(value) || value < 0) {
    fail("{} takes a number that is not negative, not {}", option, quote(text));
  }
  return value;
}

}  // namespace

void PeerOptions::declare(Options& options) {
  if (const char* python = std::getenv("THAW_PYTHON")) engines.python = python;
  options.push_back({"--python", "PATH", "The Python that has the peers; by default $THAW_PYTHON, or python3",
                     &engines.python});
  options.push_back(
      {"--cache", "FOLDER", "For downloads, exports and peers; by default ~/.cache/thaw", &engines.cache});
  options.push_back({"--timeout", "SECONDS",
                     "When to give up on a silent engine or an endless model; by default 600",
                     &engines.timeout_seconds});
  options.push_back({"-v,--verbose", "", "Show what the engines print", &engines.verbose});
}

void PeerOptions::declare_against(Options& options) {
  options.push_back({"--against", "ENGINES",
                     "Any of tensorflow,xla,onnxruntime,tf2onnx,openvino,litert,xnnpack", &against});
  options.push_back(
      {"--opset", "N", "Of the exports that ONNX Runtime runs; as in `thaw convert`", &engines.opset});
}

tools::EngineOptions PeerOptions::engine_options() const {
  if (!(engines.timeout_seconds > 0 && engines.timeout_seconds < 1e9))
    fail("--timeout takes a positive number of seconds");
  if (engines.cache.empty()) fail("--cache takes a folder");
  return engines;
}

std::vector<std::string> PeerOptions::peers() const {
  std::vector<std::string> names;
  for (const std::string& name : split_at_commas(against)) {
    if (name == tools::kThaw) fail("--against takes Thaw's peers, not Thaw");
    if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
  }
  return names;
}

void ToleranceOptions::declare(Options& options) {
  options.push_back({"--rtol", "X", "The relative tolerance", &rtol});
  options.push_back({"--atol", "X", "The absolute tolerance", &atol});
}

tools::GivenTolerance ToleranceOptions::parse() const {
  tools::GivenTolerance given;
  if (rtol) given.rtol = parse_tolerance(*rtol, "--rtol");
  if (atol) given.atol = parse_tolerance(*atol, "--atol");
  return given;
}

tools::CaseSource case_source(const ModelOptions& model, const FeedOptions& feeds) {
  tools::CaseSource source{
      .model = {model.path, model.load_options()}, .outputs = feeds.outputs, .note = print_note};
  if (feeds.inputs.empty() && feeds.archive.empty()) return source;
  source.feeds = [feeds](const Model& loaded) { return feeds.for_comparison().read(loaded); };
  source.feeds_are_made_up = feeds.are_made_up();
  return source;
}

}  // namespace thaw::cli
