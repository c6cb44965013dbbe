#include "thaw/model.h"

#include "base/error.h"
#include "base/stop.h"
#include "reference/interpreter.h"
#include "session/devices.h"
#include "session/effects.h"
#include "session/program_cache.h"

namespace thaw {

class Model::Impl {
 public:
  Impl(const std::string& path, const LoadOptions& options)
      : device_(session::make_device(options.device)),
        file_(session::read_file(path, options)),
        folding_(reference::folding(!options.fold_constants)),
        importer_(file_, folding_),
        interface_(file_, importer_.index(), options.signature),
        programs_(importer_, interface_, *device_, folding_) {
    tf::preload_constants(file_.graph);
    importer_.load();
  }

  const session::Interface& interface() const { return interface_; }

  NamedTensors run(const NamedTensors& feeds, const std::vector<std::string>& fetches, Profile* profile) {
    if (fetches.empty()) fail("the model has no evident results\nname the tensors to compute with -o");
    const auto compiled = programs_.get(feeds, fetches, session::Specialization::Declared);
    try {
      return execute(*compiled, feeds, profile);
    } catch (const Error& error) {
      // The import guessed at a size that depends on data. A call that changed no variable can start again.
      if (error.kind() != Error::Kind::NeedsStatic || compiled->writes_variables) throw;
      return execute(*programs_.get(feeds, fetches, session::Specialization::Everything), feeds, profile);
    }
  }

 private:
  NamedTensors execute(const session::Compiled& compiled, const NamedTensors& feeds, Profile* profile) {
    std::vector<Tensor> arguments;
    arguments.reserve(feeds.size());
    auto assumed = compiled.feeds.begin();
    for (const auto& [name, value] : feeds) {
      // A variable may keep what it is given, and the caller is free to reuse its own memory.
      if (!assumed++->value.defined()) arguments.push_back(compiled.writes_variables ? value.clone() : value);
    }

    // An update is a read and then a write, and no other may come between.
    std::unique_lock<std::timed_mutex> writing;
    if (compiled.writes_variables) writing = lock_stoppably(write_mutex_);
    session::changing_calls += compiled.writes_variables;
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

  std::shared_ptr<runtime::Device> device_;
  tf::ModelFile file_;
  ir::Folding folding_;
  tf::Importer importer_;
  session::Interface interface_;
  session::ProgramCache programs_;
  std::timed_mutex write_mutex_;
};

Model Model::load(const std::string& path, const LoadOptions& options) {
  std::shared_ptr<Impl> impl;
  run_stoppably(options.stop, [&] { impl = std::make_shared<Impl>(path, options); });
  return Model(std::move(impl));
}

const session::Interface& interface_of(const Model& model) { return model.impl_->interface(); }

const std::vector<TensorSpec>& Model::inputs() const { return impl_->interface().inputs(); }

const std::vector<TensorSpec>& Model::outputs() const { return impl_->interface().outputs(); }

TensorSpec Model::describe(const std::string& name) const { return impl_->interface().describe(name); }

NamedTensors Model::run(const NamedTensors& feeds, const std::vector<std::string>& outputs,
                        const RunOptions& options) const {
  NamedTensors results;
  run_stoppably(options.stop, [&] {
    results =
        impl_->run(feeds, outputs.empty() ? impl_->interface().default_fetches() : outputs, options.profile);
  });
  return results;
}

}  // namespace thaw
