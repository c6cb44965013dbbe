// Layers that only call a function: Lambdas, and the operations that a model applied to its tensors.

#include "frontends/keras/files/node_json.h"
#include "frontends/keras/functions/environment.h"
#include "frontends/keras/layers/call.h"
#include "frontends/tensorflow/import/registry.h"

namespace thaw::keras {
namespace {

using C = const Call&;

constexpr std::string_view kExportInstead =
    "export the model where its code is, with model.export(FOLDER), and give Thaw that SavedModel";

void expect_known_function(const std::string& name) {
  if (!is_known_function(name))
    unsupported("calls {}, which is not supported\n{}", quote(name), kExportInstead);
}

// Of a function that the file only names. Empty if it holds the code.
std::string function_name(const Layer& layer) {
  const Object& function = layer.config["function"];
  if (function["class_name"].equals("function") || layer.config["function_type"].equals("function")) {
    const Object module = function["module"].otherwise(layer.config["module"]);
    const std::string name = function["config"].otherwise(function).text();
    return module.is<std::string>() && !module.equals("builtins") ? module.text() + "." + name : name;
  }
  return "";
}

void prepare_lambda(Layer& layer, PartReader&) {
  if (layer.config.has("mask")) unsupported("is not supported with a mask of its own");
  if (const std::string name = function_name(layer); !name.empty()) return expect_known_function(name);
  const Object& function = layer.config["function"];
  const Object& spelled = function["config"];
  const List parts = function.is<List>()   ? function.items()
                     : function.is<Dict>() ? List{spelled["code"], spelled["defaults"], spelled["closure"]}
                                           : List{function, Object(), Object()};
  if (parts.size() != 3) fail("its function must have code, defaults and a closure");
  try {
    layer.function.emplace(parts[0].text(), parts[1], parts[2]);
  } catch (const Error& error) {
    unsupported("{}\n{}", error.what(), kExportInstead);
  }
}

Object lambda(C call) {
  Dict keywords = call.config()["arguments"].otherwise(Dict()).entries();
  const Object input = call.argument(0, "inputs").replacing([&](const Object& part) -> std::optional<Object> {
    if (!part.is<Masked>()) return {};
    const Value x = part.tensor();
    // A tensor that is returned untouched still has its mask, except in Keras on its own.
    return Object(is_float(x.dtype()) ? ir::cast(x, call.dtype()) : x,
                  call.writer().is_multi_backend ? Value() : part.mask());
  });
  const std::optional<PythonFunction>& function = call.layer.function;
  if (!function) return call_function(call.context, function_name(call.layer), {input}, keywords);

  if (function->has_parameter("mask")) keywords["mask"] = call.mask() ? Object(call.mask()) : Object();
  if (function->has_parameter("training")) keywords["training"] = call.is_training;
  KerasEnvironment environment(call.context);
  try {
    return function->follow(environment, {input}, keywords)
        .replacing([](const Object& part) -> std::optional<Object> {
          if (const Symbol* symbol = part.get_if<Symbol>())
            unsupported("its result is {}, which the file does not hold", quote(symbol->name));
          return {};
        });
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::Unsupported || error.has_advice()) throw;
    unsupported("{}\n{}", error.what(), kExportInstead);
  }
}

std::string symbol_of(const Layer& layer) { return "tf." + layer.config.text("function"); }

Object tensorflow_function(C call) {
  return call_function(call.context, symbol_of(call.layer), call.arguments, call.keywords);
}

// Keras 3 names the class after the function, and has the arguments that are not tensors as its settings.
std::string operation_of(const Layer& layer) { return "ops." + snake_case(layer.class_name); }

Object operation(C call) {
  Dict keywords = call.keywords;
  keywords.insert(call.config().entries().begin(), call.config().entries().end());
  if (keywords["dtype"].is<Dict>()) keywords.erase("dtype");  // A policy, and no argument.
  return call_function(call.context, operation_of(call.layer), call.arguments, keywords);
}

// The node's constant inputs are in the settings, by their positions.
Object tensorflow_node(C call) {
  const tf::NodeDef node = node_from_json(call.config()["node_def"]);
  Values inputs;
  for (const Object& input : call.argument(0, "inputs").leaves()) inputs.push_back(input.tensor());
  const Object& constants = call.config()["constants"];
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Object& constant = constants[std::to_string(i)];
    if (!constant.is_none() && i <= inputs.size())
      inputs.insert(inputs.begin() + static_cast<ptrdiff_t>(i), to_tensor(constant));
  }
  const Values results = call.context.ops.lower(node, inputs);
  return results.size() == 1 ? Object(results[0]) : Object::of(results);
}

void prepare_tensorflow_node(Layer& layer, PartReader&) {
  const std::string& op = layer.config["node_def"]["op"].text();
  if (!tf::find_op(op)) unsupported("holds TensorFlow's op {}, which is not supported", quote(op));
}

constexpr LayerType kFunctionLayers[] = {
    {"Lambda", lambda, Masks::Own, prepare_lambda},
    {"TFOpLambda SlicingOpLambda", tensorflow_function, Masks::Own,
     [](Layer& layer, PartReader&) { expect_known_function(symbol_of(layer)); }},
    {"TensorFlowOpLayer", tensorflow_node, Masks::Own, prepare_tensorflow_node},
    {kOperationType, operation, Masks::Own,
     [](Layer& layer, PartReader&) { expect_known_function(operation_of(layer)); }},
};

}  // namespace

std::span<const LayerType> function_layers() { return kFunctionLayers; }

}  // namespace thaw::keras
