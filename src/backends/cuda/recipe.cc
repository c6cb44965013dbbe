// The kernels of everything but products and reductions.

#include <bit>

#include "backends/cuda/fault.h"
#include "backends/cuda/products.h"
#include "backends/cuda/reductions.h"
#include "backends/cuda/writer.h"
#include "base/error.h"
#include "reference/resample.h"

namespace thaw::cuda {
namespace {

using ir::Kind;

Launch finish_map(Writer& writer, int64_t count, int lanes) {
  return writer.finish("map", fmt::format("map<kLanes, {}>(*this);", count), grid_for(count / lanes));
}

void write_pointwise(const Job& job, Recipe& recipe) {
  const int64_t count = size_in_elements(job.group.first().result());
  Writer writer;
  writer.define_epilogue(job, lanes_for(count));
  recipe.launches.push_back(finish_map(writer, count, lanes_for(count)));
}

void write_check(const Job& job, Recipe& recipe) {
  const ir::Node& node = *job.group.head;
  Writer writer;
  Expression expression(writer, job, 1, false);
  std::vector<std::string> evidence;
  for (const auto& [input, count] : exhibits_of(node)) {
    for (int64_t i = 0; i < count; ++i) evidence.push_back(expression.fixed_element(node.inputs[input], i));
  }
  expression.report_unless(node, expression.element(node.inputs[0], expression.own()) + "[l]",
                           expression.own(), evidence);
  writer.define_results(1, "", expression.statements() + "    return {};\n", "");
  recipe.launches.push_back(finish_map(writer, size_in_elements(node.inputs[0]), 1));
}

// The result starts as a copy of the first operand. Returns the writer's name for it.
std::string start_update(const ir::Node& node, Writer& writer, Recipe& recipe) {
  const Argument result = Argument::of(node.result());
  recipe.launches.push_back(copy_launch(Argument::of(node.inputs[0]), result, size_in_bytes(node.result())));
  return writer.pointer(result.written(), node.types[0].dtype);
}

void write_update_slice(const Job& job, Recipe& recipe) {
  const ir::Node& node = *job.group.head;
  const ir::Value update = node.inputs[1];
  const int lanes = lanes_for(size_in_elements(update));
  Writer writer;
  const std::string result = start_update(node, writer, recipe);
  Expression expression(writer, job, lanes, false);
  const std::string elements = expression.element(update, expression.own());
  const Expression::Position target = expression.in_slice(node, expression.own());
  writer.define_results(
      lanes, fmt::format(" Vec<{}, kLanes> elements; Vec<uint32, kLanes> at;", name_of(update.dtype())),
      fmt::format("{}    return {{{}, {}}};\n", expression.statements(), elements, target.name),
      target.lanes == Expression::Position::Lanes::Consecutive
          ? fmt::format("    lanes_at<kLanes>({}, results.at[0]) = results.elements;\n", result)
          : fmt::format("    FOR(l, kLanes) {}[results.at[l]] = results.elements[l];\n", result));
  recipe.launches.push_back(finish_map(writer, size_in_elements(update), lanes));
}

void write_scatter(const Job& job, Recipe& recipe) {
  const ir::Node& node = *job.group.head;
  const int64_t slice = element_count(std::span(node.types[0].shape).subspan(node.inputs[1].dim(-1)));
  const int64_t slices = size_in_elements(node.result()) / slice,
                updates = size_in_elements(node.inputs[2]) / slice;
  const int64_t owners = std::min({slices, updates, ceil_div(busy_threads(job.gpu) / 8, slice)});
  const std::optional<ir::BinaryFn> combine = node.op.get<ir::Scatter>().combine;
  Writer writer;
  const std::string result = start_update(node, writer, recipe);
  Expression expression(writer, job, 1, false);
  const std::string addressed = expression.addressed_slice(node, expression.own());
  writer.define(fmt::format("  DEVICE int32 addressed_slice(uint32 i) const {{\n{}    return {}[0];\n  }}\n",
                            expression.statements(), addressed));
  writer.define_operand(job, 2, 1);
  recipe.launches.push_back(writer.finish(
      "reduce",
      fmt::format("scatter<{}, {}, {}>(*this, {}, [](auto a, auto b) {{ return {}; }});", updates, slice,
                  owners, result, combine ? fmt::format("op_{}(a, b)", name_of(*combine)) : "b"),
      grid_for(owners * slice)));
}

void write_sort(const Job& job, Recipe& recipe) {
  const ir::Node& node = *job.group.head;
  const ir::Value keys = node.inputs[0];
  Writer writer;
  std::string pointers = writer.pointer(Argument::of(keys), keys.dtype());
  for (int i : {0, 1})
    pointers += ", " + writer.pointer(Argument::of(node.result(i)).written(), node.types[i].dtype);
  recipe.launches.push_back(
      writer.finish("reduce",
                    fmt::format("sort<{}, {}, {}, {}>({});", size_in_elements(keys), keys.dim(-1),
                                node.result().dim(-1), node.op.get<ir::Sort>().descending, pointers),
                    grid_for(size_in_elements(keys))));
}

Argument resample_table(const ir::Resample& op, const Geometry::Axis& axis) {
  std::vector<int32_t> table;
  for (const auto& [low, high, weight] : reference::resample_taps(op, axis.input, axis.output))
    table.insert(table.end(),
                 {static_cast<int32_t>(low), static_cast<int32_t>(high), std::bit_cast<int32_t>(weight), 0});
  return {.source = Argument::Source::Table, .table = Tensor::vector(table)};
}

void write_window(const Job& job, Recipe& recipe) {
  const ir::Node& node = *job.group.head;
  const Geometry geometry = *geometry_of(node);
  const int lanes = lanes_for(geometry.channels);
  Writer writer;
  writer.define_operand(job, 0, lanes);
  if (node.kind() == Kind::PoolGrad || node.kind() == Kind::Dilate) writer.define_operand(job, 1, lanes);
  writer.define_epilogue(job, lanes);
  std::string call;
  if (const auto* op = node.op.get_if<ir::Resample>()) {
    const std::string rows = writer.pointer(resample_table(*op, geometry.axes[1]), DType::I32);
    call = fmt::format("resample<{}, {}, kLanes>(*this, {}, {});", geometry.type_name(),
                       op->method == ir::Resample::Method::Linear, rows,
                       writer.pointer(resample_table(*op, geometry.axes[2]), DType::I32));
  } else {
    const auto* gradient = node.op.get_if<ir::PoolGrad>();
    const ir::Pool* pool = gradient ? &gradient->forward : node.op.get_if<ir::Pool>();
    call =
        fmt::format("{}<{}, Pooling::{}, {}, kLanes>(*this);", gradient ? "pool_gradient" : "pool",
                    geometry.type_name(), pool ? name_of(pool->fn) : "dilate", name_of(node.types[0].dtype));
  }
  recipe.launches.push_back(writer.finish("window", call, grid_for(size_in_elements(node.result()) / lanes)));
}

auto* recipe_writer(const ir::Node* head) {
  if (!head) return write_pointwise;
  switch (head->kind()) {
    case Kind::Check: return write_check;
    case Kind::UpdateSlice: return write_update_slice;
    case Kind::Scatter: return write_scatter;
    case Kind::Sort: return write_sort;
    case Kind::Reduce:
    case Kind::ArgReduce: return write_reduce;
    case Kind::Cumulative: return write_cumulative;
    default: return write_window;
  }
}

}  // namespace

bool Launch::is_setup() const {
  return !call.enqueue && std::ranges::all_of(arguments, [](const Argument& argument) {
    return argument.constant() ||
           (argument.source == Argument::Source::Scratch && argument.use == Argument::Use::Write);
  });
}

void Launch::enqueue(const Stream& stream, std::span<const uint64_t> words, bool overlaps) const {
  call.enqueue ? call.enqueue(stream, words) : stream.launch(*kernel, grid, words, overlaps);
}

std::vector<Candidate> candidates_for(const Job& job) {
  const ir::Node* head = job.group.head;
  if (head && is_product(*head)) return product_candidates(job);
  return {{head ? std::string(name_of(head->kind())) : "pointwise", [&job](Recipe& recipe) {
             recipe_writer(job.group.head)(job, recipe);
             return true;
           }}};
}

}  // namespace thaw::cuda
