#include "bindings/tensorflow_c/session.h"

#include "base/stop.h"
#include "bindings/tensorflow_c/buffer.h"
#include "bindings/tensorflow_c/status.h"
#include "bindings/tensorflow_c/tensor.h"

using namespace thaw;
using namespace thaw::tensorflow_c;

namespace {

// What a call asks of one part.
struct PartRun {
  NamedTensors feeds;
  std::vector<std::string> fetches;
  NamedTensors results;
};
using Runs = std::map<const Part*, PartRun>;

// In its part.
std::string name_of(TF_Output output) { return tf::tensor_name({output.oper->node, output.index}); }

void add_fetch(PartRun& run, std::string name) {
  if (run.feeds.contains(name)) fail("{} is both fed and fetched", quote(name));
  run.fetches.push_back(std::move(name));
}

void add_feed(PartRun& run, TF_Output input, const TF_Tensor* value) {
  const std::string name = name_of(input);
  if (!value) fail("the tensor for {} is NULL", quote(name));
  const tf::TfType wanted = base_type(input.oper->output_types[input.index]);
  if (wanted.code != 0 && wanted.code != value->type.code)
    fail("input {} has dtype {}, but the model takes {}", quote(name), value->type.name(), wanted.name());
  if (!run.feeds.emplace(name, to_engine(*value)).second) fail("{} is fed twice", quote(name));
}

// No kind of Error says this, so it goes by the words.
bool lacks_initialiser(const Error& error) {
  const std::string_view message = error.message(), cause = message.substr(0, message.find('\n'));
  const bool is_of_variable = cause.starts_with("variable ") || cause.starts_with("the variable ");
  return (is_of_variable && cause.ends_with(" has no value")) || cause == "the table has not been filled";
}

void execute(session::Session& engine, PartRun& run) try {
  run.results = engine.run(run.feeds, run.fetches, {});
} catch (const Error& error) {
  if (!lacks_initialiser(error)) throw;
  refuse(TF_FAILED_PRECONDITION, "{}: this session has neither loaded it nor run its initialiser",
         cause_of(error));
}

void execute(TF_Session& session, Runs& runs, double timeout_seconds) {
  const auto expect_open = [&] {
    if (session.is_closed) refuse(TF_CANCELLED, "the session has been closed");
  };
  expect_open();
  try {
    run_stoppably({timeout_seconds, [&] { return session.is_closed.load(); }}, [&] {
      for (auto& [part, run] : runs) {
        if (!run.fetches.empty()) execute(session.engine_for(*part), run);
      }
    });
  } catch (const Error&) {
    expect_open();
    throw;
  }
}

std::unique_ptr<TF_Tensor> result_for(TF_Output output, const Runs& runs) {
  const NamedTensors& results = runs.at(output.oper->part).results;
  const auto found = results.find(name_of(output));
  if (found == results.end()) unsupported("{} is not a tensor that Thaw computes", quote(name_of(output)));
  return std::make_unique<TF_Tensor>(from_engine(found->second, output.oper->output_types[output.index]));
}

}  // namespace

TF_Session::TF_Session(const TF_Graph& graph, const TF_SessionOptions& options)
    : graph(graph.shared), config(options.config) {
  if (!options.target.empty())
    unsupported("Thaw's libtensorflow runs only in this process, not at the target {}",
                quote(options.target));
}

session::Session& TF_Session::engine_for(const Part& part) {
  const std::lock_guard lock(mutex);
  std::unique_ptr<session::Session>& engine = engines[&part];
  if (!engine) engine = open_session(part.file, config);
  return *engine;
}

TF_SessionOptions* TF_NewSessionOptions() { return new TF_SessionOptions; }
void TF_DeleteSessionOptions(TF_SessionOptions* options) { delete options; }
void TF_SetTarget(TF_SessionOptions* options, const char* target) { options->target = target; }

void TF_SetConfig(TF_SessionOptions* options, const void* config, size_t length, TF_Status* status) {
  options->config.read(view_of(config, length), status);
}

TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options, TF_Status* status) {
  return attempt(status, [&] { return new TF_Session(*graph, *options); });
}

void TF_CloseSession(TF_Session* session, TF_Status* status) {
  attempt(status, [&] { session->is_closed = true; });
}

void TF_DeleteSession(TF_Session* session, TF_Status* status) {
  attempt(status, [&] { delete session; });
}

void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* inputs,
                   TF_Tensor* const* input_values, int input_count, const TF_Output* outputs,
                   TF_Tensor** output_values, int output_count, const TF_Operation* const* targets,
                   int target_count, TF_Buffer* run_metadata, TF_Status* status) {
  std::fill_n(output_values, output_count, nullptr);
  attempt(status, [&] {
    if (run_metadata && run_metadata->data) fail("the buffer for the run's metadata is not empty");
    if (output_count + target_count == 0) fail("there is nothing to fetch or to run");
    const Graph& graph = *session->graph;
    Runs runs;
    for (int i = 0; i < input_count; ++i) {
      graph.expect(inputs[i]);
      add_feed(runs[inputs[i].oper->part], inputs[i], input_values[i]);
    }
    for (const TF_Output output : std::span(outputs, output_count)) {
      graph.expect(output);
      add_fetch(runs[output.oper->part], name_of(output));
    }
    for (const TF_Operation* target : std::span(targets, target_count)) {
      graph.expect(target);
      add_fetch(runs[target->part], "^" + target->node->name);
    }

    execute(*session, runs, session->config.timeout_of(view_of(run_options)));

    std::vector<std::unique_ptr<TF_Tensor>> results;
    for (const TF_Output output : std::span(outputs, output_count))
      results.push_back(result_for(output, runs));
    std::ranges::transform(results, output_values, &std::unique_ptr<TF_Tensor>::release);
  });
}
