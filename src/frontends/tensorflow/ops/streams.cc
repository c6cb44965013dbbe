#include "frontends/tensorflow/ops/streams.h"

#include "frontends/tensorflow/import/walk.h"
#include "frontends/tensorflow/ops/list_values.h"
#include "frontends/tensorflow/ops/random.h"

namespace thaw::tf {
namespace {

void add_effects(const ir::Graph& graph, Effects& effects) {
  for (const auto& node : graph.nodes) {
    const auto* host = node->op.get_if<ir::Host>();
    effects.reads_variables |= node->kind() == ir::Kind::ReadVar;
    effects.changes_state |=
        node->kind() == ir::Kind::WriteVar ||
        (host && host->effect == ir::Host::Effect::Writes && host->id.fn == ir::HostFn::Other);
    for (const auto& region : node->regions) add_effects(*region, effects);
  }
}

}  // namespace

size_t Slots::add(const Values& initial) {
  values.insert(values.end(), initial.begin(), initial.end());
  return values.size() - initial.size();
}

// The slots, and then the present values of the cells that `cells` has.
Values Slots::with_cells(const std::map<CellId, Value>& cells) const {
  Values all = values;
  for (const auto& [id, value] : cells) {
    if (value) all.push_back(context.cells.at(id));
  }
  return all;
}

void Slots::restore(const Values& all, const std::map<CellId, Value>& cells) {
  auto next = all.begin();
  for (Value& slot : values) slot = *next++;
  context.cells = cells;
  for (auto& [id, value] : context.cells) {
    if (value) value = *next++;
  }
}

void Slots::when(Value condition, FunctionRef<void()> action) {
  const auto cells = context.cells;
  Values all = with_cells(cells);
  std::vector<size_t> changed;
  const auto changed_in = [&](const Values& from) {
    Values chosen;
    for (const size_t place : changed) chosen.push_back(from[place]);
    return chosen;
  };
  const auto act = [&] {
    const Override undo(values, values);
    const Override undo_cells(context.cells, cells);
    action();
    const Values after = with_cells(cells);
    for (size_t place = 0; place < all.size(); ++place) {
      if (after[place] != all[place]) changed.push_back(place);
    }
    return changed_in(after);
  };
  const Values results = ir::if_else(condition, act, [&] { return changed_in(all); });
  for (size_t i = 0; i < changed.size(); ++i) all[changed[i]] = results[i];
  restore(all, cells);
}

void Slots::repeat_while(FunctionRef<Value()> condition, FunctionRef<void()> action) {
  const auto cells = context.cells;
  const auto starting_at = [&](const auto& code) {
    return [&, code](const Values& current) {
      const Override undo(values, values);
      const Override undo_cells(context.cells, cells);
      restore(current, cells);
      return code();
    };
  };
  const auto body = [&] {
    action();
    return with_cells(cells);
  };
  restore(ir::while_loop(with_cells(cells), starting_at(condition), starting_at(body)), cells);
}

Buffer::Buffer(Slots& slots, const std::vector<TfType>& parts) : slots_(&slots) {
  if (parts.empty()) fail("the types of a dataset's elements are missing");
  for (const TfType type : parts)
    empty_.push_back(lists::new_list(lists::item_dtype(type), {}, ir::index(0)));
  first_ = slots.add(empty_);
}

Value Buffer::size() const { return lists::length_of((*slots_)[first_]); }

Values Buffer::at(Value position) const {
  Values element;
  for (const Value list : lists()) element.push_back(lists::get(list, position));
  return element;
}

Values Buffer::lists() const {
  const auto own = std::span(slots_->values).subspan(first_, empty_.size());
  return {own.begin(), own.end()};
}

void Buffer::push(const Values& element) const {
  if (element.size() != empty_.size()) fail("an element has {} parts, not {}", element.size(), empty_.size());
  for (size_t i = 0; i < element.size(); ++i)
    (*slots_)[first_ + i] = lists::push((*slots_)[first_ + i], element[i]);
}

void Buffer::assign(const Values& lists) const {
  for (size_t i = 0; i < empty_.size(); ++i) (*slots_)[first_ + i] = lists.at(i);
}

void Buffer::clear() const { assign(empty_); }

Buffer read_up_to(Value most, const Stream& stream, const std::vector<TfType>& parts, Slots& slots) {
  Buffer buffer(slots, parts);
  slots.repeat_while([&] { return ~stream.is_done() & (buffer.size() < most); },
                     [&] { stream.step([&](const Values& element) { buffer.push(element); }); });
  return buffer;
}

// The reading is traced in the condition of a loop, which is abandoned before it joins the graph.
Effects effects_of(const Stream& stream, const std::vector<TfType>& parts, Slots& slots) {
  struct Abandon {};
  Effects effects;
  const auto rehearse = [&](const Values&) -> Value {
    const auto cells = slots.context.cells;
    const Override undo(slots.values, slots.values);
    const Override undo_cells(slots.context.cells, cells);
    read_up_to(ir::index(INT64_MAX), stream, parts, slots);
    effects.changes_state = slots.context.cells != cells;
    add_effects(*ir::index(0).node->graph, effects);
    throw Abandon();
  };
  try {
    ir::while_loop({}, rehearse, [](const Values& none) { return none; });
  } catch (const Abandon&) {
    return effects;
  }
  throw std::logic_error("a loop's condition was not traced");
}

std::shared_ptr<const Dataset> dataset_of(const OpNode& node, int position) {
  return resource_as<Dataset>(node.scope().input(position), "a dataset");
}

Values give_handle(const OpNode& node, std::shared_ptr<Resource> resource) {
  node.scope().outputs = {Item::handle(std::move(resource))};
  return {};
}

Callback::Callback(const OpNode& node, std::string_view key)
    : context_(node.scope().context),
      function_(function_of(node, key)),
      site_(context_.call_site + node.name() + "/"),
      random_positions_(context_.random_positions) {
  const size_t first = 1 + node.list("Tstate").types.size();
  for (size_t i = 0; i < node.list("Targuments").types.size(); ++i)
    captures_.push_back(node.scope().input(static_cast<int>(first + i)));
}

Callback Callback::opened_in(const Slots& slots) const {
  Callback opened = *this;
  if (slots.random_positions) {
    slots.random_positions->add_stage(site_, slots.values.size());
    opened.random_positions_ = slots.random_positions;
  }
  return opened;
}

Items Callback::items(const Values& arguments) const {
  const Override site(context_.call_site, site_);
  const Override reading(context_.random_positions, random_positions_);
  Items given;
  std::ranges::transform(arguments, std::back_inserter(given), Item::tensor);
  given.insert(given.end(), captures_.begin(), captures_.end());
  Items results = call(context_, function_, given, std::vector(function_.def().outputs.size(), true));
  if (const Obstacle obstacle = context_.obstacle_in(results))
    throw explain(context_.obstacles.causes(obstacle), function_.def().name);
  results.pop_back();
  if (results.empty()) fail("the function {} has no result", quote(function_.def().name));
  return results;
}

Values Callback::operator()(const Values& arguments) const {
  Values results;
  for (const Item& item : items(arguments)) {
    if (!item.is_tensor()) unsupported("the elements of a dataset must be tensors");
    results.push_back(item.value);
  }
  return results;
}

Values Callback::update(Slots& slots, size_t first, size_t count, const Values& element) const {
  Values arguments;
  for (size_t i = 0; i < count; ++i) arguments.push_back(slots[first + i]);
  arguments.insert(arguments.end(), element.begin(), element.end());
  const Values results = (*this)(arguments);
  if (results.size() < count)
    fail("the function gives {} values, but its state has {}", results.size(), count);
  for (size_t i = 0; i < count; ++i) slots[first + i] = results[i];
  return {results.begin() + static_cast<ptrdiff_t>(count), results.end()};
}

Values state_of(const OpNode& node) {
  return node.inputs(1, static_cast<int>(node.list("Tstate").types.size()));
}

}  // namespace thaw::tf
