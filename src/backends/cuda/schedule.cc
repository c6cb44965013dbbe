#include "backends/cuda/schedule.h"

#include <utility>

#include "backends/cuda/fault.h"
#include "backends/cuda/lower.h"
#include "backends/cuda/products.h"
#include "backends/cuda/tuner.h"
#include "backends/cuda/writer.h"
#include "base/error.h"
#include "runtime/arena.h"

namespace thaw::cuda {
namespace {

using Source = Argument::Source;
using Use = Argument::Use;

struct Buffer {
  size_t bytes = 0;
  Address address{kArena};
  int first = -1, last = -1;  // Of the commands that touch it.
  int same_as = -1;           // The buffer that it has been merged into.
};

// A command whose arguments are still buffers, or -1.
struct Draft {
  Launch launch;
  std::vector<int> buffers;
  int step;
  bool is_needless = false;
};

class Scheduler {
 public:
  Scheduler(Context& context, const ir::Graph& graph, size_t state_count)
      : context_(context), schedule_{.graph = lower(graph, context.precision)} {
    const ir::Graph& lowered = *schedule_.graph;
    buffers_.resize(lowered.value_count);
    schedule_.block_bytes[kOutputs] = sizeof(Fault);
    for (ir::Value result : lowered.results) schedule_.output_offsets.push_back(reserve(kOutputs, result));
    for (size_t i = 0; i < lowered.params.size(); ++i) {
      const ir::Value param = lowered.params[i];
      buffers_[i] = {size_in_bytes(param), i < state_count ? Address{kOutputs, schedule_.output_offsets[i]}
                                                           : Address{kInputs, reserve(kInputs, param)}};
      if (i >= state_count) schedule_.input_offsets.push_back(buffers_[i].address.offset);
    }

    const Fusion fusion(lowered, state_count);
    std::vector<Recipe> recipes = choose_recipes(context, fusion, state_count > 0);
    for (size_t i = 0; i < recipes.size(); ++i) add_group(*fusion.order()[i], std::move(recipes[i]));
    add_results(state_count);
  }

  Schedule finish() && {
    merge_copies();
    std::erase_if(drafts_, [](const Draft& draft) { return draft.is_needless; });
    std::vector<Launch*> copies;
    for (Draft& draft : drafts_) {
      if (draft.launch.is_copy) copies.push_back(&draft.launch);
    }
    context_.load_kernels(copies, true);
    lay_out_arena();
    find_predecessors();
    for (Draft& draft : drafts_) {
      std::vector<Address> addresses;
      for (size_t i = 0; i < draft.buffers.size(); ++i) {
        const Argument& argument = draft.launch.arguments[i];
        schedule_.can_fail |= argument.source == Source::Fault;
        addresses.push_back(draft.buffers[i] >= 0              ? buffer(draft.buffers[i]).address
                            : argument.source == Source::Fault ? Address{kOutputs}
                                                               : Address{kAbsolute, argument.number});
      }
      draft.launch.source = {};
      draft.launch.arguments = {};
      schedule_.commands.push_back({std::move(draft.launch), std::move(addresses), draft.step});
    }
    return std::move(schedule_);
  }

 private:
  size_t reserve(Block block, ir::Value value) {
    size_t& end = schedule_.block_bytes[block];
    return std::exchange(end, round_up(end + size_in_bytes(value), kAlignment));
  }

  int add_buffer(const Buffer& added) {
    buffers_.push_back(added);
    return static_cast<int>(buffers_.size()) - 1;
  }

  Address keep(Memory memory) {
    return {kAbsolute, word_of(schedule_.constants.emplace_back(std::move(memory)).get())};
  }

  int buffer_of(const Argument& argument, int first_scratch) {
    if (argument.source == Source::Scratch) return first_scratch + static_cast<int>(argument.number);
    if (const Tensor* constant = argument.constant())
      return add_buffer({constant->byte_size(), keep(context_.upload(*constant))});
    if (argument.source != Source::Value) return -1;
    buffers_[argument.value.id()].bytes = size_in_bytes(argument.value);
    return argument.value.id();
  }

  Buffer& buffer(int number) {
    int root = number;
    while (buffers_[root].same_as >= 0) root = buffers_[root].same_as;
    if (root != number) buffers_[number].same_as = root;
    return buffers_[root];
  }

  void add_group(const Group& group, Recipe recipe) {
    const ir::Node& node = group.first();
    const ir::Origin origin = node.origin ? *node.origin : ir::Origin{};
    const size_t others = group.members.size() - !group.head;
    schedule_.steps.push_back({origin.name, origin.op,
                               recipe.algorithm + (others ? fmt::format(" +{} pointwise", others) : ""),
                               node.types.empty() ? "" : to_string(node.types[0]), count_flops(node)});
    const int first_scratch = static_cast<int>(buffers_.size());
    for (size_t bytes : recipe.scratch_bytes) add_buffer({bytes});
    for (Launch& launch : recipe.launches) {
      if (launch.is_setup()) {
        Buffer& result = buffers_[buffer_of(*std::ranges::find(launch.arguments, Use::Write, &Argument::use),
                                            first_scratch)];
        result.address = keep(context_.prepare(launch, result.bytes));
        continue;
      }
      std::vector<int> buffers;
      for (const Argument& argument : launch.arguments) buffers.push_back(buffer_of(argument, first_scratch));
      drafts_.push_back(
          {std::move(launch), std::move(buffers), static_cast<int>(schedule_.steps.size()) - 1});
    }
  }

  // Most of these copies are merged away.
  void add_results(size_t state_count) {
    schedule_.steps.push_back({.algorithm = "copy"});
    const auto copy = [&](int from, int to) {
      drafts_.push_back({copy_launch({}, {}, buffers_[to].bytes),
                         {from, to},
                         static_cast<int>(schedule_.steps.size()) - 1});
      return to;
    };
    std::vector<std::pair<int, int>> moves;
    for (int i = 0; i < schedule_.output_offsets.size(); ++i) {
      const ir::Value result = schedule_.graph->results[i];
      const size_t bytes = size_in_bytes(result);
      int from = buffer_of(Argument::of(result), 0);
      if (bytes == 0 || (i < state_count && from == i)) continue;
      if (from < state_count) from = copy(from, add_buffer({bytes}));  // Before it is itself replaced.
      moves.emplace_back(from,
                         i < state_count ? i : add_buffer({bytes, {kOutputs, schedule_.output_offsets[i]}}));
    }
    for (const auto& [from, to] : moves) copy(from, to);
  }

  void find_lifetimes() {
    for (Buffer& each : buffers_) each.first = each.last = -1;
    for (int i = 0; i < drafts_.size(); ++i) {
      for (int number : drafts_[i].buffers) {
        if (number < 0) continue;
        if (buffer(number).first < 0) buffer(number).first = i;
        buffer(number).last = i;
      }
    }
  }

  // Whether what a buffer held is needed no more once the commands from `begin` on start to overwrite it.
  bool is_free_from(const Buffer& old, int begin, int end) {
    for (int i = begin; i < end; ++i) {
      for (size_t j = 0; j < drafts_[i].buffers.size(); ++j) {
        const int number = drafts_[i].buffers[j];
        const bool is_harmless = i == begin && drafts_[i].launch.arguments[j].use == Use::ReadAligned;
        if (number >= 0 && &buffer(number) == &old && !is_harmless) return false;
      }
    }
    return true;
  }

  // An update takes over an operand that nothing else needs, and a result is computed where it belongs.
  void merge_copies() {
    find_lifetimes();
    for (int i = 0; i < drafts_.size(); ++i) {
      if (!drafts_[i].launch.is_copy) continue;
      Buffer &from = buffer(drafts_[i].buffers[0]), &to = buffer(drafts_[i].buffers[1]);
      if (from.address.block != kArena) continue;
      if (to.address.block == kArena ? from.last > i : !is_free_from(to, from.first, i)) continue;
      to.first = from.first;
      to.last = std::max(to.last, from.last);
      from.same_as = static_cast<int>(&to - buffers_.data());
      drafts_[i].is_needless = true;
    }
  }

  void lay_out_arena() {
    // A small buffer is not reused at once, which would make independent kernels wait for one another.
    constexpr size_t kSmall = 4 << 20;
    constexpr int kRest = 8;
    constexpr size_t kShrink = kAlignment / 64;  // plan_arena aligns to cache lines.
    find_lifetimes();
    std::vector<Buffer*> placed;
    std::vector<runtime::Lifetime> lifetimes;
    for (Buffer& each : buffers_) {
      if (each.address.block != kArena || each.first < 0) continue;
      placed.push_back(&each);
      lifetimes.push_back({round_up(each.bytes, kAlignment) / kShrink, each.first,
                           each.last + (each.bytes <= kSmall ? kRest : 0)});
    }
    const runtime::ArenaLayout layout = runtime::plan_arena(lifetimes);
    for (size_t i = 0; i < placed.size(); ++i) placed[i]->address.offset = layout.offsets[i] * kShrink;
    schedule_.block_bytes[kArena] = layout.bytes * kShrink;
  }

  bool conflict(const Draft& a, const Draft& b) {
    for (size_t i = 0; i < a.buffers.size(); ++i) {
      for (size_t j = 0; j < b.buffers.size() && a.buffers[i] >= 0; ++j) {
        const bool writes =
            a.launch.arguments[i].use == Use::Write || b.launch.arguments[j].use == Use::Write;
        if (!writes || b.buffers[j] < 0) continue;
        const Buffer &x = buffer(a.buffers[i]), &y = buffer(b.buffers[j]);
        if (x.address.block == y.address.block && x.address.offset < y.address.offset + y.bytes &&
            y.address.offset < x.address.offset + x.bytes) {
          return true;
        }
      }
    }
    return false;
  }

  // Commands run side by side only within a stretch, whose first follows all before it. That keeps this
  // linear.
  void find_predecessors() {
    constexpr int kStretch = 64;
    uint64_t ancestors[kStretch] = {};
    schedule_.predecessors.resize(drafts_.size());
    for (int i = 1; i < drafts_.size(); ++i) {
      const int base = (i - 1) / kStretch * kStretch;
      uint64_t own = 0;
      for (int j = i - 1; j >= base; --j) {
        const bool must_wait =
            i % kStretch == 0 || (j == base && base > 0) || conflict(drafts_[i], drafts_[j]);
        if (!must_wait || own >> (j - base) & 1) continue;
        schedule_.predecessors[i].push_back(j);
        own |= ancestors[j - base] | uint64_t{1} << (j - base);
      }
      ancestors[i % kStretch] = i % kStretch == 0 ? 0 : own;
    }
  }

  Context& context_;
  Schedule schedule_;
  std::vector<Buffer> buffers_;  // Those of the graph's values come first.
  std::vector<Draft> drafts_;
};

}  // namespace

Schedule make_schedule(Context& context, const ir::Graph& graph, size_t state_count) {
  const std::lock_guard lock(context.mutex);
  return Scheduler(context, graph, state_count).finish();
}

Execution::Execution(const Schedule& schedule, const Stream& stream, std::array<std::byte*, 3> blocks)
    : schedule_(schedule), stream_(stream), blocks_(blocks) {
  replay_ = Replay(stream, schedule.predecessors, [&](int i) {
    const std::vector<int>& earlier = schedule.predecessors[i];
    enqueue(i, !earlier.empty() &&
                   std::ranges::all_of(earlier, [&](int j) { return !!schedule.commands[j].launch.kernel; }));
  });
}

void Execution::enqueue(int command, bool overlaps) const {
  std::vector<uint64_t> words;
  for (const auto& [block, offset] : schedule_.commands[command].addresses)
    words.push_back(offset + (block == kAbsolute ? 0 : word_of(blocks_[block])));
  schedule_.commands[command].launch.enqueue(stream_, words, overlaps);
}

void Execution::start(Profile* profile) const {
  if (!profile) return replay_.start(stream_);
  const std::vector<Command>& commands = schedule_.commands;
  std::vector<Event> events(commands.size() + 1);
  std::vector<std::pair<int, const Event*>> ends;
  stream_.mark(events[0]);
  for (int i = 0; i < commands.size(); ++i) {
    enqueue(i, false);
    if (i + 1 < commands.size() && commands[i + 1].step == commands[i].step) continue;
    stream_.mark(*ends.emplace_back(commands[i].step, &events[i + 1]).second);
  }
  stream_.finish();
  double now = 0;
  for (const auto& [step, end] : ends) {
    StepProfile& entry = profile->emplace_back(schedule_.steps[step]);
    entry.start_seconds = std::exchange(now, end->seconds_since(events[0]));
    entry.seconds = now - entry.start_seconds;
  }
}

}  // namespace thaw::cuda
