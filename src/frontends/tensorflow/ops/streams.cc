#include "frontends/tensorflow/ops/streams.h"

#include "frontends/tensorflow/import/walk.h"
#include "frontends/tensorflow/ops/list_values.h"

namespace thaw::tf {

size_t Slots::add(const Values& initial) {
  values.insert(values.end(), initial.begin(), initial.end());
  return values.size() - initial.size();
}

void Slots::when(Value condition, FunctionRef<void()> action) {
  std::vector<size_t> changed;
  const auto changed_values = [&] {
    Values chosen;
    for (const size_t slot : changed) chosen.push_back(values[slot]);
    return chosen;
  };
  const auto act = [&] {
    const Values before = values;
    const Override undo(values, before);
    action();
    for (size_t slot = 0; slot < before.size(); ++slot) {
      if (values[slot] != before[slot]) changed.push_back(slot);
    }
    return changed_values();
  };
  const Values results = ir::if_else(condition, act, changed_values);
  for (size_t i = 0; i < changed.size(); ++i) values[changed[i]] = results[i];
}

void Slots::repeat_while(FunctionRef<Value()> condition, FunctionRef<void()> action) {
  values = ir::while_loop(
      Values(values),
      [&](const Values& current) {
        const Override inside(values, current);
        return condition();
      },
      [&](const Values& current) {
        const Override inside(values, current);
        action();
        return values;
      });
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

std::shared_ptr<const Dataset> dataset_of(const OpNode& node, int position) {
  return resource_as<Dataset>(node.scope().input(position), "a dataset");
}

Values give_handle(const OpNode& node, std::shared_ptr<Resource> resource) {
  node.scope().outputs = {Item::handle(std::move(resource))};
  return {};
}

Callback::Callback(const OpNode& node, std::string_view key)
    : context_(node.scope().context), function_(function_of(node, key)) {
  const size_t first = 1 + node.list("Tstate").types.size();
  for (size_t i = 0; i < node.list("Targuments").types.size(); ++i)
    captures_.push_back(node.scope().input(static_cast<int>(first + i)));
}

Items Callback::items(const Values& arguments) const {
  Items given;
  std::ranges::transform(arguments, std::back_inserter(given), Item::tensor);
  given.insert(given.end(), captures_.begin(), captures_.end());
  const Override own_cells(context_.cells, context_.cells);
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
