#include "frontends/tensorflow/excerpt.h"

#include <set>

#include "base/error.h"
#include "base/text.h"
#include "frontends/tensorflow/files/text_format.h"
#include "frontends/tensorflow/interface.h"
#include "frontends/tensorflow/write/graph_def.h"
#include "reference/interpreter.h"

namespace thaw::tf {
namespace {

DType dtype_of_input(const TensorSpec& input) {
  if (!input.dtype) fail("the dtype of {} is not known\ncut the graph at another tensor", quote(input.name));
  return *input.dtype;
}

// Tensors inside a model's functions can be named once those are inlined.
ModelFile with_names_exposed(ModelFile file, const Selection& selection, bool inlines) {
  std::vector<std::string> tensors = selection.outputs;
  for (const Selection::Input& input : selection.inputs) tensors.push_back(input.name);
  const NodeIndex index(file.graph);
  for (const std::string& name : tensors) inlines |= is_inside_call(index, name);
  for (const Signature& signature : file.signatures) {
    for (const TensorInfo& output : signature.outputs) tensors.push_back(output.tensor);
  }
  if (inlines) inline_calls(file.graph, tensors);
  return file;
}

class GraphExcerpt final : public frontend::Excerpt {
 public:
  GraphExcerpt(const ModelFile& original, const Selection& selection, const NamedTensors& constants,
               bool inlines)
      : original_(original),
        selection_(selection),
        constants_(constants),
        is_inlined_(inlines),
        file_(with_names_exposed(original, selection, inlines)),
        importer_(file_, reference::folding()),
        interface_(file_, importer_.index(), selection.load.signature) {
    const std::vector<std::string>& names =
        selection.outputs.empty() ? interface_.default_fetches() : selection.outputs;
    if (names.empty()) fail("the model has no evident results\nname the tensors to keep with --outputs");
    for (const std::string& name : names) {
      fetches_.push_back(interface_.find_fetch(name));
      outputs.push_back({name, tensor_name(fetches_.back())});
    }
    for (const auto& [name, value] : constants) fixed_.push_back({interface_.find_feed(name), {}, value});
    choose_inputs(selection);
  }

  std::string tensor_fed_by(const std::string& name) const override {
    return tensor_name(interface_.find_feed(name));
  }

  void initialize() override { importer_.load(); }

  frontend::Lowered lower() override { return importer_.import(request()); }

  std::vector<ir::Origin> unknown_nodes() const override {
    std::vector<ir::Origin> nodes;
    const Analysis analysis = analyse(file_, request());
    for (const Cause& cause : analysis.causes) {
      if (cause.kind != Cause::Kind::UnknownOp) return {};
      nodes.push_back({cause.node->name, cause.node->op});
    }
    return nodes;
  }

  std::vector<Cut> cuts_around(const std::vector<std::string>& nodes) const override {
    return tf::cuts_around(importer_.index(), feeds(), fetches_, nodes);
  }

  std::unique_ptr<Excerpt> inlined() const override {
    if (is_inlined_ || file_.graph.functions.empty()) return nullptr;
    return std::make_unique<GraphExcerpt>(original_, selection_, constants_, true);
  }

  FrozenFile freeze(const std::string& path, bool as_text) const override {
    io::AtomicFile file(path);
    std::vector<Input> terminals;
    for (const TensorSpec& input : inputs)
      terminals.push_back({input.tensor, stored_type_of(input), input.shape});
    std::vector<std::string> results;
    for (const TensorSpec& output : outputs) results.push_back(output.tensor);
    const Frozen frozen = tf::freeze(file_, terminals, results);

    io::MessageWriter message = encode(frozen.graph);
    if (message.size() > io::MessageWriter::kMaxSize)
      unsupported(
          "the frozen graph would be over protobuf's limit of 2 GB\nkeep the model as it is, or use `thaw "
          "convert`");
    if (as_text)
      message = io::MessageWriter().append(binary_to_text(message.to_string(), MessageType::GraphDef));
    message.write_to(file, path);
    file.commit();

    FrozenFile written{inputs, outputs, std::ssize(frozen.graph.nodes), frozen.variable_count, notes};
    for (size_t i = 0; i < terminals.size(); ++i) written.inputs[i].tensor = frozen.inputs[i];
    written.notes.insert(written.notes.end(), frozen.notes.begin(), frozen.notes.end());
    return written;
  }

 private:
  // Those of the inputs, and then those of the constants.
  std::vector<Endpoint> feeds() const {
    std::vector<Endpoint> all;
    for (const TensorSpec& input : inputs) all.push_back(importer_.index().resolve(input.tensor));
    for (const Feed& feed : fixed_) all.push_back(feed.endpoint);
    return all;
  }

  std::vector<std::string> output_names() const {
    std::vector<std::string> names;
    for (const TensorSpec& output : outputs) names.push_back(output.name);
    return names;
  }

  Request request() const {
    Request request{.is_for_export = true};
    for (const TensorSpec& input : inputs) {
      const ir::Type type = {dtype_of_input(input), input.shape.value_or(Shape())};
      request.feeds.push_back({importer_.index().resolve(input.tensor), type});
    }
    request.feeds.insert(request.feeds.end(), fixed_.begin(), fixed_.end());
    interface_.complete(request, output_names());
    return request;
  }

  TfType stored_type_of(const TensorSpec& input) const {
    const NodeDef& node = *importer_.index().resolve(input.tensor).node;
    const Attribute* declared = is_placeholder(node) ? find_attribute(node, "dtype") : nullptr;
    if (declared && !declared->types.empty()) return declared->types[0];
    return stored_type(dtype_of_input(input));
  }

  void add_input(const std::string& name, const std::optional<Shape>& shape) {
    if (std::ranges::count(feeds(), interface_.find_feed(name)) > 0) return;
    TensorSpec& spec = inputs.emplace_back(interface_.describe(name));
    if (shape) spec.shape = shape;
  }

  void choose_inputs(const Selection& selection) {
    std::string unknown;
    for (const Selection::Input& input : selection.inputs) {
      try {
        interface_.find_feed(input.name);
      } catch (const Error& error) {
        unknown = error.what();
        notes.push_back(fmt::format("the model has no input {}, so it is left out", quote(input.name)));
        continue;
      }
      add_input(input.name, input.shape);
    }
    const size_t named = inputs.size();
    const bool is_whole_signature = interface_.signature() && selection.outputs.empty() && named == 0;
    for (const TensorSpec& input : is_whole_signature ? interface_.inputs() : std::vector<TensorSpec>()) {
      if (!input.optional) add_input(input.name, {});
    }
    const NodeIndex& index = importer_.index();
    const std::vector<const NodeDef*> needed = nodes_between(index, feeds(), fetches_);
    for (const TensorSpec& input : interface_.inputs_for(output_names())) {
      if (!input.optional && std::ranges::binary_search(needed, index.resolve(input.tensor).node))
        add_input(input.name, {});
    }
    // tf2onnx passes over a name that is not in the graph, unless it may be a slip for a needed one.
    if (!unknown.empty() && inputs.size() > named) fail("{}", unknown);
    if (is_whole_signature) return;

    std::set<Endpoint> read(fetches_.begin(), fetches_.end());
    for (const NodeDef* node : needed) {
      for (const std::string& name : node->inputs) read.insert(index.resolve(name));
    }
    for (size_t i = named; i-- > 0;) {
      const Endpoint fed = index.resolve(inputs[i].tensor);
      if (read.contains(fed) || read.contains({fed.node, kControl})) continue;
      notes.push_back(
          fmt::format("the outputs do not depend on {}, so it is left out", quote(inputs[i].name)));
      inputs.erase(inputs.begin() + static_cast<ptrdiff_t>(i));
    }
  }

  const ModelFile& original_;
  const Selection selection_;
  const NamedTensors constants_;
  const bool is_inlined_;
  const ModelFile file_;
  Importer importer_;
  const Interface interface_;
  std::vector<Endpoint> fetches_;
  std::vector<Feed> fixed_;
};

}  // namespace

std::unique_ptr<frontend::Excerpt> excerpt_of(const ModelFile& file, const Selection& selection,
                                              const NamedTensors& constants) {
  return std::make_unique<GraphExcerpt>(file, selection, constants, false);
}

}  // namespace thaw::tf
