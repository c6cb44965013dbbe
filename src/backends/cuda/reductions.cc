#include "backends/cuda/reductions.h"

#include <bit>

#include "backends/cuda/writer.h"
#include "base/error.h"

namespace thaw::cuda {
namespace {

constexpr int64_t kBlock = Grid().threads;
constexpr size_t kLargestTotal = 16;  // Of the reducers in kernels/reduce.cuh.

int64_t power_of_two_above(int64_t x) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(x)); }

}  // namespace

Lines::Lines(const Gpu& gpu, int64_t count, int64_t length, bool is_along)
    : count(count), length(length), is_along(is_along) {
  constexpr int64_t kFewElements = 4;
  // A warp reads whole sectors either way.
  const int64_t fewest = is_along ? 32 : 1,
                most = is_along ? kBlock : kBlock / std::min<int64_t>(16, power_of_two_above(count));
  team = std::clamp(power_of_two_above(ceil_div(busy_threads(gpu), count)), fewest, most);
  team = std::min(team, power_of_two_above(ceil_div(length, kFewElements)));
}

int64_t Lines::blocks() const { return ceil_div(count, kBlock / team); }

Grid Lines::grid(int64_t parts) const {
  return {.blocks = blocks() * parts, .shared_bytes = kBlock * kLargestTotal};
}

std::string Lines::type_name() const {
  return fmt::format("Lines<{}, {}, {}, {}>", count, length, team, is_along);
}

void write_reduce(const Job& job, Recipe& recipe) {
  const ir::Node& node = *job.group.head;
  const ir::Value x = node.inputs[0];
  const auto* arg = node.op.get_if<ir::ArgReduce>();
  const std::vector<int> axes = arg ? std::vector{arg->axis} : node.op.get<ir::Reduce>().axes;
  const std::string reducer =
      arg ? fmt::format("reduce_position<{}, {}>", name_of(x.dtype()), arg->largest)
          : fmt::format("reduce_{}<{}>", name_of(node.op.get<ir::Reduce>().fn), name_of(x.dtype()));
  Shape kept = x.shape(), reduced(x.rank(), 1);
  for (int axis : axes) std::swap(kept[axis], reduced[axis]);
  const Shape strides = strides_of(x.shape());
  const int64_t count = element_count(kept), length = element_count(reduced);
  Lines lines(job.gpu, count, length,
              std::ranges::any_of(axes, [&](int a) { return strides[a] == 1 && x.dim(a) > 1; }));

  // A second kernel pays only if it spares the first many reads.
  constexpr int64_t kManyReads = 32;
  const int64_t parts = std::max<int64_t>(
      1,
      std::min(length / (lines.team * kManyReads), ceil_div(busy_threads(job.gpu), lines.blocks() * kBlock)));
  const auto launch = [&](Writer& writer, const std::string& read, int64_t its_parts,
                          const std::string& write) {
    recipe.launches.push_back(writer.finish(
        "reduce",
        fmt::format("using Reducer = {};\n    using Total = Reducer::Total;\n    reduce<Reducer, {}, {}>("
                    "[&](uint32 line, uint32 at) {{ return {}; }},\n      [&](uint32 line, uint32 part, "
                    "Total total) {{ {} }});",
                    reducer, lines.type_name(), its_parts, read, write),
        lines.grid(its_parts)));
  };
  Writer writer;
  writer.define_operand(job, 0, 1);
  std::string read = fmt::format("Reducer::of(operand0({} + {})[0], at)", offset_of("line", kept, strides),
                                 offset_of("at", reduced, strides));
  if (parts > 1) {
    const Argument totals = recipe.add_scratch(count * parts * kLargestTotal);
    launch(writer, read, parts,
           fmt::format("((Total*){})[line * {} + part] = total;", writer.pointer(totals.written(), DType::U8),
                       parts));
    writer = {};
    read = fmt::format("((const Total*){})[line * {} + at]", writer.pointer(totals, DType::U8), parts);
    lines = Lines(job.gpu, count, parts, true);
  }
  writer.define_epilogue(job, 1);
  launch(writer, read, 1,
         fmt::format("const auto seed = Reducer::result(total, {}); store(line, compute(line, &seed));",
                     length));
}

void write_cumulative(const Job& job, Recipe& recipe) {
  const ir::Value x = job.group.head->inputs[0];
  const auto& [fn, axis, exclusive, reverse] = job.group.head->op.get<ir::Cumulative>();
  const int64_t inner = strides_of(x.shape())[axis];
  const Lines lines(job.gpu, size_in_elements(x) / x.dim(axis), x.dim(axis), inner == 1);
  Writer writer;
  writer.define_operand(job, 0, 1);
  writer.define_epilogue(job, 1);
  recipe.launches.push_back(
      writer.finish("reduce",
                    fmt::format("scan<reduce_{}<{}, double>, {}, {}, {}, {}>(*this);", name_of(fn),
                                name_of(x.dtype()), lines.type_name(), inner, exclusive, reverse),
                    lines.grid()));
}

}  // namespace thaw::cuda
