#include "tools/cli/engine_options.h"

#include <charconv>
#include <cmath>
#include <cstdlib>

#include "base/error.h"
#include "io/values.h"
#include "tools/check/case_folder.h"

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

NamedTensors random_feeds(const Model& model) {
  NamedTensors feeds;
  for (const TensorSpec& input : model.inputs()) {
    if (input.optional) continue;
    try {
      feeds[input.name] = io::read_value("random", {input.dtype, input.shape});
    } catch (const Error& error) {
      const std::string_view cause = error.what();
      fail("cannot make up a value for {}: {}\ngive one with -i NAME=VALUE", quote(input.name),
           cause.substr(0, cause.find('\n')));
    }
    print_note(fmt::format("feeding {} a random {}", quote(input.name), tools::type_text(feeds[input.name])));
  }
  return feeds;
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
  options.push_back({"--against", "ENGINES", "Any of tensorflow,xla,onnxruntime,tf2onnx,openvino", &against});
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

void ToleranceOptions::apply_to(tools::Tolerance& tolerance) const {
  if (rtol) tolerance.rtol = parse_tolerance(*rtol, "--rtol");
  if (atol) {
    tolerance.atol = parse_tolerance(*atol, "--atol");
    tolerance.scaled_atol = 0;
  }
}

void apply_model_options(const ModelOptions& model, tools::Case& target) {
  const LoadOptions given = model.load_options();
  LoadOptions& options = target.model.options;
  options.device = given.device;
  options.op_libraries = given.op_libraries;
  options.allowed_paths = given.allowed_paths;
  options.stop = given.stop;
  if (!given.signature.empty()) options.signature = given.signature;
  if (!given.checkpoint.empty()) options.checkpoint = given.checkpoint;
  if (given.tags) options.tags = given.tags;
}

void apply_feed_options(const FeedOptions& feeds, tools::Case& target) {
  if (feeds.inputs.empty() && feeds.archive.empty()) return;
  target.given_feeds = [feeds](const Model& model) { return feeds.for_comparison().read(model); };
  target.has_made_up_feeds |= feeds.are_made_up();
}

tools::Case case_of(const ModelOptions& model, const FeedOptions& feeds) {
  const std::optional<tools::Case> stored =
      model.path.empty() ? std::nullopt : tools::read_case_folder(model.path);
  tools::Case result = stored.value_or(
      tools::Case{.name = model.path.empty() ? model.checkpoint : model.path, .model = {.path = model.path}});
  apply_model_options(model, result);
  apply_feed_options(feeds, result);
  if (stored && (result.given_feeds || !feeds.outputs.empty())) {
    print_note("with other feeds or outputs, what the case expects no longer applies");
    result.expected = result.intermediates = {};
  }
  if (!result.given_feeds && result.feeds.empty() && result.expected.empty()) {
    result.given_feeds = random_feeds;
    result.has_made_up_feeds = true;
  }
  result.outputs = feeds.outputs;
  return result;
}

}  // namespace thaw::cli
