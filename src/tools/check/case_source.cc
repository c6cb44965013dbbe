#include "tools/check/case_source.h"

#include "base/error.h"
#include "io/values.h"
#include "tools/check/case_folder.h"
#include "tools/check/job.h"
#include "tools/check/manifest.h"

namespace thaw::tools {
namespace {

NamedTensors random_feeds(const Model& model, const CaseSource::Note& note) {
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
    note(fmt::format("feeding {} a random {}", quote(input.name), type_text(feeds[input.name])));
  }
  return feeds;
}

void override_with(const CaseSource& source, Case& target) {
  const LoadOptions& given = source.model.options;
  LoadOptions& options = target.model.options;
  options.device = given.device;
  options.op_libraries = given.op_libraries;
  options.allowed_paths = given.allowed_paths;
  options.stop = given.stop;
  options.fold_constants = given.fold_constants;
  if (!given.signature.empty()) options.signature = given.signature;
  if (!given.checkpoint.empty()) options.checkpoint = given.checkpoint;
  if (given.tags) options.tags = given.tags;
  if (source.feeds) target.given_feeds = source.feeds;
  target.has_made_up_feeds |= source.feeds_are_made_up;
  source.tolerance.apply_to(target.tolerance);
}

}  // namespace

void GivenTolerance::apply_to(Tolerance& tolerance) const {
  if (rtol) tolerance.rtol = *rtol;
  if (!atol) return;
  tolerance.atol = *atol;
  tolerance.scaled_atol = 0;
}

Case case_of(const CaseSource& source) {
  const auto& [path, options] = source.model;
  const std::optional<Case> stored = path.empty() ? std::nullopt : read_case_folder(path);
  Case result =
      stored.value_or(Case{.name = path.empty() ? options.checkpoint : path, .model = {.path = path}});
  override_with(source, result);
  if (stored && (source.feeds || !source.outputs.empty())) {
    source.note("with other feeds or outputs, what the case expects no longer applies");
    result.expected = result.intermediates = {};
  }
  if (!source.feeds && result.feeds.empty() && result.expected.empty()) {
    result.given_feeds = [note = source.note](const Model& model) { return random_feeds(model, note); };
    result.has_made_up_feeds = true;
  }
  result.outputs = source.outputs;
  return result;
}

std::vector<Case> cases_of(const CaseSource& source) {
  const std::string& path = source.model.path;
  const bool is_manifest =
      source.is_manifest || io::has_extension(path, ".yaml") || io::has_extension(path, ".yml");
  std::vector<std::string> notes;
  std::vector<Case> cases = is_manifest ? read_manifest(path, notes) : find_case_folders(path);
  std::ranges::for_each(notes, source.note);
  if (!is_manifest && (cases.empty() || read_case_folder(path))) {
    Case only = case_of(source);
    // A model or a feed that the user named wrongly is bad input, not a failed check.
    if (only.given_feeds) {
      const NamedTensors feeds = only.given_feeds(load_to_describe(only.model));
      only.given_feeds = [feeds](const Model&) { return feeds; };
    }
    return {only};
  }
  if (!source.outputs.empty()) fail("the cases in {} name their own outputs\nleave out -o", quote(path));
  for (Case& one : cases) override_with(source, one);
  return cases;
}

}  // namespace thaw::tools
