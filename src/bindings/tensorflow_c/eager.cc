#include "bindings/tensorflow_c/eager.h"

#include <filesystem>

#include "bindings/tensorflow_c/buffer.h"
#include "bindings/tensorflow_c/devices.h"
#include "bindings/tensorflow_c/graph.h"
#include "bindings/tensorflow_c/status.h"
#include "frontends/tensorflow/write/graph_def.h"
#include "io/file.h"

using namespace thaw;
using namespace thaw::tensorflow_c;

namespace {

// Attributes may differ in every call, as a slice's masks or a random op's seed do.
constexpr size_t kMaxSessions = 512;

// The newest, which has no quirks of old files.
constexpr int kProducer = std::numeric_limits<int>::max();

void add_inputs(TFE_Op& op, std::span<TFE_TensorHandle* const> handles, bool is_list) {
  Types types;
  for (const TFE_TensorHandle* handle : handles)
    types.push_back(op.inputs.emplace_back(tensor_of(handle)).type);
  // A program that adds a list's tensors one by one must set the remaining attributes itself.
  const std::vector<Argument>& arguments = op.signature.inputs;
  if (op.next_argument < arguments.size() && arguments[op.next_argument].is_list == is_list) {
    infer_attributes(arguments[op.next_argument++], types, op.node);
  } else {
    op.next_argument = arguments.size();
  }
}

void expect_fitting_inputs(const TFE_Op& op) {
  if (op.next_argument < op.signature.inputs.size()) fail("{} lacks an input", op.node.op);
  const Types wanted = types_of(op.signature.inputs, op.node);
  if (wanted.size() != op.inputs.size())
    fail("{} takes {} inputs, but is given {}", op.node.op, wanted.size(), op.inputs.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i].code != op.inputs[i].type.code)
      fail("input {} of {} has dtype {}, but must have {}", i, op.node.op, op.inputs[i].type.name(),
           wanted[i].name());
  }
}

// A graph may read only what it is allowed to, but here it is the program itself that names the file.
Tensor read_named_file(const Tensor& name) {
  const std::string& path = name.item<std::string>();
  std::error_code ignored;
  const std::filesystem::file_type type = std::filesystem::status(path, ignored).type();
  if (type == std::filesystem::file_type::not_found) refuse(TF_NOT_FOUND, "there is no file {}", quote(path));
  if (type == std::filesystem::file_type::directory)
    refuse(TF_FAILED_PRECONDITION, "{} is a folder, not a file", quote(path));
  return Tensor::scalar(io::read_file(path));
}

std::vector<Tensor> compute(const TFE_Op& op, int output_count) {
  if (op.node.op == "ReadFile") return {read_named_file(to_engine(op.inputs[0]))};

  tf::GraphDef graph{.nodes = {op.node}, .producer = kProducer};
  NamedTensors feeds;
  for (const TF_Tensor& input : op.inputs) {
    const std::string name = fmt::format("input_{}", feeds.size());
    feeds.emplace(name, to_engine(input));
    graph.nodes[0].inputs.push_back(name);
    graph.nodes.push_back({name, "Placeholder", {}, {{"dtype", tf::of_type(input.type)}}});
  }
  std::vector<std::string> fetches;
  for (int output = 0; output < output_count; ++output)
    fetches.push_back(tf::tensor_name({&op.node, output}));
  fetches.push_back("^" + op.node.name);

  const NamedTensors named = op.context.session_for(std::move(graph))->run(feeds, fetches, {});
  std::vector<Tensor> results;
  for (const std::string& fetch : std::span(fetches).first(output_count)) {
    if (!named.contains(fetch)) unsupported("{} is not a tensor that Thaw computes", quote(fetch));
    results.push_back(named.at(fetch));
  }
  return results;
}

}  // namespace

std::shared_ptr<session::Session> TFE_Context::session_for(tf::GraphDef graph) {
  const std::string key = tf::encode(graph).to_string();
  const std::lock_guard lock(mutex);
  auto found = sessions.find(key);
  if (found == sessions.end()) {
    if (sessions.size() == kMaxSessions)
      sessions.erase(
          std::ranges::min_element(sessions, {}, [](const auto& item) { return item.second.last_use; }));
    found = sessions.emplace(key, Entry{open_session(model_of(std::move(graph)), config)}).first;
  }
  found->second.last_use = ++uses;
  return found->second.session;
}

TFE_ContextOptions* TFE_NewContextOptions() { return new TFE_ContextOptions; }
void TFE_DeleteContextOptions(TFE_ContextOptions* options) { delete options; }
void TFE_ContextOptionsSetAsync(TFE_ContextOptions*, unsigned char) {}

void TFE_ContextOptionsSetConfig(TFE_ContextOptions* options, const void* config, size_t length,
                                 TF_Status* status) {
  options->config.read(view_of(config, length), status);
}

TFE_Context* TFE_NewContext(const TFE_ContextOptions* options, TF_Status* status) {
  return attempt(status, [&] { return new TFE_Context{options->config}; });
}

void TFE_DeleteContext(TFE_Context* context) { delete context; }

TFE_Op* TFE_NewOp(TFE_Context* context, const char* name, TF_Status* status) {
  return attempt(status, [&] {
    std::optional<OpSignature> signature = signature_of(name);
    if (!signature) refuse(TF_NOT_FOUND, "TensorFlow has no op {}", quote(name));
    return new TFE_Op{*context, std::move(*signature), {.name = name, .op = name}};
  });
}

void TFE_DeleteOp(TFE_Op* op) { delete op; }

void TFE_OpSetDevice(TFE_Op*, const char* device, TF_Status* status) {
  attempt(status, [&] { expect_cpu(device ? device : ""); });
}

void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status) {
  attempt(status, [&] { add_inputs(*op, {&input, 1}, /*is_list=*/false); });
}

void TFE_OpAddInputList(TFE_Op* op, TFE_TensorHandle** inputs, int count, TF_Status* status) {
  attempt(status, [&] { add_inputs(*op, {inputs, inputs + count}, /*is_list=*/true); });
}

void TFE_Execute(TFE_Op* op, TFE_TensorHandle** results, int* count, TF_Status* status) {
  attempt(status, [&] {
    expect_fitting_inputs(*op);
    const Types types = types_of(op->signature.outputs, op->node);
    const int output_count = static_cast<int>(types.size());
    if (output_count > *count)
      fail("{} has {} results, but there is room for {}", op->node.op, output_count, *count);
    for (const tf::TfType type : types) {
      if (!type.dtype() || type.is_reference())
        unsupported("{} gives state, which Thaw keeps only in a graph", op->node.op);
    }
    const std::vector<Tensor> values = compute(*op, output_count);
    for (int i = 0; i < output_count; ++i)
      results[i] = new TFE_TensorHandle{from_engine(values[i], types[i])};
    *count = output_count;
  });
}
