#include "session/fields.h"

#include "ir/example_parser.h"
#include "session/classes.h"
#include "session/session.h"

namespace thaw::session {
namespace {

using Need = data::Field::Need;

// Those of the parsers that text from `source` reaches. Inside a region, that is taken to be all of them.
void add_features(const ir::Graph& graph, std::optional<ir::Value> source,
                  std::vector<data::Field>& features) {
  std::vector<bool> is_reached(graph.nodes.size(), !source);
  if (source) is_reached[source->node->id] = true;
  for (const auto& node : graph.nodes) {
    if (std::ranges::none_of(node->inputs, [&](ir::Value input) { return is_reached[input.node->id]; }))
      continue;
    for (const ir::GraphPtr& region : node->regions) add_features(*region, {}, features);
    const ir::ExampleParser* parser = ir::example_parser_of(*node);
    is_reached[node->id] = !source || !parser;
    if (!parser) continue;
    for (const ir::ExampleParser::Feature& feature : parser->features) {
      if (std::ranges::count(features, feature.key, &data::Field::name) > 0) continue;
      features.push_back({feature.key, feature.dtype,
                          feature.count == kUnknown ? PartialShape() : Shape{kUnknown, feature.count},
                          feature.is_required ? Need::Required : Need::Feature});
    }
  }
}

std::vector<data::Field> fields_for(const Model& model, const std::vector<TensorSpec>& inputs,
                                    const std::vector<std::string>& outputs) {
  std::vector<data::Field> fields;
  std::vector<frontend::Feed> feeds;
  for (const TensorSpec& input : inputs) {
    const DType dtype = input.dtype.value_or(DType::F32);
    fields.push_back({input.name, dtype, input.shape, input.optional ? Need::Optional : Need::Required});
    // Any sizes will do, and known ones are the likeliest to be enough.
    Shape shape = input.shape.value_or(Shape{1});
    std::ranges::replace(shape, kUnknown, int64_t{1});
    feeds.push_back({input.name, {dtype, shape}});
  }
  if (inputs.size() == 1) fields[0].columns = labels_for(model, inputs[0].tensor, {});
  if (std::ranges::count(fields, DType::String, &data::Field::dtype) == 0) return fields;
  const std::optional<frontend::Lowered> lowered = session_of(model).try_lowering(feeds, outputs);
  for (size_t i = 0; lowered && i < fields.size(); ++i) {
    if (fields[i].dtype == DType::String)
      add_features(*lowered->graph, lowered->graph->params[i], fields[i].features);
  }
  return fields;
}

}  // namespace

data::Field field_of(const Model& model, const std::string& input, const std::vector<std::string>& outputs) {
  std::vector<TensorSpec> inputs = {model.describe(input)};
  inputs[0].name = input;
  for (const TensorSpec& other : model.inputs()) {
    if (other.tensor != inputs[0].tensor && !other.optional) inputs.push_back(other);
  }
  return fields_for(model, inputs, outputs)[0];
}

std::vector<data::Field> fields_of(const Model& model, const std::vector<std::string>& outputs) {
  return fields_for(model, model.inputs(), outputs);
}

}  // namespace thaw::session
