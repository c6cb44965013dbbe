// tf.data pipelines over tensors, which become loops.
//
// A dataset exists only during import. It is a count, and a function that emits the code for the element at a
// position. So nothing is computed that no reader asks for, and a dataset may be endless. Only those whose
// positions depend on the data, as a filter's do, collect their elements in lists first.

#include "frontends/tensorflow/import/regions.h"
#include "frontends/tensorflow/import/walk.h"
#include "frontends/tensorflow/ops/list_values.h"
#include "frontends/tensorflow/ops/operands.h"

namespace thaw::tf {
namespace {

using namespace ir;

constexpr int64_t kEndless = int64_t{1} << 61;

struct Dataset final : Resource {
  Dataset(Value count, std::function<Values(Value)> at) : count(count), at(std::move(at)) {}

  Value count;  // At most kEndless.
  std::function<Values(Value position)> at;
};
using DatasetPtr = std::shared_ptr<const Dataset>;

template <class T>
std::shared_ptr<T> resource_as(const Item& item, std::string_view what) {
  auto resource = std::dynamic_pointer_cast<T>(item.resource);
  if (!resource) unsupported("an input is not {} that the same call makes", what);
  return resource;
}

DatasetPtr dataset_of(const OpNode& node, int position = 0) {
  return resource_as<Dataset>(node.scope().input(position), "a dataset");
}

Values give(const OpNode& node, std::shared_ptr<Resource> resource) {
  node.scope().outputs = {Item::handle(std::move(resource))};
  return {};
}

Values give(const OpNode& node, Value count, std::function<Values(Value)> at) {
  return give(node, std::make_shared<Dataset>(minimum(count, index(kEndless)), std::move(at)));
}

Value is_endless(const Dataset& dataset) { return dataset.count >= index(kEndless); }

// `count` of a dataset that is made from `source`, and is endless if that is.
Value unless_endless(const Dataset& source, Value count) {
  return select(is_endless(source), source.count, count);
}

Value groups_of(Value count, Value size) { return floor_div(count - 1, size) + 1; }

// A function of elements, with the values that it captures.
class Callback {
 public:
  Callback(const OpNode& node, std::string_view key, int first_capture)
      : context_(node.scope().context), function_(function_of(node, key)) {
    for (size_t i = 0; i < node.list("Targuments").types.size(); ++i)
      captures_.push_back(node.scope().input(first_capture + static_cast<int>(i)));
  }

  Items items(const Values& element) const {
    Items arguments;
    for (const Value part : element) arguments.push_back(Item::tensor(part));
    arguments.insert(arguments.end(), captures_.begin(), captures_.end());
    const Override own_cells(context_.cells, context_.cells);
    Items results = call(context_, function_, arguments, std::vector(function_.def().outputs.size(), true));
    if (const Obstacle obstacle = context_.obstacle_in(results))
      throw explain(context_.obstacles.causes(obstacle), function_.def().name);
    results.pop_back();
    return results;
  }

  Values operator()(const Values& element) const {
    Values results;
    for (const Item& item : items(element)) {
      if (!item.is_tensor()) unsupported("the elements of a dataset must be tensors");
      results.push_back(item.value);
    }
    return results;
  }

  Value holds_for(const Values& element) const {
    const Values results = (*this)(element);
    if (results.size() != 1) fail("a predicate must have one result");
    return results[0];
  }

 private:
  Context& context_;
  Function& function_;
  Items captures_;
};

// `step` takes a position and the state.
Values fold(Value count, Values state, FunctionRef<Values(Value, Values)> step) {
  check(count < index(kEndless), "a dataset that repeats for ever cannot be read to its end");
  state.push_back(index(0));
  state = while_loop(
      state, [&](const Values& v) { return v.back() < count; },
      [&](const Values& v) {
        Values next = step(v.back(), {v.begin(), v.end() - 1});
        next.push_back(v.back() + 1);
        return next;
      });
  state.pop_back();
  return state;
}

// A list for each part of the node's elements. Sparse and ragged parts are encoded as strings.
Values empty_lists(const OpNode& node) {
  Values parts;
  for (const TfType type :
       node.list(node.op().starts_with("Padded") ? "Toutput_types" : "output_types").types)
    parts.push_back(lists::new_list(lists::item_dtype(type), {}, index(0)));
  if (parts.empty()) fail("the attribute \"output_types\" is missing");
  return parts;
}

Values with_element(Values parts, const Values& element) {
  if (element.size() != parts.size()) fail("an element has {} parts, not {}", element.size(), parts.size());
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = lists::push(parts[i], element[i]);
  return parts;
}

Values with_all(const Values& parts, const Dataset& dataset) {
  return fold(dataset.count, parts,
              [&](Value i, Values so_far) { return with_element(so_far, dataset.at(i)); });
}

Values give_lists(const OpNode& node, Values parts) {
  // A list that nothing is ever added to has no rank, and its readers are lowered all the same.
  const std::vector<PartialShape>& declared = node.list("output_shapes").shapes;
  for (size_t i = 0; i < std::min(parts.size(), declared.size()); ++i) {
    if (parts[i].type().form == Type::Form::BlankList)
      parts[i] = lists::new_list(parts[i].dtype(), declared[i], index(0));
  }
  return give(node, lists::length_of(parts[0]), [parts](Value i) {
    Values element;
    for (const Value list : parts) element.push_back(lists::get(list, i));
    return element;
  });
}

// Sources

std::shared_ptr<Dataset> rows_of(const Values& tensors) {
  if (tensors.empty()) fail("there is no tensor to slice");
  for (const Value x : tensors)
    require_same_size(with_rank_at_least(x, 1, "a tensor to slice"), 0, tensors[0], 0, "the numbers of rows");
  return std::make_shared<Dataset>(size_of(tensors[0], 0), [tensors](Value i) {
    Values element;
    for (const Value x : tensors) element.push_back(gather(x, i));
    return element;
  });
}

Values lower_tensors(const OpNode& node) {
  return give(node, index(1), [element = node.inputs()](Value) { return element; });
}

Values lower_range(const OpNode& node) {
  const Value start = as_index(node[0]), stop = as_index(node[1]), step = as_index(node[2]);
  check(not_equal(step, 0), "the step must not be 0");
  // enumerate() counts up to the largest integer, and the distance to that may not be one.
  const Value rises = step > 0, last = select(rises, stop - start, start - stop) - 1;
  const Value count = where(last < 0, index(kEndless), floor_div(last, maximum(abs(step), 1)) + 1);
  const DType dtype = node.dtype("output_types", DType::I64);
  return give(node, where(select(rises, start<stop, start> stop), count, 0),
              [=](Value i) { return Values{cast(start + i * step, dtype)}; });
}

// Choosing and joining elements

Value count_or_all(Value given, const Dataset& source) {
  return select(as_index(given) < 0, source.count, minimum(as_index(given), source.count));
}

Values lower_take(const OpNode& node) {
  const DatasetPtr source = dataset_of(node);
  return give(node, count_or_all(node[1], *source), source->at);
}

Values lower_skip(const OpNode& node) {
  const DatasetPtr source = dataset_of(node);
  const Value skipped = count_or_all(node[1], *source);
  return give(node, unless_endless(*source, source->count - skipped),
              [=](Value i) { return source->at(i + skipped); });
}

Values lower_shard(const OpNode& node) {
  const DatasetPtr source = dataset_of(node);
  const Value shards = as_index(node[1]), first = as_index(node[2]);
  check((first >= 0) & (first < shards), "there is no such shard; its index and their number are",
        {first, shards});
  return give(node, unless_endless(*source, groups_of(source->count - first, shards)),
              [=](Value i) { return source->at(first + i * shards); });
}

Values lower_repeat(const OpNode& node) {
  const DatasetPtr source = dataset_of(node);
  const Value times = as_index(node[1]), period = maximum(source->count, 1);
  const Value most = groups_of(index(kEndless), period);
  return give(node, source->count * select(times < 0, most, minimum(times, most)),
              [=](Value i) { return source->at(floor_mod(i, period)); });
}

Values lower_concatenate(const OpNode& node) {
  const DatasetPtr first = dataset_of(node, 0), second = dataset_of(node, 1);
  return give(node, first->count + second->count, [=](Value i) {
    return if_else(
        i < first->count, [&] { return first->at(i); }, [&] { return second->at(i - first->count); });
  });
}

Values lower_zip(const OpNode& node) {
  std::vector<DatasetPtr> sources;
  Value count = index(kEndless);
  for (int i = 0; i < node.input_count(); ++i)
    count = minimum(count, sources.emplace_back(dataset_of(node, i))->count);
  return give(node, count, [sources](Value i) {
    Values element;
    for (const DatasetPtr& source : sources) std::ranges::copy(source->at(i), std::back_inserter(element));
    return element;
  });
}

// Batches

// `join` makes one tensor of the list of a part's values.
Values give_batches(const OpNode& node, bool has_drop_flag, std::function<Value(size_t, Value)> join) {
  const DatasetPtr source = dataset_of(node);
  const Value size = as_index(node[1]);
  check(size > 0, "the batch size must be positive, not", {size});
  const Value drops = has_drop_flag ? node[node.input_count() - 1] : scalar(DType::Bool, 0);
  const Value count = select(drops, floor_div(source->count, size), groups_of(source->count, size));
  return give(node, unless_endless(*source, count), [=, empty = empty_lists(node)](Value i) {
    const Value length = known_elements(drops)[0] == 1 ? size : minimum(size, source->count - i * size);
    Values parts = with_all(empty, {length, [&](Value j) { return source->at(i * size + j); }});
    for (size_t part = 0; part < parts.size(); ++part) {
      const Value batch = join(part, parts[part]);
      parts[part] = reshape(batch, make_shape({length, shape_of(batch, 1, batch.rank())}));
    }
    return parts;
  });
}

Values lower_batch(const OpNode& node) {
  return give_batches(node, node.op() != "BatchDataset",
                      [](size_t, Value list) { return lists::stack(list, {}); });
}

// To the given sizes, or where those are negative to the largest.
Value stack_padded(Value list, Value sizes, Value fill) {
  if (list.rank() == 0) return lists::stack(list, {});
  const Value count = lists::length_of(list), none = indices(Shape(list.rank()));
  const Value largest = fold(count, {none}, [&](Value i, Values so_far) {
    return Values{maximum(so_far[0], shape_of(lists::get(list, i)))};
  })[0];
  const Value shape = select(sizes < 0, largest, sizes);
  check(shape >= largest, "an element is larger than the shape to pad it to; they are", {largest, shape});
  const Value padded =
      lists::repeat(count, lists::new_list(list.dtype(), {}, index(0)), [&](Value done, Value i) {
        const Value item = lists::get(list, i);
        return lists::push(done, pad(item, stack({none, shape - shape_of(item)}, 1), fill));
      });
  return lists::stack(padded, {});
}

Values lower_padded_batch(const OpNode& node) {
  const int parts = static_cast<int>(output_count(node, "N", 1));
  const Values shapes = node.inputs(2, parts), fills = node.inputs(2 + parts, parts);
  return give_batches(node, node.op().ends_with("V2"), [=](size_t part, Value list) {
    return stack_padded(list, shapes.at(part), fills.at(part));
  });
}

// Functions of elements

Values lower_map(const OpNode& node) {
  const DatasetPtr source = dataset_of(node);
  return give(node, source->count,
              [source, map = Callback(node, "f", 1)](Value i) { return map(source->at(i)); });
}

// Collects what `add` makes of each element.
Values give_collected(const OpNode& node,
                      FunctionRef<Values(const Values& parts, const Values& element)> add) {
  const DatasetPtr source = dataset_of(node);
  return give_lists(node, fold(source->count, empty_lists(node),
                               [&](Value i, Values parts) { return add(parts, source->at(i)); }));
}

Values lower_filter(const OpNode& node) {
  const Callback predicate(node, "predicate", 1);
  return give_collected(node, [&](const Values& parts, const Values& element) {
    return if_else(
        predicate.holds_for(element), [&] { return with_element(parts, element); }, [&] { return parts; });
  });
}

Values lower_unbatch(const OpNode& node) {
  return give_collected(
      node, [](const Values& parts, const Values& batch) { return with_all(parts, *rows_of(batch)); });
}

Values lower_flat_map(const OpNode& node) {
  const Callback expand(node, "f", 1);
  return give_collected(node, [&](const Values& parts, const Values& element) {
    const Items inner = expand.items(element);
    return with_all(parts, *resource_as<Dataset>(inner.empty() ? Item() : inner[0], "a dataset"));
  });
}

Values lower_take_while(const OpNode& node) {
  const DatasetPtr source = dataset_of(node);
  const Callback predicate(node, "predicate", 1);
  Values state = empty_lists(node);
  state.push_back(source->count);  // Or 0, once the predicate has failed.
  state = while_loop(
      state, [&](const Values& v) { return lists::length_of(v[0]) < v.back(); },
      [&](const Values& v) {
        const Values parts(v.begin(), v.end() - 1), element = source->at(lists::length_of(v[0]));
        const Value goes_on = predicate.holds_for(element);
        Values next = if_else(goes_on, [&] { return with_element(parts, element); }, [&] { return parts; });
        next.push_back(where(goes_on, v.back(), 0));
        return next;
      });
  state.pop_back();
  return give_lists(node, state);
}

// The function takes the state and an element. It gives the next state, and then what to add to `parts`.
Values fold_with_state(const OpNode& node, const Values& parts) {
  const DatasetPtr source = dataset_of(node);
  const auto size = std::ssize(node.list("Tstate").types);
  const Callback step(node, "f", 1 + static_cast<int>(size));
  Values initial = node.inputs(1, static_cast<int>(size));
  initial.insert(initial.end(), parts.begin(), parts.end());
  return fold(source->count, initial, [&](Value i, Values carried) {
    Values arguments(carried.begin(), carried.begin() + size);
    std::ranges::copy(source->at(i), std::back_inserter(arguments));
    Values next = step(arguments);
    if (next.size() != carried.size())
      fail("the function gives {} values, not {}", next.size(), carried.size());
    for (size_t part = size; part < next.size(); ++part) next[part] = lists::push(carried[part], next[part]);
    return next;
  });
}

Values lower_scan(const OpNode& node) {
  const Values parts = empty_lists(node), results = fold_with_state(node, parts);
  return give_lists(node, {results.end() - std::ssize(parts), results.end()});
}

// Readers

Values lower_single_element(const OpNode& node) {
  const DatasetPtr source = dataset_of(node);
  check(equal(source->count, 1), "the dataset must have one element, not", {source->count});
  return source->at(index(0));
}

// Its cell holds the next position.
struct Iterator final : Cell {
  using Cell::Cell;

  const Graph* const home = index(0).node->graph;
  DatasetPtr dataset;
};

struct Optional final : Resource {
  Optional(Value is_present, Items parts) : is_present(is_present), parts(std::move(parts)) {}

  Value is_present;
  Items parts;
};

std::shared_ptr<Iterator> iterator_of(const OpNode& node, int position = 0) {
  return resource_as<Iterator>(node.scope().input(position), "an iterator");
}

Values lower_iterator(const OpNode& node) {
  give(node, std::make_shared<Iterator>(node.scope().context));
  return {Value()};  // The deleter of the second version.
}

Values lower_make_iterator(const OpNode& node) {
  const auto iterator = iterator_of(node, 1);
  if (iterator->home != index(0).node->graph)
    unsupported("an iterator cannot be restarted in a branch or a loop");
  iterator->dataset = dataset_of(node);
  iterator->write(node.scope().context, index(0));
  return {};
}

// The dataset, and the position that the iterator has just left.
std::pair<DatasetPtr, Value> advance(const OpNode& node) {
  const auto iterator = iterator_of(node);
  if (!iterator->dataset) fail("the iterator has no dataset");
  const Value position = iterator->read(node.scope().context);
  iterator->write(node.scope().context, position + 1);
  return {iterator->dataset, position};
}

Values lower_next(const OpNode& node) {
  const auto [dataset, position] = advance(node);
  check(position < dataset->count, "the iterator has reached the end of its dataset");
  return dataset->at(minimum(position, dataset->count - 1));  // So that the check is what fails.
}

Values lower_next_if_any(const OpNode& node) {
  const std::pair next = advance(node);
  const Value is_present = next.second < next.first->count;
  const size_t count = node.list("output_types").types.size();
  const Items parts =
      branch(node.scope().context, node.scope().node, Item::tensor(is_present), count, [&](bool some) {
        Items items;
        if (some)
          std::ranges::transform(next.first->at(next.second), std::back_inserter(items), Item::tensor);
        items.resize(count);
        return items;
      });
  node.scope().obstacle = node.scope().context.obstacle_in(parts);
  return give(node, std::make_shared<Optional>(is_present, parts));
}

Values lower_has_value(const OpNode& node) {
  return {resource_as<Optional>(node.scope().input(0), "an iterator's optional")->is_present};
}

// Other optionals come from the gradients of branches, and are simply their values.
Values lower_get_value(const OpNode& node) {
  Scope& scope = node.scope();
  if (const auto* optional = dynamic_cast<const Optional*>(scope.input(0).resource.get())) {
    check(optional->is_present, "the optional has no value");
    scope.outputs = optional->parts;
  } else {
    if (node.list("output_types").types.size() > 1)
      unsupported("an optional with several components is not supported");
    scope.outputs = {scope.input(0)};
  }
  return {};
}

using N = const OpNode&;

constexpr OpEntry kOps[] = {
    {"TensorDataset", lower_tensors},
    {"TensorSliceDataset", [](N n) { return give(n, rows_of(n.inputs())); }},
    {"RangeDataset", lower_range},
    {"TakeDataset", lower_take},
    {"SkipDataset", lower_skip},
    {"ShardDataset", lower_shard},
    {"RepeatDataset", lower_repeat},
    {"ConcatenateDataset", lower_concatenate},
    {"ZipDataset", lower_zip},
    {"BatchDataset BatchDatasetV2 ParallelBatchDataset", lower_batch},
    {"PaddedBatchDataset PaddedBatchDatasetV2", lower_padded_batch},
    {"MapDataset ParallelMapDataset ParallelMapDatasetV2", lower_map},
    {"FilterDataset", lower_filter},
    {"UnbatchDataset", lower_unbatch},
    {"FlatMapDataset", lower_flat_map},
    {"TakeWhileDataset", lower_take_while},
    {"ScanDataset", lower_scan},
    {"PrefetchDataset RewriteDataset OptionsDataset ModelDataset OptimizeDataset OptimizeDatasetV2 "
     "FinalizeDataset "
     "MaxIntraOpParallelismDataset PrivateThreadPoolDataset",
     [](N n) { return give(n, n.resource(0)); }},
    {"ReduceDataset", [](N n) { return fold_with_state(n, {}); }},
    {"DatasetToSingleElement", lower_single_element},
    {"AnonymousIterator AnonymousIteratorV3", lower_iterator},
    {"AnonymousIteratorV2", lower_iterator, "handle deleter"},
    {"DeleteIterator", [](N) { return Values{}; }},
    {"MakeIterator", lower_make_iterator},
    {"IteratorGetNext IteratorGetNextSync", lower_next},
    {"IteratorGetNextAsOptional", lower_next_if_any},
    {"OptionalHasValue", lower_has_value},
    {"OptionalGetValue", lower_get_value},
};

}  // namespace

OpTable dataset_ops() { return kOps; }

}  // namespace thaw::tf
