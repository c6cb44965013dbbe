#include "backends/cuda/reductions.h"

#include <bit>

#include "backends/cuda/writer.h"
#include "base/error.h"

namespace thaw::cuda {
namespace {

constexpr int64_t kBlock = Grid().threads;
constexpr size_t kLargestTotal = 16;  // Of the reducers in kernels/reduce.cuh.

int64_t power_of_two_above(int64_t x) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(x)); }

// The text of a call to reduce() in kernels/reduce.cuh. `kernel` is the structure that its lambdas use.
class Reduction {
 public:
  explicit Reduction(const ir::Node& node) : x_(node.inputs[0]), kept_(x_.shape()), reduced_(x_.rank(), 1) {
    const auto* arg = node.op.get_if<ir::ArgReduce>();
    reducer_ = arg ? fmt::format("reduce_position<{}, {}>", name_of(x_.dtype()), arg->largest)
                   : fmt::format("reduce_{}<{}>", name_of(node.op.get<ir::Reduce>().fn), name_of(x_.dtype()));
    for (int axis : arg ? std::vector{arg->axis} : node.op.get<ir::Reduce>().axes) {
      std::swap(kept_[axis], reduced_[axis]);
      is_along_ |= strides_of(x_.shape())[axis] == 1 && x_.dim(axis) > 1;
    }
    if (reduces_rows(node)) lanes_ = lanes_for(element_count(reduced_));
  }

  int lanes() const { return lanes_; }
  Lines lines(const Gpu& gpu) const {
    return {gpu, element_count(kept_), element_count(reduced_) / lanes_, is_along_};
  }

  std::string reading(std::string_view kernel) const {
    const Shape strides = strides_of(x_.shape());
    return fmt::format("total_of<Reducer>({}.operand0({} + {}), at)", kernel,
                       offset_of("line", kept_, strides),
                       offset_of(fmt::format("at * {}U", lanes_), reduced_, strides));
  }

  std::string finishing(std::string_view kernel) const {
    return fmt::format(
        "const auto seed = Reducer::result(total, {1}); {0}.store(line, {0}.compute(line, &seed));", kernel,
        element_count(reduced_));
  }

  std::string call(const Lines& lines, int64_t parts, const std::string& read,
                   const std::string& write) const {
    return fmt::format(
        "{{\n    using Reducer = {};\n    using Total = Reducer::Total;\n    reduce<Reducer, {}, {}>("
        "[&](uint32 line, uint32 at) {{ return {}; }},\n      [&](uint32 line, uint32 part, Total total) {{ "
        "{} }});\n    }}",
        reducer_, lines.type_name(), parts, read, write);
  }

 private:
  ir::Value x_;
  Shape kept_, reduced_;
  std::string reducer_;
  bool is_along_ = false;
  int lanes_ = 1;
};

// The passes hand their results on through the device's memory, which a barrier makes visible within a block.
void write_passes(const Job& job, Recipe& recipe) {
  const Reduction first(*job.group.head);
  const Lines lines = first.lines(job.gpu);
  Writer writer;
  const auto add_pass = [&](const Group& group) {
    const Job pass{job.gpu, job.precision, job.is_training, job.fusion, group};
    Writer inner;
    if (group.head) inner.define_operand(pass, 0, first.lanes());
    inner.define_epilogue(pass, group.head ? 1 : first.lanes());
    const std::string kernel = writer.nest(std::move(inner));
    if (!group.head) return fmt::format("map_lines<{}>({});", lines.type_name(), kernel);
    const Reduction reduction(*group.head);
    return reduction.call(lines, 1, reduction.reading(kernel), reduction.finishing(kernel));
  };
  std::string statements = add_pass(job.group);
  for (const Group* sequel : job.group.sequels) statements += "\n    barrier();\n    " + add_pass(*sequel);
  recipe.algorithm = fmt::format("{} passes over rows", job.group.sequels.size() + 1);
  recipe.launches.push_back(writer.finish("reduce", statements, lines.grid()));
}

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
  if (!job.group.sequels.empty()) return write_passes(job, recipe);
  const Reduction reduction(*job.group.head);
  Lines lines = reduction.lines(job.gpu);

  // A second kernel pays only if it spares the first many reads.
  constexpr int64_t kManyReads = 32;
  const int64_t parts =
      std::max<int64_t>(1, std::min(lines.length / (lines.team * kManyReads),
                                    ceil_div(busy_threads(job.gpu), lines.blocks() * kBlock)));
  Writer writer;
  writer.define_operand(job, 0, reduction.lanes());
  std::string read = reduction.reading("(*this)");
  if (parts > 1) {
    const Argument totals = recipe.add_scratch(lines.count * parts * kLargestTotal);
    const std::string write = fmt::format("((Total*){})[line * {} + part] = total;",
                                          writer.pointer(totals.written(), DType::U8), parts);
    recipe.launches.push_back(
        writer.finish("reduce", reduction.call(lines, parts, read, write), lines.grid(parts)));
    writer = {};
    read = fmt::format("((const Total*){})[line * {} + at]", writer.pointer(totals, DType::U8), parts);
    lines = Lines(job.gpu, lines.count, parts, true);
  }
  writer.define_epilogue(job, 1);
  recipe.launches.push_back(
      writer.finish("reduce", reduction.call(lines, 1, read, reduction.finishing("(*this)")), lines.grid()));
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
