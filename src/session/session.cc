#include "session/session.h"

#include "base/error.h"
#include "base/stop.h"
#include "passes/rows.h"
#include "reference/interpreter.h"
#include "session/devices.h"

namespace thaw::session {

Session::Session(std::unique_ptr<frontend::Frontend> frontend, const LoadOptions& options, FeedShapes shapes)
    : device_(make_device(options.device)),
      frontend_(std::move(frontend)),
      default_entry_point_(frontend_->open(options.signature)),
      shapes_(frontend_->tolerates_other_shapes() ? shapes : FeedShapes::Declared),
      programs_(*frontend_, *device_, options) {
  frontend_->initialize();
}

frontend::EntryPoint& Session::entry_point(const std::string& signature) {
  if (signature.empty()) return *default_entry_point_;
  const std::lock_guard lock(entry_points_mutex_);
  auto found = entry_points_.find(signature);
  if (found == entry_points_.end())
    found = entry_points_.emplace(signature, frontend_->open(signature)).first;
  return *found->second;
}

NamedTensors Session::run(const NamedTensors& feeds, const std::vector<std::string>& fetches,
                          const RunOptions& options) {
  return *run(call_of(feeds, fetches, options.signature), options.profile, /*may_write=*/true);
}

std::optional<NamedTensors> Session::run_read_only(const NamedTensors& feeds,
                                                   const std::vector<std::string>& fetches,
                                                   const std::string& signature) {
  return run(call_of(feeds, fetches, signature), nullptr, /*may_write=*/false);
}

Call Session::call_of(const NamedTensors& feeds, const std::vector<std::string>& fetches,
                      const std::string& signature) {
  frontend::EntryPoint& entry = entry_point(signature);
  const Call call{entry, feeds, fetches.empty() ? entry.default_fetches() : fetches, shapes_};
  if (call.fetches.empty()) fail("the model has no evident results\nname the tensors to compute with -o");
  return call;
}

std::optional<NamedTensors> Session::run(const Call& call, Profile* profile, bool may_write) {
  for (auto least = Specialization::Declared;;) {
    const std::shared_ptr<const Compiled> compiled = programs_.get(call, least);
    if (compiled->writes_state && !may_write) return {};
    try {
      return execute(*compiled, call.feeds, profile);
    } catch (const Error& error) {
      const std::optional<Specialization> surer = compiled->level_to_retry(error);
      if (!surer) throw;
      least = *surer;
    }
  }
}

bool Session::has_independent_rows(const std::string& signature) {
  frontend::EntryPoint& entry = entry_point(signature);
  frontend::Request request{.fetches = entry.default_fetches(), .folding = reference::folding()};
  for (const TensorSpec& input : entry.inputs()) {
    if (input.optional) continue;
    if (!input.dtype || !input.shape) return false;
    request.feeds.push_back({input.name, {*input.dtype, *input.shape}});
  }
  const frontend::Lowering lowering = programs_.lower(entry, request);
  const auto* lowered = std::get_if<frontend::Lowered>(&lowering);
  return lowered && !lowered->writes_state && passes::has_independent_rows(*lowered->graph);
}

std::optional<frontend::Lowered> Session::try_lowering(std::vector<frontend::Feed> feeds,
                                                       const std::vector<std::string>& fetches) {
  frontend::EntryPoint& entry = *default_entry_point_;
  try {
    const frontend::Lowering lowering = programs_.lower(
        entry, {std::move(feeds), fetches.empty() ? entry.default_fetches() : fetches, reference::folding()});
    if (const auto* lowered = std::get_if<frontend::Lowered>(&lowering)) return *lowered;
  } catch (const Error&) {
    // If the fault is the model's, a call reports it.
  }
  return {};
}

NamedTensors Session::execute(const Compiled& compiled, const NamedTensors& feeds, Profile* profile) {
  std::vector<Tensor> arguments = compiled.assumptions.arguments_from(feeds);
  // An update is a read and then a write, and no other may come between.
  std::unique_lock<std::timed_mutex> writing;
  if (compiled.writes_state) {
    // A variable may keep what it is given, and the caller is free to reuse its own memory.
    for (Tensor& argument : arguments) argument = argument.clone();
    writing = lock_stoppably(write_mutex_);
    has_changed_ = true;
  }
  std::vector<Tensor> values = compiled.program->run(arguments, profile);

  NamedTensors results;
  auto value = values.begin();
  for (size_t i = 0; i < compiled.fetches.size(); ++i) {
    if (!compiled.has_value[i]) continue;
    // What is shared may be a constant or a variable, which the caller must not be able to change.
    results.emplace(compiled.fetches[i], value->is_exclusive() ? std::move(*value) : value->clone());
    ++value;
  }
  return results;
}

}  // namespace thaw::session
