#include "runtime/arena.h"

#include <map>
#include <numeric>
#include <set>

#include "base/memory.h"
#include "base/shape.h"

namespace thaw::runtime {
namespace {

// Best fit with coalescing, over an address space that grows at its end.
class Heap {
 public:
  size_t size() const { return size_; }

  size_t take(size_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [room, offset] = *fit;
      remove(offset);
      if (room > bytes) add(offset + bytes, room - bytes);
      return offset;
    }
    const size_t offset = absorb_gap_before(size_);
    size_ = offset + bytes;
    return offset;
  }

  void give_back(size_t offset, size_t bytes) {
    size_t end = offset + bytes;
    if (by_offset_.contains(end)) end += remove(end);
    offset = absorb_gap_before(offset);
    add(offset, end - offset);
  }

 private:
  // Removes the gap that ends at `offset`, if there is one, and returns where it began.
  size_t absorb_gap_before(size_t offset) {
    auto gap = by_offset_.lower_bound(offset);
    if (gap == by_offset_.begin()) return offset;
    --gap;
    return gap->first + gap->second == offset ? offset - remove(gap->first) : offset;
  }

  void add(size_t offset, size_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  size_t remove(size_t offset) {
    const size_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t size_ = 0;
};

}  // namespace

ArenaLayout plan_arena(std::span<const Lifetime> buffers) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return buffers[i].first; });
  const auto padded = [&](size_t i) { return round_up(std::max<size_t>(buffers[i].bytes, 1), kCacheLine); };

  ArenaLayout layout{std::vector<size_t>(buffers.size())};
  Heap heap;
  std::multimap<int, size_t> by_last;
  for (size_t i : order) {
    while (!by_last.empty() && by_last.begin()->first < buffers[i].first) {
      const size_t dead = by_last.extract(by_last.begin()).mapped();
      heap.give_back(layout.offsets[dead], padded(dead));
    }
    layout.offsets[i] = heap.take(padded(i));
    by_last.emplace(buffers[i].last, i);
  }
  layout.bytes = heap.size();
  return layout;
}

}  // namespace thaw::runtime
