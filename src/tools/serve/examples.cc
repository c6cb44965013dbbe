#include "tools/serve/examples.h"

namespace thaw::serve {

std::string_view method_name_of(ExampleMethod method) {
  return method == ExampleMethod::Classify ? "tensorflow/serving/classify" : "tensorflow/serving/regress";
}

Tensor examples_with_context(const std::vector<std::string_view>& examples, std::string_view context,
                             size_t max_bytes) {
  if (examples.empty()) fail("the request has no examples");
  if (context.size() + sizeof(std::string) > max_bytes / examples.size())
    refuse(Code::ResourceExhausted, "the examples, each with its context, are over the limit of {} bytes",
           max_bytes);
  Tensor joined(DType::String, {std::ssize(examples)});
  std::string* next = joined.data<std::string>();
  for (const std::string_view example : examples) next++->append(context).append(example);
  return joined;
}

Query example_query(ExampleMethod method, const Signature& signature, Tensor examples,
                    const Context& context) {
  const std::string key = quote(signature.key);
  if (context.checks_method_names && signature.method != method_name_of(method))
    fail("the signature {} is for {}, not {}", key, quote(signature.method), method_name_of(method));
  if (signature.inputs.size() != 1 || signature.inputs[0].name != "inputs" ||
      signature.inputs[0].dtype != DType::String)
    fail("the signature {} does not take tf.Examples in one input named \"inputs\"; call it with predict",
         key);
  Query query{&signature, {{"inputs", std::move(examples)}}};
  const bool classifies = method == ExampleMethod::Classify;
  for (const TensorSpec& output : signature.outputs) {
    if (classifies ? output.name == "classes" || output.name == "scores" : output.name == "outputs")
      query.outputs.push_back(output.name);
  }
  if (query.outputs.empty())
    fail("the signature {} has no output named {}", key,
         classifies ? R"("classes" or "scores")" : R"("outputs")");
  return query;
}

Classes::Classes(const NamedTensors& results, int64_t examples) {
  const Shape& shape = results.begin()->second.shape();
  const auto output = [&](const std::string& name, DType dtype) {
    const auto found = results.find(name);
    if (found == results.end()) return Tensor::zeros(dtype, shape);
    const Tensor& given = found->second;
    if (given.dtype() != dtype || given.rank() != 2 || given.dim(0) != examples || given.shape() != shape) {
      fail("the output {} is {}{}, but classify needs {}[{},classes]", quote(name),
           thaw::name_of(given.dtype()), to_string(given.shape()), thaw::name_of(dtype), examples);
    }
    return given;
  };
  labels = output("classes", DType::String);
  scores = output("scores", DType::F32);
}

Tensor regressions_in(const NamedTensors& results, int64_t examples) {
  const Tensor& values = results.at("outputs");
  if (values.dtype() != DType::F32 ||
      (values.shape() != Shape{examples} && values.shape() != Shape{examples, 1})) {
    fail("the output \"outputs\" is {}{}, but regress needs one float32 for each of {} examples",
         thaw::name_of(values.dtype()), to_string(values.shape()), examples);
  }
  return values.reshaped({examples});
}

}  // namespace thaw::serve
