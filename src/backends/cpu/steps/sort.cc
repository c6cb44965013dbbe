// Sorting, and the first k of a sort. Elements become unsigned keys in the wanted order, so that one sort
// serves every type. A few out of many are found by passing over whatever cannot beat the k-th so far.

#include <bit>
#include <cmath>
#include <numeric>

#include "backends/cpu/simd/scalars.h"
#include "backends/cpu/steps/steps.h"

namespace thaw::cpu {
namespace {

template <class T>
class SortStep final : public Step {
 public:
  SortStep(const Context& context, const ir::Node& source)
      : descending_(source.op.get<ir::Sort>().descending),
        length_(source.inputs[0].dim(-1)),
        kept_(source.result().dim(-1)),
        rows_(element_count(source.types[0].shape) / kept_),
        capacity_(std::min(length_, std::max(3 * kept_, kept_ + 4 * kStretch))),
        tasks_(context.task_count(rows_ * (length_ + 30.0 * capacity_), rows_)) {
    adopt(*this, source, "sort");
    scratch_bytes = 2 * capacity_ * sizeof(Entry);
  }

 private:
  using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  struct Entry {
    auto operator<=>(const Entry&) const = default;

    Key key;
    Key position;
  };

  static constexpr int64_t kStretch = 32;

  // NaN counts as the largest number, and the two zeros as equal.
  Key key_of(T x) const {
    constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
    Key key = std::bit_cast<Key>(static_cast<T>(x + 0));
    const bool is_negative_float = std::is_floating_point_v<T> && key >= kSign;
    key = is_negative_float ? ~key : key ^ kSign;
    if (std::is_floating_point_v<T> && std::isnan(x)) key = ~Key{0};
    return descending_ ? ~key : key;
  }

  void run(CallState& call) const override {
    call.threads->parallel_for(tasks_, [&](int64_t task, int worker) {
      auto* const entries = reinterpret_cast<Entry*>(call.scratch(worker));
      for (auto [row, end] = share(rows_, tasks_, task); row < end; ++row) {
        const T* const x = reinterpret_cast<const T*>(call.bytes(inputs[0])) + row * length_;
        const Entry* const sorted = sort(entries, collect(x, entries), entries + capacity_);
        T* const values = reinterpret_cast<T*>(call.bytes(outputs[0])) + row * kept_;
        int64_t* const positions = reinterpret_cast<int64_t*>(call.bytes(outputs[1])) + row * kept_;
        for (int64_t i = 0; i < kept_; ++i) values[i] = x[positions[i] = sorted[i].position];
      }
    });
  }

  // Some entries, in order of position, among which are the first `kept_`. Returns their number.
  int64_t collect(const T* x, Entry* entries) const {
    int64_t count = 0;
    for (; count < capacity_; ++count) entries[count] = {key_of(x[count]), static_cast<Key>(count)};
    for (int64_t next = count; next < length_;) {
      const Entry last = keep_best(entries, count);
      const T bar = x[last.position];
      for (count = kept_; next < length_ && count + kStretch <= capacity_; next += kStretch) {
        const int64_t end = std::min(length_, next + kStretch);
        if (end - next == kStretch && all_lose(x + next, bar)) continue;
        for (int64_t i = next; i < end; ++i) {
          entries[count] = {key_of(x[i]), static_cast<Key>(i)};
          count += entries[count].key < last.key;
        }
      }
    }
    if (count < 2 * kept_) return count;
    keep_best(entries, count);
    return kept_;
  }

  bool all_lose(const T* x, T bar) const {
    Key losers = 0;
    if (descending_) {
      for (int i = 0; i < kStretch; ++i) losers += x[i] <= bar;
    } else {
      for (int i = 0; i < kStretch; ++i) losers += x[i] >= bar;
    }
    return losers == kStretch;
  }

  // Keeps their order, and returns the worst that is left.
  Entry keep_best(Entry* entries, int64_t count) const {
    Entry* const copy = entries + capacity_;
    std::copy_n(entries, count, copy);
    std::nth_element(copy, copy + kept_ - 1, copy + count);
    const Entry last = copy[kept_ - 1];
    for (int64_t i = 0, next = 0; i < count; ++i) {
      const Entry entry = entries[next] = entries[i];
      next += entry <= last;
    }
    return last;
  }

  // By one byte after another, which is stable and has no branch to mispredict.
  static const Entry* sort(Entry* entries, int64_t count, Entry* spare) {
    if (count < 16 * sizeof(Key)) {
      std::sort(entries, entries + count);
      return entries;
    }
    uint32_t starts[sizeof(Key)][256] = {};
    for (const Entry entry : std::span(entries, count)) {
      for (size_t digit = 0; digit < sizeof(Key); ++digit) ++starts[digit][entry.key >> 8 * digit & 255];
    }
    for (size_t digit = 0; digit < sizeof(Key); ++digit) {
      uint32_t* const next = starts[digit];
      if (next[entries->key >> 8 * digit & 255] == count) continue;
      std::exclusive_scan(next, next + 256, next, uint32_t{0});
      for (const Entry entry : std::span(entries, count)) spare[next[entry.key >> 8 * digit & 255]++] = entry;
      std::swap(entries, spare);
    }
    return entries;
  }

  bool descending_;
  int64_t length_, kept_, rows_, capacity_, tasks_;
};

}  // namespace

StepPtr make_sort_step(Context& context, const ir::Node& node) {
  if (node.inputs[0].dim(-1) > INT32_MAX || !node.inputs[1].constant()) return nullptr;
  return with_common_type(node.types[0].dtype, [&]<class T>(T) -> StepPtr {
    return std::make_unique<SortStep<T>>(context, node);
  });
}

}  // namespace thaw::cpu
