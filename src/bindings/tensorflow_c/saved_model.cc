// Loading a SavedModel into a graph and a session.

#include "base/stop.h"
#include "bindings/tensorflow_c/buffer.h"
#include "bindings/tensorflow_c/session.h"
#include "bindings/tensorflow_c/status.h"
#include "frontends/tensorflow/files/locate.h"

using namespace thaw;
using namespace thaw::tensorflow_c;

namespace {

std::string graph_file_in(const std::string& folder) {
  for (const char* name : {"/saved_model.pb", "/saved_model.pbtxt"}) {
    if (tf::is_file(folder + name)) return folder + name;
  }
  refuse(TF_NOT_FOUND, "there is no saved_model.pb or saved_model.pbtxt in {}", quote(folder));
}

bool can_be_read(const tf::ModelLocation& location) try {
  tf::read_model(location);
  return true;
} catch (const Error&) {
  return false;
}

tf::ModelFile read_saved_model(const std::string& folder, std::vector<std::string> tags) {
  tf::ModelLocation location{
      .path = graph_file_in(folder), .tags = std::move(tags), .allowed_paths = allowed_paths()};
  try {
    return tf::read_model(location);
  } catch (const Error& error) {
    location.tags.reset();
    refuse(can_be_read(location) ? TF_NOT_FOUND : TF_DATA_LOSS, "{}", cause_of(error));
  }
}

// Runs would read them as they need them. But a program that replaces its model keeps the old one if the load
// fails, and a copy may be half finished.
void read_variables(session::Session& engine) try { engine.read_all_weights(); } catch (const Error& error) {
  refuse(TF_DATA_LOSS, "{}", cause_of(error));
}

}  // namespace

TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options, const TF_Buffer* run_options,
                                         const char* folder, const char* const* tags, int tag_count,
                                         TF_Graph* graph, TF_Buffer* meta_graph_def, TF_Status* status) {
  return attempt(status, [&] {
    if (graph->shared->at(0)) fail("a SavedModel needs an empty graph");
    if (meta_graph_def && meta_graph_def->data) fail("the buffer for the MetaGraphDef is not empty");
    auto session = std::make_unique<TF_Session>(*graph, *options);
    const double timeout_seconds = session->config.timeout_of(view_of(run_options));

    tf::ModelFile file = read_saved_model(folder, {tags, tags + tag_count});
    const io::Bytes meta_graph =
        meta_graph_def ? file.encoded.file.copy(file.encoded.meta_graph) : io::Bytes();
    auto part = std::make_unique<Part>(*graph->shared, file, TF_ImportGraphDefOptions());
    run_stoppably({timeout_seconds}, [&] {
      session->engines[part.get()] = open_session(std::move(file), session->config);
      read_variables(*session->engines[part.get()]);
    });

    graph->shared->add(std::move(part));
    if (meta_graph_def) *meta_graph_def = buffer_with(meta_graph.view());
    return session.release();
  });
}
