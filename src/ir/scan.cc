#include "ir/scan.h"

#include "ir/build.h"

namespace thaw::ir {

Value item_at(Value sequence, Value time) { return squeeze(slice_axis(sequence, 0, time, index(1)), 0); }

Scan scan(Value steps, Value length, bool backwards, const Values& initial, const Values& items_like,
          FunctionRef<Values(Value time, const Values& state)> step) {
  const size_t first_list = initial.size();
  Values carried = initial;
  for (const Value item : items_like) carried.push_back(apply(ListNew{item.dtype(), item.shape()}, {length}));
  carried.push_back(index(0));
  carried = while_loop(
      carried, [&](const Values& v) { return v.back() < steps; },
      [&](const Values& v) {
        const Value time = backwards ? steps - 1 - v.back() : v.back();
        Values next = step(time, {v.begin(), v.begin() + first_list});
        for (size_t i = first_list; i < next.size(); ++i) next[i] = apply(ListSet{}, {v[i], time, next[i]});
        next.push_back(v.back() + 1);
        return next;
      });
  Scan result{{carried.begin(), carried.begin() + first_list}, {}};
  for (size_t i = 0; i < items_like.size(); ++i) {
    const Value item_shape = shape_of(items_like[i]);
    const Value stacked = apply(ListStack{}, {carried[first_list + i], item_shape});
    result.sequences.push_back(reshape(stacked, make_shape({length, item_shape})));
  }
  return result;
}

}  // namespace thaw::ir
