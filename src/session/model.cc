// The public face of a session.

#include "thaw/model.h"

#include "base/stop.h"
#include "session/open.h"
#include "session/session.h"

namespace thaw {

Model Model::load(const std::string& path, const LoadOptions& options) {
  std::shared_ptr<session::Session> loaded;
  run_stoppably(options.stop, [&] {
    loaded = std::make_shared<session::Session>(session::open_model(path, options), options);
  });
  return Model(std::move(loaded));
}

session::Session& session_of(const Model& model) { return *model.session_; }

std::vector<Signature> Model::signatures() const { return session_->frontend().signatures(); }

const std::vector<TensorSpec>& Model::inputs(const std::string& signature) const {
  return session_->entry_point(signature).inputs();
}

const std::vector<TensorSpec>& Model::outputs(const std::string& signature) const {
  return session_->entry_point(signature).outputs();
}

TensorSpec Model::describe(const std::string& name, const std::string& signature) const {
  return session_->entry_point(signature).describe(name);
}

bool Model::has_independent_rows(const std::string& signature) const {
  return session_->has_independent_rows(signature);
}

NamedTensors Model::run(const NamedTensors& feeds, const std::vector<std::string>& outputs,
                        const RunOptions& options) const {
  NamedTensors results;
  run_stoppably(options.stop, [&] { results = session_->run(feeds, outputs, options); });
  return results;
}

}  // namespace thaw
