// tf.data's sources and stages, over tensors. streams.h says how they work.

#include "frontends/tensorflow/ops/list_values.h"
#include "frontends/tensorflow/ops/operands.h"
#include "frontends/tensorflow/ops/streams.h"

namespace thaw::tf {
namespace {

using namespace ir;

Value truth(bool value) { return scalar(DType::Bool, value); }

const std::vector<TfType>& parts_of(const OpNode& node) {
  const std::vector<TfType>& parts = node.list("output_types").types;
  return parts.empty() ? node.list("Toutput_types").types : parts;
}

Values give(const OpNode& node, std::function<Stream(Slots&)> open) {
  return give_handle(node, std::make_shared<Dataset>(parts_of(node), std::move(open)));
}

// A dataset that is made from the node's first input.
Values give_stage(const OpNode& node, std::function<Stream(Slots&, const Stream& source)> wrap) {
  return give(node, [source = dataset_of(node), wrap = std::move(wrap)](Slots& slots) {
    return wrap(slots, source->open(slots));
  });
}

// Returns what the slot held.
Value count_up(Slots& slots, size_t slot) { return std::exchange(slots[slot], slots[slot] + 1); }

// Sources

Values give_counted(const OpNode& node, Value count, std::function<Values(Value)> element_at) {
  return give(node, [=](Slots& slots) {
    const size_t next = slots.add({index(0)});
    return Stream{[=, &slots] { return slots[next] >= count; },
                  [=, &slots](Sink sink) { sink(element_at(count_up(slots, next))); }};
  });
}

Value row_count(const Values& tensors) {
  if (tensors.empty()) fail("there is no tensor to slice");
  for (const Value x : tensors)
    require_same_size(with_rank_at_least(x, 1, "a tensor to slice"), 0, tensors[0], 0, "the numbers of rows");
  return size_of(tensors[0], 0);
}

Values lower_slices(const OpNode& node) {
  return give_counted(node, row_count(node.inputs()), [tensors = node.inputs()](Value i) {
    Values element;
    for (const Value x : tensors) element.push_back(gather(x, i));
    return element;
  });
}

Values lower_tensors(const OpNode& node) {
  return give_counted(node, index(1), [element = node.inputs()](Value) { return element; });
}

Values lower_range(const OpNode& node) {
  const Value start = as_index(node[0]), stop = as_index(node[1]), step = as_index(node[2]);
  check(not_equal(step, 0), "the step must not be 0");
  const DType dtype = node.dtype("output_types", DType::I64);
  const auto precedes = [=](Value a, Value b) { return select(step > 0, a < b, b < a); };
  return give(node, [=](Slots& slots) {
    const size_t next = slots.add({start});
    return Stream{[=, &slots] { return ~precedes(slots[next], stop); },
                  [=, &slots](Sink sink) {
                    const Value current = slots[next], sum = current + step;
                    slots[next] = select(precedes(current, sum), sum, stop);  // The sum may overflow.
                    sink({cast(current, dtype)});
                  }};
  });
}

// Choosing elements

// Those at the positions that `keeps` accepts. If it is known to keep none, the source is not read.
Values give_by_position(const OpNode& node, Value keeps_none, std::function<Value(Value)> keeps) {
  return give_stage(node, [=](Slots& slots, const Stream& source) {
    const size_t seen = slots.add({index(0)});
    return Stream{[=] { return keeps_none | source.is_done(); },
                  [=, &slots](Sink sink) {
                    source.step([&](const Values& element) {
                      slots.when(keeps(count_up(slots, seen)), [&] { sink(element); });
                    });
                  }};
  });
}

Values lower_skip(const OpNode& node) {
  const Value count = as_index(node[1]);
  return give_by_position(node, count < 0, [=](Value i) { return i >= count; });
}

Values lower_shard(const OpNode& node) {
  const Value shards = as_index(node[1]), own = as_index(node[2]);
  check((own >= 0) & (own < shards), "there is no such shard; its index and their number are", {own, shards});
  return give_by_position(node, truth(false), [=](Value i) { return equal(floor_mod(i, shards), own); });
}

Value count_or_all(Value given) { return select(as_index(given) < 0, index(INT64_MAX), as_index(given)); }

Values lower_take(const OpNode& node) {
  return give_stage(node, [count = count_or_all(node[1])](Slots& slots, const Stream& source) {
    const size_t taken = slots.add({index(0)});
    return Stream{[=, &slots] { return source.is_done() | (slots[taken] >= count); },
                  [=, &slots](Sink sink) {
                    source.step([&](const Values& element) {
                      count_up(slots, taken);
                      sink(element);
                    });
                  }};
  });
}

// A filter, or take_while.
Values lower_predicate(const OpNode& node) {
  const bool stops = node.op() == "TakeWhileDataset";
  return give_stage(node,
                    [stops, function = Callback(node, "predicate")](Slots& slots, const Stream& source) {
                      const size_t goes_on = slots.add({truth(true)});
                      const Callback predicate = function.opened_in(slots);
                      return Stream{[=, &slots] { return source.is_done() | ~slots[goes_on]; },
                                    [=, &slots](Sink sink) {
                                      source.step([&](const Values& element) {
                                        const Value holds = predicate(element)[0];
                                        if (stops) slots[goes_on] = holds;
                                        slots.when(holds, [&] { sink(element); });
                                      });
                                    }};
                    });
}

// Joining datasets

// Without a count, a pass that yields nothing is the last, or an empty dataset would repeat for ever. With
// one, the next pass may yield something if its functions change state.
Values lower_repeat(const OpNode& node) {
  const Value times = count_or_all(node[1]), is_counted = as_index(node[1]) >= 0;
  return give(node, [=, dataset = dataset_of(node)](Slots& slots) {
    const size_t left = slots.add({times}), has_yielded = slots.add({truth(false)});
    const Stream source = dataset->open(slots);
    const Values fresh(slots.values.begin() + static_cast<ptrdiff_t>(has_yielded), slots.values.end());
    const Value retries = is_counted & ~source.is_done();
    const auto step = [=, &slots](Sink sink) {
      slots.when(source.is_done(), [&] {
        std::ranges::copy(fresh, &slots[has_yielded]);
        slots[left] = slots[left] - 1;
      });
      source.step([&](const Values& element) {
        slots[has_yielded] = truth(true);
        sink(element);
      });
    };
    return Stream{[=, &slots] {
                    return equal(times, 0) |
                           (source.is_done() & (equal(slots[left], 1) | ~(slots[has_yielded] | retries)));
                  },
                  step};
  });
}

Values lower_concatenate(const OpNode& node) {
  return give_stage(node, [other = dataset_of(node, 1)](Slots& slots, const Stream& first) {
    const Stream second = other->open(slots);
    return Stream{[=] { return first.is_done() & second.is_done(); },
                  [=, &slots](Sink sink) {
                    const Value is_past = first.is_done();
                    slots.when(~is_past, [&] { first.step(sink); });
                    slots.when(is_past, [&] { second.step(sink); });
                  }};
  });
}

struct ZipSource {
  Stream stream;
  Buffer waiting;  // Its element, until the others have theirs.
  bool changes_state;
};

// In the round in which a source ends, TensorFlow still asks every source for an element. It ignores the
// errors of those that come later, so they are asked here only if that changes some state.
Stream zipped(Slots& slots, const std::vector<ZipSource>& sources) {
  const size_t is_done = slots.add({truth(sources.empty())});
  const auto step = [=, &slots](Sink sink) {
    Value is_ready = truth(true), has_ended = truth(false);
    for (const ZipSource& source : sources) {
      const auto is_owing = [&] {
        return equal(source.waiting.size(), 0) & ~source.stream.is_done() &
               (~has_ended | truth(source.changes_state));
      };
      slots.when(is_ready & is_owing(),
                 [&] { source.stream.step([&](const Values& element) { source.waiting.push(element); }); });
      is_ready = is_ready & ~is_owing();
      has_ended = has_ended | equal(source.waiting.size(), 0);
    }
    slots[is_done] = is_ready & has_ended;
    slots.when(is_ready & ~has_ended, [&] {
      Values element;
      for (const ZipSource& source : sources) {
        std::ranges::copy(source.waiting.at(index(0)), std::back_inserter(element));
        source.waiting.clear();
      }
      sink(element);
    });
  };
  return {[=, &slots] { return slots[is_done]; }, step};
}

Values lower_zip(const OpNode& node) {
  std::vector<std::shared_ptr<const Dataset>> datasets;
  for (int i = 0; i < node.input_count(); ++i) datasets.push_back(dataset_of(node, i));
  return give(node, [datasets](Slots& slots) {
    std::vector<ZipSource> sources;
    for (const auto& dataset : datasets) {
      const Stream stream = dataset->open(slots);
      const bool changes_state = !sources.empty() && effects_of(stream, dataset->parts, slots).changes_state;
      sources.push_back({stream, Buffer(slots, dataset->parts), changes_state});
    }
    return zipped(slots, sources);
  });
}

// Batches

// `join` makes one tensor of the list of a part's values.
Values give_batches(const OpNode& node, bool has_drop_flag, std::function<Value(size_t, Value)> join) {
  const Value size = as_index(node[1]), drops = has_drop_flag ? node[node.input_count() - 1] : truth(false);
  check(size > 0, "the batch size must be positive, not", {size});
  return give_stage(node, [=, parts = parts_of(node)](Slots& slots, const Stream& source) {
    const Buffer buffer(slots, parts);
    const auto step = [=, &slots](Sink sink) {
      source.step([&](const Values& element) { buffer.push(element); });
      slots.when(equal(buffer.size(), size) | (source.is_done() & ~drops & (buffer.size() > 0)), [&] {
        const Value length = known_elements(drops)[0] == 1 ? size : buffer.size();
        Values batch;
        for (const Value list : buffer.lists()) {
          const Value joined = join(batch.size(), list);
          batch.push_back(reshape(joined, make_shape({length, shape_of(joined, 1, joined.rank())})));
        }
        buffer.clear();
        sink(batch);
      });
    };
    return Stream{[=] { return source.is_done(); }, step};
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
  const Value largest = lists::repeat(
      count, none, [&](Value so_far, Value i) { return maximum(so_far, shape_of(lists::get(list, i))); });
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

// Makes a list for each part from one of the source's elements.
using Expansion = std::function<Values(const Values&)>;

Values give_flattened(const OpNode& node, std::function<Expansion(const Slots&)> open) {
  return give_stage(node, [=, parts = parts_of(node)](Slots& slots, const Stream& source) {
    const Buffer buffer(slots, parts);
    const size_t next = slots.add({index(0)});
    const Expansion expand = open(slots);
    const auto has_more = [=, &slots] { return slots[next] < buffer.size(); };
    const auto step = [=, &slots](Sink sink) {
      slots.when(~has_more(), [&] {
        source.step([&](const Values& element) {
          buffer.assign(expand(element));
          slots[next] = index(0);
        });
      });
      slots.when(has_more(), [&] { sink(buffer.at(count_up(slots, next))); });
    };
    return Stream{[=] { return source.is_done() & ~has_more(); }, step};
  });
}

Values rows_of(Values batch) {
  row_count(batch);
  for (Value& part : batch) part = apply(ListFrom{}, {part});
  return batch;
}

Values lower_unbatch(const OpNode& node) {
  return give_flattened(node, [](const Slots&) { return rows_of; });
}

// Functions of elements

// An inner dataset is read to its end at once, which must not show.
Values read_inner(const Dataset& inner, const Slots& outer) {
  Context& context = outer.context;
  Slots slots(context);
  slots.random_positions = outer.random_positions;
  const Stream stream = inner.open(slots);
  const Effects effects = effects_of(stream, inner.parts, slots);
  if (effects.changes_state || (effects.reads_variables && context.writes_variables)) {
    unsupported(
        "a dataset inside flat_map uses a seeded random op, or a variable, table or iterator that the call "
        "changes\n"
        "move that stage after the flat_map");
  }
  return read_up_to(index(INT64_MAX), stream, inner.parts, slots).lists();
}

Values lower_flat_map(const OpNode& node) {
  return give_flattened(node, [function = Callback(node, "f")](const Slots& slots) {
    return [&slots, expand = function.opened_in(slots)](const Values& element) {
      return read_inner(*resource_as<Dataset>(expand.items(element)[0], "a dataset"), slots);
    };
  });
}

// A map is a scan with no state.
Values lower_scan(const OpNode& node) {
  return give_stage(
      node, [initial = state_of(node), given = Callback(node, "f")](Slots& slots, const Stream& source) {
        const size_t state = slots.add(initial);
        const Callback function = given.opened_in(slots);
        return Stream{[=] { return source.is_done(); },
                      [=, &slots](Sink sink) {
                        source.step([&](const Values& element) {
                          sink(function.update(slots, state, initial.size(), element));
                        });
                      }};
      });
}

constexpr OpEntry kOps[] = {
    {"TensorDataset", lower_tensors},
    {"TensorSliceDataset", lower_slices},
    {"RangeDataset", lower_range},
    {"SkipDataset", lower_skip},
    {"ShardDataset", lower_shard},
    {"TakeDataset", lower_take},
    {"FilterDataset TakeWhileDataset", lower_predicate},
    {"RepeatDataset", lower_repeat},
    {"ConcatenateDataset", lower_concatenate},
    {"ZipDataset", lower_zip},
    {"BatchDataset BatchDatasetV2 ParallelBatchDataset", lower_batch},
    {"PaddedBatchDataset PaddedBatchDatasetV2", lower_padded_batch},
    {"UnbatchDataset", lower_unbatch},
    {"FlatMapDataset", lower_flat_map},
    {"ScanDataset MapDataset ParallelMapDataset ParallelMapDatasetV2", lower_scan},
    {"PrefetchDataset RewriteDataset OptionsDataset ModelDataset OptimizeDataset OptimizeDatasetV2 "
     "FinalizeDataset MaxIntraOpParallelismDataset PrivateThreadPoolDataset",
     [](const OpNode& n) { return give_handle(n, n.resource(0)); }},
};

}  // namespace

OpTable dataset_ops() { return kOps; }

}  // namespace thaw::tf
