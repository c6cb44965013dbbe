#include "frontends/tensorflow/frontend.h"

#include <filesystem>
#include <mutex>
#include <set>

#include "frontends/common/own_files.h"
#include "frontends/tensorflow/excerpt.h"
#include "frontends/tensorflow/files/argument_order.h"
#include "frontends/tensorflow/files/locate.h"
#include "frontends/tensorflow/interface.h"
#include "frontends/tensorflow/report.h"
#include "frontends/tensorflow/wiring.h"
#include "frontends/tensorflow/write/graph_def.h"
#include "reference/interpreter.h"

namespace thaw::tf {
namespace {

using frontend::Specialization;

// The model with its calls inlined, in which the tensors inside functions have names. It shares the state.
struct InlinedModel {
  InlinedModel(ModelFile original, const Importer& owner)
      : file(std::move(original)), importer(with_calls_inlined(file), owner) {}

  static const ModelFile& with_calls_inlined(ModelFile& file) {
    inline_all_calls(file.graph);
    return file;
  }

  ModelFile file;
  Importer importer;
};

class TensorFlowModel final : public frontend::Frontend {
 public:
  TensorFlowModel(ModelFile read, const LoadOptions& options)
      : file(std::move(read)),
        importer(file, reference::folding(!options.fold_constants)),
        has_named_weights_(!options.checkpoint.empty()) {}

  std::vector<thaw::Signature> signatures() const override { return signatures_of(file); }

  std::unique_ptr<frontend::EntryPoint> open(const std::string& signature) override;

  void initialize() override {
    preload_constants(file.graph);
    importer.load();
  }

  int generation() const override { return importer.generation(); }

  frontend::Files files() const override {
    frontend::Files files{{file.path},
                          file.checkpoint ? file.checkpoint->prefix() : "",
                          file.tags,
                          file.is_tensorflows_own ? "tensorflow" : ""};
    files.paths.insert(files.paths.end(), file.shards.begin(), file.shards.end());
    for (const Asset& asset : file.assets) files.paths.push_back(asset.path);
    return files;
  }

  frontend::CopyPlan copy_plan() const override;

  void expect_unchanged_files() const override { file.own_files->expect_unchanged(); }

  void read_all_weights() override {
    importer.read_all_variables();
    if (!file.checkpoint) return;
    // Nothing needs the other entries, but damage to them shows that a copy is unfinished.
    std::set<std::string> read;
    for (const RestoredVariable& variable : importer.restored_variables()) read.insert(variable.key);
    for (const Checkpoint::Entry& entry : file.checkpoint->entries()) {
      if (entry.type.dtype() && !read.contains(entry.key)) file.checkpoint->read(entry.key);
    }
  }

  bool tolerates_other_shapes() const override { return true; }

  Report report(const std::string& signature, const std::vector<std::string>& outputs) override {
    return report_on(file, signature, outputs);
  }

  ir::GraphPtr preview(const std::string& signature, const std::vector<std::string>& outputs) override {
    return preview_of(file, signature, outputs);
  }

  std::unique_ptr<frontend::Excerpt> excerpt(const Selection& selection,
                                             const NamedTensors& constants) override {
    return excerpt_of(file, selection, constants);
  }

  std::unique_ptr<frontend::Wiring> wiring(const std::string&,
                                           const std::vector<std::string>& tensors) override {
    const auto is_inner = [&](const std::string& name) { return is_inside_call(importer.index(), name); };
    return wiring_of(std::ranges::any_of(tensors, is_inner) ? inlined().file.graph : file.graph);
  }

  // Made on first use: it takes as long as a load, and few callers look inside.
  InlinedModel& inlined() {
    const std::lock_guard lock(mutex_);
    if (!inlined_) inlined_.emplace(file, importer);
    return *inlined_;
  }

  const ModelFile file;
  Importer importer;

 private:
  const bool has_named_weights_;
  std::mutex mutex_;
  std::optional<InlinedModel> inlined_;
};

frontend::Lowering lower_with(Importer& importer, const Interface& interface,
                              const frontend::Request& wanted) {
  Request request{.folding = wanted.folding, .may_guess = wanted.may_guess};
  for (const frontend::Feed& feed : wanted.feeds)
    request.feeds.push_back({interface.find_feed(feed.name), feed.type, feed.value});
  interface.complete(request, wanted.fetches);
  try {
    return importer.import(request);
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::NeedsStatic) return frontend::Needs{Specialization::Everything, error};
    // An op that is not supported may be in a branch that these feeds do not take.
    if (error.kind() == Error::Kind::Unsupported)
      return frontend::Needs{Specialization::SmallIntegers, error};
    if (error.kind() == Error::Kind::BadInput && wanted.may_guess)
      return frontend::Needs{Specialization::Shapes, error};
    throw;
  }
}

class TensorFlowEntryPoint final : public frontend::EntryPoint {
 public:
  TensorFlowEntryPoint(TensorFlowModel& model, const std::string& signature)
      : model_(model), signature_(signature), outer_(model.file, model.importer.index(), signature) {}

  const std::vector<TensorSpec>& inputs() const override { return outer_.inputs(); }
  const std::vector<TensorSpec>& outputs() const override { return outer_.outputs(); }
  const std::vector<std::string>& default_fetches() const override { return outer_.default_fetches(); }

  std::vector<std::string> argument_order() const override {
    if (!outer_.signature()) return {};
    return tf::argument_order(model_.file.graph, *outer_.signature());
  }

  TensorSpec describe(const std::string& name) const override { return interface_for(name).describe(name); }

  TensorSpec requirement_for(const std::string& name) const override {
    return interface_for(name).requirement_for(name);
  }

  std::string recorded_pixel_range(const std::string& input) const override {
    const NodeIndex& index = model_.importer.index();
    return is_inside_call(index, input) ? "" : tf::recorded_pixel_range(index, outer_.find_feed(input));
  }

  std::string recorded_labels(const std::string& output) const override {
    const NodeIndex& index = model_.importer.index();
    return is_inside_call(index, output) ? "" : tf::recorded_labels(index, outer_.find_fetch(output));
  }

  frontend::Lowering lower(const frontend::Request& request) override {
    const auto is_inner = [&](const std::string& name) {
      return is_inside_call(model_.importer.index(), name);
    };
    if (std::ranges::any_of(request.fetches, is_inner) ||
        std::ranges::any_of(request.feeds, is_inner, &frontend::Feed::name))
      return lower_with(model_.inlined().importer, inner(), request);
    return lower_with(model_.importer, outer_, request);
  }

 private:
  const Interface& interface_for(const std::string& name) const {
    return is_inside_call(model_.importer.index(), name) ? inner() : outer_;
  }

  const Interface& inner() const {
    const InlinedModel& inlined = model_.inlined();
    const std::lock_guard lock(mutex_);
    if (!inner_) inner_.emplace(inlined.file, inlined.importer.index(), signature_);
    return *inner_;
  }

  TensorFlowModel& model_;
  const std::string signature_;
  const Interface outer_;
  mutable std::mutex mutex_;
  mutable std::optional<Interface> inner_;
};

std::unique_ptr<frontend::EntryPoint> TensorFlowModel::open(const std::string& signature) {
  return std::make_unique<TensorFlowEntryPoint>(*this, signature);
}

frontend::CopyPlan TensorFlowModel::copy_plan() const {
  namespace fs = std::filesystem;
  const bool is_saved_model = file.format.starts_with("SavedModel");
  const fs::path graph = file.path, home = "model";
  if (!is_saved_model && !file.checkpoint && file.assets.empty())
    return {{{graph, "model" + graph.extension().string()}}};
  frontend::CopyPlan plan{{{graph, home / graph.filename()}}};
  for (const Asset& asset : file.assets)
    plan.parts.push_back({asset.path, home / "assets" / fs::path(asset.path).filename()});
  if (!file.checkpoint) return plan;
  const fs::path prefix = file.checkpoint->prefix(), place = is_saved_model ? home / "variables" : home;
  for (const fs::path weights : weight_files(prefix))
    plan.parts.push_back({weights, place / weights.filename()});
  if (!is_saved_model || has_named_weights_) plan.checkpoint = place / prefix.filename();
  return plan;
}

}  // namespace

std::unique_ptr<frontend::Frontend> open_model(const std::string& path, const LoadOptions& options) {
  return open_model(load_file(path, options), options);
}

std::unique_ptr<frontend::Frontend> open_model(ModelFile file, const LoadOptions& options) {
  return std::make_unique<TensorFlowModel>(std::move(file), options);
}

}  // namespace thaw::tf
