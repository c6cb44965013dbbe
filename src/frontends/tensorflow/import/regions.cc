#include "frontends/tensorflow/import/regions.h"

#include <cstring>

#include "base/limits.h"
#include "frontends/tensorflow/ops/operands.h"

namespace thaw::tf {
namespace {

using Cells = std::map<CellId, Value>;
using Form = Item::Form;

// These two unwind a region that is being traced. The first says that it must be traced again, now that more
// is known about what it has to pass along.
struct Retry {};
struct Abandon {
  Obstacle obstacle;
};

bool are_equal(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  return a.size() == 0 || a.bytes() == b.bytes() ||
         (is_plain(a.dtype()) && std::memcmp(a.bytes(), b.bytes(), a.byte_size()) == 0);
}

Item cell_item(const Cells& cells, CellId id) {
  const auto found = cells.find(id);
  return found == cells.end() ? Item() : Item::tensor(found->second);
}

// The cells that are older than `age` and have been written since `before`.
std::vector<CellId> written_cells(const Context& context, const Cells& before, int age) {
  std::vector<CellId> written;
  for (const auto& [id, value] : context.cells) {
    if (id.first < age && cell_item(before, id).value != value) written.push_back(id);
  }
  return written;
}

// Returns whether any was new.
bool add_all(std::vector<CellId>& known, const std::vector<CellId>& ids) {
  const size_t count = known.size();
  for (const CellId& id : ids) {
    if (std::ranges::find(known, id) == known.end()) known.push_back(id);
  }
  return known.size() > count;
}

std::vector<CellId> cells_known_to_change(Context& context, const NodeDef& site) {
  std::vector<CellId> cells = context.cells_written_at[&site];
  std::erase_if(cells, [&](CellId id) { return !context.cells.contains(id); });
  return cells;
}

int deeper(const Context& context) {
  if (context.depth >= kMaxNesting) unsupported("control flow is nested more than {} deep", kMaxNesting);
  return context.depth + 1;
}

// Whether the item is a decoded GIF, perhaps converted to another dtype.
bool is_animation(const Item& item) {
  if (!item.is_tensor()) return false;
  const ir::Node* node = item.value.node;
  while (node->kind() == ir::Kind::Cast || node->kind() == ir::Kind::Binary) node = node->inputs[0].node;
  return node->origin && node->origin->op == "DecodeGif";
}

// A branch on a predicate that is known only at run time. Its slots are the sides' items, then the cells that
// either side writes. The side that is traced first may not know all of those, or the type of a value that
// only the other has; then it is traced again.
class DynamicBranch {
 public:
  DynamicBranch(Context& context, const NodeDef& site, size_t count, FunctionRef<Items(bool)> side)
      : context_(context),
        site_(site),
        count_(count),
        side_(side),
        before_(context.cells),
        age_(context.cell_count),
        cells_(cells_known_to_change(context, site)) {}

  Items run(Value predicate) {
    const Override nesting(context_.depth, deeper(context_));
    outside_ = ir::index(0).node->graph;
    for (;;) {
      sides_.clear();
      traced_count_ = 0;
      context_.cell_count = age_;  // So that a cell that a side makes has one id in every trace.
      try {
        const Override restore(context_.cells, before_);
        results_ = ir::if_else(predicate, [&] { return trace(true); }, [&] { return trace(false); });
        break;
      } catch (const Retry&) {
        context_.cells_written_at[&site_] = cells_;
      } catch (const Error& error) {
        if (error.kind() != Error::Kind::NeedsStatic || is_animated_[0] == is_animated_[1]) throw;
        return assume_still_image(predicate);
      }
    }
    if (obstacle_) throw Abandon{obstacle_};
    Items items = join_sides();
    for (size_t i = 0; i < cells_.size(); ++i) {
      if (items[count_ + i].is_tensor()) context_.cells[cells_[i]] = items[count_ + i].value;
    }
    items.resize(count_);
    return items;
  }

 private:
  // What outlives the side's own graph.
  struct Summary {
    Item item;  // Its values are null unless they come from outside.
    Tensor constant;
  };

  // Before TensorFlow 2.4, tf.image.decode_image is a tree of branches, of which the GIF's has one more axis.
  Items assume_still_image(Value predicate) {
    const bool still = !is_animated_[true];
    const Override shapes_are_no_help(context_.can_learn_feed_shapes, false);
    Scope scope{context_, site_, {}};
    assume(OpNode(site_, scope), still ? predicate : ~predicate,
           "this model would give a GIF an axis of frames, which is not supported\nconvert the image to PNG");
    return side_(still);
  }

  Values trace(bool value) {
    context_.cells = before_;
    Items items = side_(value);
    is_animated_[value] = std::ranges::any_of(items, is_animation);
    const bool is_last = ++traced_count_ >= 2;
    if (const Obstacle obstacle = context_.obstacle_in(items)) {
      if (const Error* error = context_.obstacles.bad_input(obstacle); error && !obstacle_)
        throw Error(*error);
      obstacle_ = context_.obstacles.combine(obstacle_, obstacle);
    }
    if (obstacle_ && is_last) throw Abandon{obstacle_};
    if (obstacle_) return {};

    bool is_richer = add_cells(items);
    types_.resize(items.size());
    Values values;
    std::vector<Summary> summaries;
    for (size_t i = 0; i < items.size(); ++i) {
      if (items[i].is_tensor()) is_richer |= !std::exchange(types_[i], items[i].value.type());
      if (types_[i]) values.push_back(items[i].is_tensor() ? items[i].value : filler(*types_[i]));
      summaries.push_back(summarize(items[i]));
    }
    if (is_richer && !sides_.empty()) throw Retry();
    sides_.push_back(std::move(summaries));
    return values;
  }

  bool add_cells(Items& items) {
    bool is_richer = add_all(cells_, written_cells(context_, before_, age_));
    // A cell that the side made matters only if its handle gets out.
    for (const Item& item : items) {
      const auto* cell = dynamic_cast<const Cell*>(item.resource.get());
      if (cell && cell->id().first >= age_) is_richer |= add_all(cells_, {cell->id()});
    }
    for (const CellId& id : cells_) items.push_back(cell_item(context_.cells, id));
    return is_richer;
  }

  Summary summarize(Item item) const {
    const Tensor* constant =
        item.is_tensor() && !item.value.type().is_list() ? item.value.constant() : nullptr;
    for (Value* value : {&item.value, &item.item_shape}) {
      if (*value && value->node->graph != outside_) *value = {};
    }
    return {item, constant ? *constant : Tensor()};
  }

  Items join_sides() const {
    Items items;
    size_t next_result = 0;
    for (size_t i = 0; i < types_.size(); ++i) {
      const Summary& a = sides_.front()[i].item.is_absent() ? sides_.back()[i] : sides_.front()[i];
      const Summary& b = sides_.back()[i].item.is_absent() ? a : sides_.back()[i];
      if (a.item.form != b.item.form || a.item.resource != b.item.resource) {
        needs_static("the branches give different resources");
      }
      Item item = a.item;
      const Value result = types_[i] ? results_.at(next_result++) : Value();
      if (a.constant.defined() && b.constant.defined() && are_equal(a.constant, b.constant)) {
        item.value = ir::constant(a.constant);
      } else if (item.is_tensor() && (!a.item.value || a.item.value != b.item.value)) {
        item.value = result;
      }
      if (a.item.item_shape != b.item.item_shape) item.item_shape = {};
      items.push_back(std::move(item));
    }
    return items;
  }

  Context& context_;
  const NodeDef& site_;
  size_t count_;
  FunctionRef<Items(bool)> side_;
  const Cells before_;
  const int age_;
  const ir::Graph* outside_ = nullptr;

  std::vector<CellId> cells_;
  std::vector<std::optional<ir::Type>> types_;  // Of the slots that are results of the If.
  std::vector<std::vector<Summary>> sides_;     // Those that were traced without failing.
  bool is_animated_[2] = {};                    // By side.
  int traced_count_ = 0;
  Obstacle obstacle_;
  Values results_;
};

// A loop. Its slots are the items, then the cells that the body turns out to write.
class Looper {
 public:
  Looper(Context& context, const NodeDef& site, const Items& initial,
         FunctionRef<Item(const Items&)> condition, FunctionRef<Items(const Items&)> body)
      : context_(context),
        site_(site),
        condition_(condition),
        body_(body),
        initial_(initial),
        count_(initial.size()),
        before_(context.cells),
        age_(context.cell_count),
        cells_(cells_known_to_change(context, site)) {
    for (const CellId& id : cells_) initial_.push_back(cell_item(before_, id));
  }

  Items run() {
    const Override nesting(context_.depth, deeper(context_));
    if (context_.ambient) search({initial_.begin(), initial_.begin() + count_}, context_.ambient);
    for (;;) {
      Values initial;
      for (const Item& item : initial_) {
        if (item.is_tensor()) initial.push_back(item.value);
      }
      try {
        Values results;
        {
          const Override restore(context_.cells, before_);
          results = ir::while_loop(
              initial, [&](const Values& values) { return trace_condition(values); },
              [&](const Values& values) { return trace_body(values); });
        }
        return enter(results);
      } catch (const Retry&) {
        context_.cells_written_at[&site_] = cells_;
        for (const auto& [slot, type] : unfilled_) initial_[slot] = Item::tensor(filler(type));
        unfilled_.clear();
      }
    }
  }

 private:
  bool is_carried(size_t slot) const { return initial_[slot].is_tensor(); }

  // Sets the cells, and returns the items, that the carried values stand for.
  Items enter(const Values& values) {
    Items items = initial_;
    for (size_t i = 0, next = 0; i < items.size(); ++i) {
      if (is_carried(i)) items[i].value = values.at(next++);
    }
    context_.cells = before_;
    for (size_t i = 0; i < cells_.size(); ++i) context_.cells[cells_[i]] = items[count_ + i].value;
    items.resize(count_);
    return items;
  }

  [[noreturn]] void search(const Items& items, Obstacle obstacle) {
    const Override searching(context_.ambient, obstacle);
    Items found = {condition_(items)};
    for (const Item& item : body_(items)) found.push_back(item);
    throw Abandon{context_.obstacles.combine(obstacle, context_.obstacle_in(found))};
  }

  Value trace_condition(const Values& values) {
    const Items items = enter(values);
    const Cells on_entry = context_.cells;
    const Item predicate = context_.dereference(condition_(items));
    if (predicate.obstacle) search(items, predicate.obstacle);
    if (!predicate.is_tensor()) fail("the loop's condition has no value");
    if (!written_cells(context_, on_entry, age_).empty())
      unsupported(
          "the loop's condition writes to a TensorArray, or moves on an iterator or a dataset's seeded "
          "random op");
    return to_bool(predicate.value);
  }

  Values trace_body(const Values& values) {
    const Items current = enter(values);
    const Cells on_entry = context_.cells;
    Items next = body_(current);
    Obstacle obstacle;
    for (size_t i = 0; i < count_; ++i) {
      if (current[i].form != Form::Reference) next[i] = context_.dereference(next[i]);
      if (next[i].obstacle != current[i].obstacle)
        obstacle = context_.obstacles.combine(obstacle, next[i].obstacle);
    }
    if (obstacle) {
      if (const Error* error = context_.obstacles.bad_input(obstacle)) throw Error(*error);
      search(current, obstacle);
    }

    bool is_richer = add_all(cells_, written_cells(context_, on_entry, age_));
    for (size_t i = 0; i < cells_.size(); ++i) {
      next.push_back(cell_item(context_.cells, cells_[i]));
      if (count_ + i == initial_.size()) initial_.push_back(cell_item(before_, cells_[i]));
    }
    Values results;
    for (size_t i = 0; i < next.size(); ++i) {
      is_richer |= reconcile(i, next[i]);
      if (is_carried(i))
        results.push_back(next[i].is_tensor() ? next[i].value : filler(initial_[i].value.type()));
    }
    if (is_richer) throw Retry();
    return results;
  }

  // Returns whether the slot's initial item has to change to allow for the next.
  bool reconcile(size_t slot, const Item& next) {
    Item& initial = initial_[slot];
    if (next.is_absent() || initial.obstacle) return false;
    if (initial.resource && initial.resource != next.resource) {
      unsupported("a resource handle changes from one iteration to the next");
    }
    if (initial.is_absent() && next.is_tensor()) {
      unfilled_.emplace_back(slot, next.value.type());
      return true;
    }
    if (initial.form != next.form) unsupported("a loop variable changes between a tensor and a handle");
    return initial.item_shape != next.item_shape && std::exchange(initial.item_shape, {});
  }

  Context& context_;
  const NodeDef& site_;
  FunctionRef<Item(const Items&)> condition_;
  FunctionRef<Items(const Items&)> body_;
  Items initial_;
  const size_t count_;
  const Cells before_;
  const int age_;
  std::vector<CellId> cells_;
  std::vector<std::pair<size_t, ir::Type>> unfilled_;  // Slots that are absent at first, and then are not.
};

Items unless_blocked(Context& context, const NodeDef& site, size_t count, FunctionRef<Items()> make) {
  try {
    return make();
  } catch (const Abandon& abandoned) {
    return Items(count, Item::blocked(abandoned.obstacle));
  } catch (const Error& error) {
    return Items(count, Item::blocked(context.obstacles.add(error, site)));
  }
}

bool needs_more(Context& context, const Items& results) {
  return std::ranges::any_of(context.obstacles.causes(context.obstacle_in(results)), [](const Cause& cause) {
    return cause.error && cause.error->kind() == Error::Kind::NeedsStatic;
  });
}

// Lowers each iteration by itself while it is known to happen, so that its values are constants. `resume`
// makes a loop of the rest.
Items unroll(Context& context, const NodeDef& site, Items items, FunctionRef<Item(const Items&)> condition,
             FunctionRef<Items(const Items&)> body, FunctionRef<Items(const Items&)> resume) {
  // The lists that a loop fills take the square of this.
  constexpr int kMostIterations = 1024;
  const auto advance = [&] {
    Items next = body(items);
    for (size_t i = 0; i < items.size(); ++i) {
      if (items[i].form != Form::Reference) next[i] = context.dereference(next[i]);
      if (next[i].obstacle != items[i].obstacle) throw Abandon{next[i].obstacle};
    }
    return next;
  };
  for (int count = 0;; ++count, items = advance()) {
    const Item predicate = context.dereference(condition(items));
    if (count == kMostIterations || !predicate.is_tensor() ||
        ir::known_elements(to_bool(predicate.value))[0] != 1)
      return branch(context, site, predicate, items.size(),
                    [&](bool goes_on) { return goes_on ? resume(advance()) : items; });
  }
}

}  // namespace

Items branch(Context& context, const NodeDef& site, const Item& predicate, size_t count,
             FunctionRef<Items(bool)> side) {
  return unless_blocked(context, site, count, [&] {
    Obstacle obstacle = context.obstacles.combine(context.ambient, predicate.obstacle);
    if (!predicate.obstacle) {
      const Item test = context.dereference(predicate);
      if (!test.is_tensor()) fail("the predicate has no value");
      const Value truth = to_bool(test.value);
      if (const std::optional<int64_t> known = ir::known_elements(truth)[0]) return side(*known != 0);
      if (!obstacle) return DynamicBranch(context, site, count, side).run(truth);
    }
    const Override searching(context.ambient, obstacle);
    for (const bool value : {true, false})
      obstacle = context.obstacles.combine(obstacle, context.obstacle_in(side(value)));
    throw Abandon{obstacle};
  });
}

Items loop(Context& context, const NodeDef& site, const Items& initial,
           FunctionRef<Item(const Items&)> condition, FunctionRef<Items(const Items&)> body) {
  const auto from = [&](const Items& items) {
    return unless_blocked(context, site, items.size(),
                          [&] { return Looper(context, site, items, condition, body).run(); });
  };
  if (!context.knows_every_feed || context.ambient) return from(initial);
  {
    const Override no_guesses(context.can_learn_feed_shapes, true);
    if (Items results = from(initial); !needs_more(context, results)) return results;
  }
  return unless_blocked(context, site, initial.size(),
                        [&] { return unroll(context, site, initial, condition, body, from); });
}

Value filler(const ir::Type& type) {
  if (type.is_list()) {
    const PartialShape shape = type.form == ir::Type::Form::List ? type.shape : PartialShape();
    return ir::apply(ir::ListNew{type.dtype, shape}, {ir::index(0)});
  }
  Shape shape = type.shape;
  std::ranges::replace(shape, kUnknown, 0);
  return ir::zeros(type.dtype, ir::indices(shape));
}

Value to_bool(Value x) {
  if (x.rank() > 0) return ir::size_of(x) > 0;
  return x.dtype() == DType::Bool ? x : ir::not_equal(x, ir::zeros_like(x));
}

}  // namespace thaw::tf
