#include "tools/serve/rpc_messages.h"

#include "frontends/tensorflow/write/graph_def.h"
#include "io/wire.h"
#include "tools/serve/examples.h"

// Field numbers are those of serving.proto.

namespace thaw::serve::rpc {
namespace {

using io::MessageWriter;

// A few bytes may stand for a huge tensor, since the last value repeats. So the size comes out of a budget
// first.
Tensor read_tensor(const io::Bytes& request, std::string_view message, const std::string& name,
                   double& budget) {
  const tf::TfType type = tf::type_from(io::integer_field(message, 1));
  const PartialShape shape = tf::parse_shape(io::bytes_field(message, 2));
  if (!type.dtype()) fail("input {} has the type {}, which cannot be fed", quote(name), type.name());
  if (!shape || !is_static(*shape)) fail("input {} has a shape with unknown sizes", quote(name));
  const auto count = static_cast<double>(element_count(*shape));
  budget -= count * static_cast<double>(size_of(*type.dtype()));
  if (const std::vector<std::string_view> strings = io::repeated_field(message, 8); !strings.empty())
    budget -= std::max(count - static_cast<double>(strings.size()), 0.0) *
              static_cast<double>(strings.back().size());
  if (budget < 0)
    refuse(Code::ResourceExhausted, "input {}, of shape {}, takes the request over --max_request_bytes",
           quote(name), to_string(*shape));
  return tf::decode_tensor(request, message, type, *shape);
}

Tensor read_examples(std::string_view request, const Context& context) {
  const std::string_view input = io::bytes_field(request, 2), with_context = io::bytes_field(input, 2);
  const std::string_view list = with_context.empty() ? io::bytes_field(input, 1) : with_context;
  return examples_with_context(io::repeated_field(list, 1), io::bytes_field(with_context, 2),
                               context.max_bytes);
}

// A ClassificationResult or a RegressionResult.
MessageWriter example_result(ExampleMethod method, const NamedTensors& results, int64_t examples) {
  MessageWriter result;
  if (method == ExampleMethod::Regress) {
    const Tensor values = regressions_in(results, examples);
    for (const float value : values.values<float>()) result.nested(1, MessageWriter().real(1, value));
    return result;
  }
  const auto [labels, scores] = Classes(results, examples);
  for (int64_t example = 0, next = 0; example < examples; ++example) {
    MessageWriter classes;
    for (int64_t left = scores.dim(1); left > 0; --left, ++next)
      classes.nested(
          1, MessageWriter().text(1, labels.data<std::string>()[next]).real(2, scores.data<float>()[next]));
    result.nested(1, classes);
  }
  return result;
}

Work read_example_request(ExampleMethod method, std::string_view request, const Context& context) {
  const ModelSpec spec = model_spec_in(request);
  Work work{context.find(spec)};
  const Signature& signature = work.servable->signature(spec.signature);
  const Tensor examples = read_examples(request, context);
  work.queries.push_back(example_query(method, signature, examples, context));
  work.reply = [method, count = examples.size(),
                ran = model_spec_of(*work.servable, signature.key)](const auto& results) {
    return MessageWriter().nested(1, example_result(method, results[0], count)).text(2, ran).to_string();
  };
  return work;
}

MessageWriter status_proto(const Status& status) {
  return MessageWriter().integer(1, static_cast<int>(status.code)).text(2, status.message);
}

void add_tensor_infos(MessageWriter& signature, int field, const std::vector<TensorSpec>& tensors) {
  for (const TensorSpec& tensor : tensors) {
    MessageWriter info;
    info.text(1, tensor.tensor)
        .integer(2, tensor.dtype ? tf::stored_type(*tensor.dtype).code : 0)
        .nested(3, tf::encode_shape(tensor.shape));
    signature.nested(field, MessageWriter().text(1, tensor.name).nested(2, info));
  }
}

}  // namespace

ModelSpec model_spec_in(std::string_view request) {
  ModelSpec spec;
  for (io::Fields field(io::bytes_field(request, 1)); field.next();) {
    if (field.number() == 1) spec.name = field.text();
    if (field.number() == 2) spec.version = io::integer_field(field.bytes(), 1);
    if (field.number() == 3) spec.signature = field.text();
    if (field.number() == 4) spec.label = field.text();
  }
  return spec;
}

Work read_predict(std::string request, const Context& context) {
  const io::Bytes bytes(std::move(request));
  const ModelSpec spec = model_spec_in(bytes.view());
  Work work{context.find(spec)};
  const Signature& signature = work.servable->signature(spec.signature, Code::FailedPrecondition);
  Query& query = work.queries.emplace_back(Query{&signature});
  auto budget = static_cast<double>(context.max_bytes);
  for (io::Fields field(bytes.view()); field.next();) {
    if (field.number() == 3) query.outputs.push_back(field.text());
    if (field.number() != 2) continue;
    const io::MapEntry input(field.bytes());
    const std::string& name = input_of(signature, input.key).name;
    query.feeds[name] = read_tensor(bytes, input.value, name, budget);
  }
  const auto form = context.replies_with_tensor_content ? tf::TensorForm::Content : tf::TensorForm::Listed;
  work.reply = [form, ran = model_spec_of(*work.servable, signature.key)](const auto& results) {
    MessageWriter response;
    for (const auto& [name, tensor] : results[0])
      response.nested(1, MessageWriter().text(1, name).nested(2, tf::tensor_proto(tensor, form)));
    return response.text(2, ran).to_string();
  };
  return work;
}

Work read_classify(std::string request, const Context& context) {
  return read_example_request(ExampleMethod::Classify, request, context);
}

Work read_regress(std::string request, const Context& context) {
  return read_example_request(ExampleMethod::Regress, request, context);
}

Work read_multi_inference(std::string request, const Context& context) {
  const std::vector<std::string_view> tasks = io::repeated_field(request, 1);
  if (tasks.empty()) fail("the request has no tasks");
  Work work{context.find(model_spec_in(tasks[0]))};
  const Tensor examples = read_examples(request, context);
  std::vector<std::pair<ExampleMethod, std::string>> parts;
  for (const std::string_view task : tasks) {
    const ModelSpec spec = model_spec_in(task);
    if (spec.name != model_spec_in(tasks[0]).name) fail("the tasks name more than one model");
    const Signature& signature = work.servable->signature(spec.signature);
    if (std::ranges::count(work.queries, &signature, &Query::signature) > 0)
      fail("two tasks name the signature {}", quote(signature.key));
    const std::string_view name = io::bytes_field(task, 2);
    const auto method =
        name == method_name_of(ExampleMethod::Classify) ? ExampleMethod::Classify : ExampleMethod::Regress;
    if (name != method_name_of(method))
      refuse(Code::Unimplemented, "a task's method is {}, and must be classify or regress", quote(name));
    work.queries.push_back(example_query(method, signature, examples, context));
    parts.emplace_back(method, model_spec_of(*work.servable, signature.key));
  }
  work.reply = [parts, count = examples.size()](const auto& results) {
    MessageWriter response;
    for (size_t i = 0; i < parts.size(); ++i) {
      const auto& [method, ran] = parts[i];
      const int field = method == ExampleMethod::Classify ? 2 : 3;
      response.nested(1,
                      MessageWriter().text(1, ran).nested(field, example_result(method, results[i], count)));
    }
    return response.to_string();
  };
  return work;
}

std::string model_spec_of(const Servable& servable, std::string_view signature) {
  return MessageWriter()
      .text(1, servable.name)
      .nested(2, MessageWriter().integer(1, servable.version))
      .text(3, signature)
      .to_string();
}

std::string signature_map_of(const Servable& servable) {
  MessageWriter map;
  for (const auto& [key, signature] : servable.signatures()) {
    MessageWriter described;
    add_tensor_infos(described, 1, signature.inputs);
    add_tensor_infos(described, 2, signature.outputs);
    map.nested(1, MessageWriter().text(1, key).nested(2, described.text(3, signature.method)));
  }
  return map.to_string();
}

std::string reload_response(const Status& status) {
  return MessageWriter().nested(1, status_proto(status)).to_string();
}

std::string metadata_response(const Servable& servable) {
  MessageWriter any;
  any.text(1, "type.googleapis.com/tensorflow.serving.SignatureDefMap").text(2, signature_map_of(servable));
  return MessageWriter()
      .text(1, model_spec_of(servable))
      .nested(2, MessageWriter().text(1, "signature_def").nested(2, any))
      .to_string();
}

std::string status_response(const std::vector<VersionStatus>& statuses) {
  MessageWriter response;
  for (const auto& [version, state, status] : statuses)
    response.nested(1, MessageWriter()
                           .integer(1, version)
                           .integer(2, static_cast<int>(state))
                           .nested(3, status_proto(status)));
  return response.to_string();
}

}  // namespace thaw::serve::rpc
