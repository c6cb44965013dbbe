#include "frontends/tensorflow/import/importer.h"

#include "base/stop.h"
#include "frontends/tensorflow/import/walk.h"
#include "reference/interpreter.h"

namespace thaw::tf {
namespace {

struct Traced {
  ir::GraphPtr graph;
  Items results;                               // Their values are gone; see the next.
  std::vector<std::optional<ir::Type>> types;  // Of the results that are tensors.
};

Endpoint find_tensor(const Library& library, const std::string& name) {
  const Endpoint endpoint = library.index().resolve(name);
  if (!endpoint.node) fail("the model refers to {}, which is not in its graph", quote(name));
  return endpoint;
}

// Assets are fed whenever the graph runs, unless the caller has a value of its own.
std::vector<Feed> with_assets(const Library& library, std::vector<Feed> feeds) {
  for (const Asset& asset : library.file().assets) {
    const Endpoint endpoint = library.index().resolve(asset.tensor);
    if (endpoint.node && std::ranges::find(feeds, endpoint, &Feed::endpoint) == feeds.end()) {
      feeds.push_back({endpoint, {}, Tensor::scalar(asset.path)});
    }
  }
  return feeds;
}

Item item_for(Context& context, const Feed& feed, Values::const_iterator& param) {
  if (feed.constant.defined()) return Item::tensor(ir::constant(feed.constant));
  if (feed.type) return Item::tensor(*param++);
  const Error unknown(Error::Kind::NeedsStatic, "the rank of this input is not known until it is fed");
  return Item::blocked(context.obstacles.add(unknown, *feed.endpoint.node));
}

Traced trace(Context& context, const Request& request, const ir::Folding& folding) {
  const std::vector<Feed> feeds = with_assets(context.library, request.feeds);
  std::vector<Endpoint> fed;
  std::vector<ir::Type> params;
  for (const Feed& feed : feeds) {
    fed.push_back(feed.endpoint);
    if (feed.type && !feed.constant.defined()) params.push_back(*feed.type);
  }
  for (const Tensor& weight : request.weights) params.push_back(ir::type_of(weight));
  const Outline outline = make_outline(context.library.index(), fed, request.fetches);

  Traced traced;
  const auto body = [&](const Values& values) {
    Items items;
    auto param = values.begin();
    for (const Feed& feed : feeds) items.push_back(item_for(context, feed, param));
    for (const Tensor& weight : request.weights) context.weights[weight.bytes()] = *param++;
    traced.results = walk(context, outline, items);
    Values results;
    for (const Item& result : traced.results) {
      traced.types.push_back(result.is_tensor() ? std::optional(result.value.type()) : std::nullopt);
      if (result.is_tensor()) results.push_back(result.value);
    }
    return results;
  };
  try {
    traced.graph = ir::trace(params, folding, body);
  } catch (const Fatal& fatal) {
    throw Error(fatal.error);
  }
  return traced;
}

// Imports a node that sets the model up. Whatever state it fails to reach is marked, for those who need it.
ir::GraphPtr trace_setup(Library& library, Mode mode, const std::string& target, std::vector<Feed> feeds) {
  Context context{library, mode};
  const Request request{std::move(feeds), {{find_tensor(library, target).node, kControl}}};
  const Traced traced =
      trace(context, request, mode == Mode::Analyse ? reference::frugal_folding() : reference::folding());
  std::map<int, Error> errors;
  for (const auto& [resource, obstacle] : context.unreached_resources) {
    if (!errors.contains(obstacle.id))
      errors.emplace(obstacle.id, explain(context.obstacles.causes(obstacle), target));
    library.spoil(resource, errors.at(obstacle.id));
  }
  return traced.graph;
}

// A GraphDef cannot declare a saver, but may hold one, which knows of renamed and partitioned variables.
std::optional<Saver> saver_of(const Library& library) {
  if (library.file().saver) return library.file().saver;
  if (!library.index().find("save/Const") || !library.index().find("save/restore_all")) return {};
  return Saver{"save/Const:0", "save/restore_all"};
}

bool has_open_shapes(const Request& request) {
  return std::ranges::any_of(request.feeds, [](const Feed& feed) {
    return !feed.constant.defined() && !(feed.type && feed.type->is_static());
  });
}

void set_up(Library& library, Mode mode) {
  const ModelFile& file = library.file();
  const auto run = [&](const std::string& target, std::vector<Feed> feeds) {
    const ir::GraphPtr graph = trace_setup(library, mode, target, std::move(feeds));
    if (mode == Mode::Load) reference::run(*graph, {});
  };
  if (const std::optional<Saver> saver = saver_of(library); saver && file.checkpoint) {
    const Endpoint filename = find_tensor(library, saver->filename_tensor);
    run(saver->restore_op, {{filename, {}, Tensor::scalar(file.checkpoint->prefix())}});
  }
  for (const std::string& init_op : file.init_ops) run(init_op, {});
}

void check_results(Context& context, const Request& request, const Traced& traced) {
  for (size_t i = 0; i < traced.results.size(); ++i) {
    const Item& result = traced.results[i];
    const Endpoint fetch = request.fetches[i];
    if (result.obstacle) {
      throw explain(context.obstacles.causes(context.obstacle_in(traced.results)), tensor_name(fetch),
                    request.aliases);
    }
    if (result.resource || (traced.types[i] && traced.types[i]->is_list())) {
      fail("{} is a {}, not a tensor\nfetch a tensor that is read from it", quote(tensor_name(fetch)),
           result.resource ? "handle" : "list");
    }
    if (result.is_absent() && fetch.output > 0)
      fail("{} has no output {}", quote(fetch.node->name), fetch.output);
  }
}

}  // namespace

Importer::Importer(const ModelFile& file, const ir::Folding& folding)
    : library_(std::make_unique<Library>(file)), folding_(folding) {}

Importer::Importer(const ModelFile& file, const Importer& owner)
    : library_(std::make_unique<Library>(file, owner.library_->state())), folding_(owner.folding_) {}

Importer::~Importer() = default;

const NodeIndex& Importer::index() const { return library_->index(); }

int Importer::generation() const { return library_->state()->generation; }

void Importer::load() { set_up(*library_, Mode::Load); }

frontend::Lowered Importer::import(const Request& request) {
  int& generation = library_->state()->generation;
  for (;;) {
    Context context{*library_, Mode::Run};
    context.can_learn_feed_shapes = has_open_shapes(request) && !request.may_guess;
    context.is_for_training = request.is_for_training;
    context.is_for_export = request.is_for_export;
    context.knows_every_feed = std::ranges::all_of(request.feeds, &Tensor::defined, &Feed::constant);
    ir::Folding folding = request.folding.value_or(folding_);
    folding.lists = context.knows_every_feed;
    std::optional<Traced> traced;
    try {
      traced = trace(context, request, folding);
    } catch (...) {
      generation += context.outdates_programs;
      throw;
    }
    if (context.outdates_programs) {
      ++generation;
      continue;
    }
    check_results(context, request, *traced);
    frontend::Lowered imported{traced->graph, {}, context.writes_variables};
    for (const Item& result : traced->results) imported.has_value.push_back(result.is_tensor());
    return imported;
  }
}

void Importer::read_all_variables() {
  const Context context{*library_, Mode::Load};
  for (const auto& [name, resource] : library_->state()->resources) {
    poll_stop();
    auto* variable = dynamic_cast<ModelVariable*>(resource.get());
    if (variable && variable->has_supported_type()) variable->load(context);
  }
}

std::vector<RestoredVariable> Importer::restored_variables() const {
  std::vector<RestoredVariable> restored;
  for (const auto& [name, resource] : library_->state()->resources) {
    const auto* variable = dynamic_cast<const ModelVariable*>(resource.get());
    const StoredTensor* source = variable ? variable->source() : nullptr;
    if (source && source->exists())
      restored.push_back({variable->name(), source->key(), source->slice(), variable->value()});
  }
  return restored;
}

Analysis analyse(const ModelFile& file, const Request& request) {
  const auto library = std::make_shared<Library>(file);
  set_up(*library, Mode::Analyse);
  Context context{*library, Mode::Analyse};
  context.can_learn_feed_shapes = has_open_shapes(request);
  const Traced traced = trace(context, request, reference::frugal_folding());

  Analysis analysis{.types = traced.types, .library = library};
  analysis.causes = context.obstacles.causes(context.obstacle_in(traced.results));
  if (analysis.causes.empty()) analysis.graph = traced.graph;
  analysis.nodes.assign(context.nodes.begin(), context.nodes.end());
  for (const ModelVariable* variable : context.variables) {
    analysis.variable_elements +=
        std::clamp<int64_t>(variable->element_count(), 0, INT64_MAX - analysis.variable_elements);
    if (!variable->has_source()) analysis.valueless_variables.push_back(variable->name());
  }
  std::ranges::sort(analysis.valueless_variables);
  return analysis;
}

}  // namespace thaw::tf
