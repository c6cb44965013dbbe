#include "frontends/common/declared.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "frontends/common/declared_graph.h"
#include "frontends/common/excerpt.h"
#include "frontends/common/names.h"
#include "reference/interpreter.h"

namespace thaw::frontend {
namespace {

void expect_no_choice(const std::vector<std::string>& keys) {
  if (keys.size() > 1)
    fail("the model has several signatures, and none is the default\nuse --signature {}",
         quoted_list(keys, " or "));
}

class DeclaredEntryPoint final : public EntryPoint {
 public:
  DeclaredEntryPoint(const DeclaredGraph& graph, std::vector<std::string> candidates)
      : graph_(graph), candidates_(std::move(candidates)) {}

  const std::vector<TensorSpec>& inputs() const override { return graph_.function.inputs; }
  const std::vector<std::string>& default_fetches() const override { return graph_.default_fetches; }

  const std::vector<TensorSpec>& outputs() const override {
    std::call_once(outputs_once_, [&] { outputs_ = graph_.outputs_for(default_fetches()); });
    return outputs_;
  }

  std::vector<std::string> argument_order() const override {
    std::vector<std::string> names;
    for (const TensorSpec& input : inputs()) names.push_back(input.name);
    return names;
  }

  TensorSpec describe(const std::string& name) const override { return graph_.describe(name); }

  TensorSpec requirement_for(const std::string& name) const override {
    TensorSpec spec = describe(name);
    if (graph_.producer_of(spec.tensor)) spec.shape.reset();
    if (may_be_batch(spec)) spec.shape->front() = kUnknown;
    return spec;
  }

  std::string recorded_pixel_range(const std::string& input) const override {
    return entry_in(graph_.function.pixel_ranges, graph_.find_feed(input));
  }

  std::string recorded_labels(const std::string& output) const override {
    return entry_in(graph_.function.labels, graph_.find_fetch(output));
  }

  Lowering lower(const Request& request) override {
    expect_no_choice(candidates_);
    std::string resized;  // The complaint, if a batch is fed and turns out not to suit the model.
    for (const Feed& feed : request.feeds) {
      const TensorSpec spec = graph_.find_feed(feed.name);
      if (graph_.producer_of(spec.tensor) || !may_be_batch(spec) || feed.type.shape[0] == 1) continue;
      if (feed.type.shape[0] == kUnknown)
        return Needs{Specialization::Shapes, {Error::Kind::NeedsStatic, "the batch's size is not known"}};
      resized = fmt::format("input {} has shape {}, but the model takes {}", quote(feed.name),
                            to_string(feed.type.shape), to_string(*spec.shape));
    }
    try {
      Lowered lowered = graph_.lower(request);
      if (!resized.empty()) expect_batches(request.fetches, *lowered.graph);
      return lowered;
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::NeedsStatic) return Needs{Specialization::Everything, error};
      if (error.kind() != Error::Kind::BadInput || resized.empty()) throw;
      fail("{}\nfeed one example at a time, since with a batch: {}", resized, error.what());
    }
  }

 private:
  static std::string entry_in(const std::map<std::string, std::string>& by_tensor, const TensorSpec& spec) {
    const auto found = by_tensor.find(spec.tensor);
    return found == by_tensor.end() ? "" : found->second;
  }

  bool may_be_batch(const TensorSpec& spec) const {
    return graph_.function.may_take_batches && spec.shape && spec.shape->size() > 1 &&
           spec.shape->front() == 1;
  }

  // A model that was made for one example may run a batch's rows together, as by a reshape to [1, -1].
  void expect_batches(const std::vector<std::string>& fetches, const ir::Graph& graph) const {
    for (size_t i = 0; i < fetches.size(); ++i) {
      const PartialShape declared = graph_.find_fetch(fetches[i]).shape;
      const Shape& shape = graph.results[i].shape();
      if (declared && !declared->empty() && declared->front() == 1 && !shape.empty() && shape.front() == 1)
        fail("{} would have shape {}", quote(fetches[i]), to_string(shape));
    }
  }

  const DeclaredGraph& graph_;
  const std::vector<std::string> candidates_;
  mutable std::once_flag outputs_once_;
  mutable std::vector<TensorSpec> outputs_;
};

class DeclaredExcerpt final : public Excerpt {
 public:
  DeclaredExcerpt(Frontend& model, std::string format, const DeclaredGraph& graph, const Selection& selection,
                  const NamedTensors& constants)
      : model_(model),
        format_(std::move(format)),
        graph_(graph),
        constants_(constants),
        fetches_(selection.outputs.empty() ? graph.default_fetches : selection.outputs) {
    for (const std::string& name : fetches_) outputs.push_back(graph.find_fetch(name));
    for (const auto& constant : constants) fed_.insert(tensor_fed_by(constant.first));
    for (const auto& [name, shape] : selection.inputs) {
      if (!fed_.insert(tensor_fed_by(name)).second) continue;
      inputs.push_back(graph.describe(name));
      if (shape) inputs.back().shape = shape;
    }
    const bool is_whole = selection.inputs.empty() && selection.outputs.empty();
    const std::set<std::string> read = graph.path_between(fed_, fetches_).read;
    for (const TensorSpec& input : graph.function.inputs) {
      if (!input.optional && (is_whole || read.contains(input.tensor)) && fed_.insert(input.tensor).second)
        inputs.push_back(input);
    }
  }

  std::string tensor_fed_by(const std::string& name) const override { return graph_.find_feed(name).tensor; }

  void initialize() override { model_.initialize(); }

  Lowered lower() override {
    Request request{.fetches = fetches_, .folding = reference::folding()};
    for (const TensorSpec& input : inputs) request.feeds.push_back({input.name, declared_type(input)});
    for (const auto& [name, value] : constants_) request.feeds.push_back({name, ir::type_of(value), value});
    return graph_.lower(request);
  }

  std::vector<ir::Origin> unknown_nodes() const override { return {}; }  // lower() itself names them all.

  std::vector<Cut> cuts_around(const std::vector<std::string>& nodes) const override {
    std::vector<Cut> cuts;
    for (const DeclaredNode& node : graph_.function.nodes) {
      if (std::ranges::count(nodes, node.name) == 0) continue;
      if (cuts.empty()) cuts = {{false, node.inputs}, {true}};
      cuts[1].tensors = node.outputs;
    }
    if (cuts.empty()) return cuts;
    std::erase_if(cuts[0].tensors, [&](const std::string& tensor) { return !graph_.producer_of(tensor); });
    std::erase_if(cuts[1].tensors, [&](const std::string& tensor) {
      return std::ranges::count(outputs, tensor, &TensorSpec::tensor) > 0;
    });
    std::erase_if(cuts, [](const Cut& cut) { return cut.tensors.empty(); });
    return cuts;
  }

  std::unique_ptr<Excerpt> inlined() const override { return nullptr; }

  FrozenFile freeze(const std::string&, bool) const override {
    unsupported(
        "only TensorFlow's own graphs can be frozen, and this model's format is {}\n"
        "keep the model as it is, or use `thaw convert`",
        format_);
  }

 private:
  Frontend& model_;
  const std::string format_;
  const DeclaredGraph& graph_;
  const NamedTensors constants_;
  const std::vector<std::string> fetches_;
  std::set<std::string> fed_;
};

class DeclaredWiring final : public Wiring {
 public:
  explicit DeclaredWiring(const DeclaredGraph& graph) : graph_(graph) {}

  const SourceNode* producer_of(const std::string& tensor) const override {
    return graph_.producer_of(tensor);
  }

  std::string graph_of(const SourceNode&, const std::vector<Operand>&) const override {
    unsupported("only a node of TensorFlow's own graphs can be written alone");
  }

 private:
  const DeclaredGraph& graph_;
};

std::vector<TensorSpec> sorted_by_name(std::vector<TensorSpec> specs) {
  std::ranges::sort(specs, {}, &TensorSpec::name);
  return specs;
}

}  // namespace

DeclaredModel::DeclaredModel(const std::string& path, const LoadOptions& options, std::string oracle)
    : files_{.paths = {path}, .oracle = std::move(oracle)},
      own_files_(std::filesystem::absolute(path).parent_path(), options.allowed_paths) {
  own_files_.add(path);
}

DeclaredModel::~DeclaredModel() = default;

void DeclaredModel::add_checkpoint(const std::string& path) { own_files_.add(files_.checkpoint = path); }

std::string DeclaredModel::add_part(const std::string& name) {
  files_.paths.push_back(own_files_.add_part(name));
  part_names_.push_back(name);
  return files_.paths.back();
}

void DeclaredModel::declare(DeclaredFunction function) {
  graphs_.push_back(std::make_unique<DeclaredGraph>(std::move(function), lowering_mutex_));
}

const DeclaredGraph& DeclaredModel::graph_for(const std::string& signature) const {
  std::vector<std::string> keys;
  for (const auto& graph : graphs_) {
    if (graph->function.key == (signature.empty() ? "serving_default" : signature)) return *graph;
    if (!graph->function.key.empty()) keys.push_back(graph->function.key);
  }
  if (signature.empty()) return *graphs_.at(0);
  if (keys.empty()) fail("{} has no signatures\nleave out --signature", quote(files_.paths[0]));
  fail("the model has no signature {}\nuse --signature {}", quote(signature), quoted_list(keys, " or "));
}

std::vector<std::string> DeclaredModel::candidates_for(const std::string& signature) const {
  const DeclaredFunction& chosen = graph_for(signature).function;
  std::vector<std::string> keys;
  if (!signature.empty() || chosen.key == "serving_default") return keys;
  for (const auto& graph : graphs_) {
    if (graph->function.inputs.size() == chosen.inputs.size()) keys.push_back(graph->function.key);
  }
  return keys;
}

std::vector<Signature> DeclaredModel::signatures() const {
  std::vector<Signature> signatures;
  for (const auto& graph : graphs_) {
    const DeclaredFunction& function = graph->function;
    if (!function.key.empty())
      signatures.push_back(
          {function.key, "", sorted_by_name(function.inputs), sorted_by_name(function.outputs)});
  }
  return signatures;
}

std::unique_ptr<EntryPoint> DeclaredModel::open(const std::string& signature) {
  return std::make_unique<DeclaredEntryPoint>(graph_for(signature), candidates_for(signature));
}

CopyPlan DeclaredModel::copy_plan() const {
  namespace fs = std::filesystem;
  const fs::path graph = files_.paths[0], home = "model";
  const bool is_alone = files_.paths.size() == 1;
  CopyPlan plan{{{graph, is_alone ? fs::path(home) += graph.extension() : home / graph.filename()}}};
  const fs::path folder = io::resolved(fs::absolute(graph).parent_path());
  for (size_t i = 1; i < files_.paths.size(); ++i) {
    const fs::path part = (folder / part_names_[i - 1]).lexically_normal();
    if (!io::is_under(part, folder))
      fail("{} is outside the model's folder, so it cannot be copied", quote(part.string()));
    plan.parts.push_back({files_.paths[i], home / part.lexically_relative(folder)});
  }
  if (files_.checkpoint.empty()) return plan;
  plan.checkpoint = "weights" / fs::path(files_.checkpoint).filename();
  plan.parts.push_back({files_.checkpoint, plan.checkpoint});
  return plan;
}

Report DeclaredModel::report(const std::string& signature, const std::vector<std::string>& outputs) {
  const DeclaredGraph& graph = graph_for(signature);
  const std::vector<std::string>& fetches = outputs.empty() ? graph.default_fetches : outputs;
  const DeclaredGraph::Path path = graph.path_between({}, fetches);
  Report report{.format = format_,
                .path = files_.paths[0],
                .signatures = signatures(),
                .signature = graph.function.key,
                .inputs = graph.inputs_for(fetches),
                .outputs = graph.outputs_for(fetches),
                .blockers = graph.blockers_on(path)};
  for (const auto& each : graphs_) report.node_count += std::ssize(each->function.nodes);

  std::map<std::string, Report::OpCount> ops;
  for (const size_t i : path.nodes) {
    const DeclaredNode& node = graph.function.nodes[i];
    Report::OpCount& op = ops.try_emplace(node.op, Report::OpCount{node.op}).first->second;
    ++op.count;
    op.supported &= node.refusal.empty();
    report.parameter_count += node.parameter_count;
  }
  for (const auto& entry : ops) report.ops.push_back(entry.second);
  std::ranges::stable_sort(report.ops, std::greater(), &Report::OpCount::count);

  try {
    if (report.blockers.empty()) graph.preview(fetches);
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::Stopped) throw;
    const auto nodes = error.node().empty() ? std::vector<std::string>() : std::vector{error.node()};
    if (error.kind() != Error::Kind::NeedsStatic) report.blockers.push_back({"", nodes, error.what()});
  }
  return report;
}

ir::GraphPtr DeclaredModel::preview(const std::string& signature, const std::vector<std::string>& outputs) {
  const DeclaredGraph& graph = graph_for(signature);
  return graph.preview(outputs.empty() ? graph.default_fetches : outputs);
}

std::unique_ptr<Excerpt> DeclaredModel::excerpt(const Selection& selection, const NamedTensors& constants) {
  expect_no_choice(candidates_for(selection.load.signature));
  return std::make_unique<DeclaredExcerpt>(*this, format_, graph_for(selection.load.signature), selection,
                                           constants);
}

std::unique_ptr<Wiring> DeclaredModel::wiring(const std::string& signature, const std::vector<std::string>&) {
  return std::make_unique<DeclaredWiring>(graph_for(signature));
}

}  // namespace thaw::frontend
