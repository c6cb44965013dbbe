#include "backends/cuda/writer.h"

#include <cstring>

#include "base/error.h"

namespace thaw::cuda {

std::string Writer::add(const Argument& argument, const std::string& type) {
  std::string name = fmt::format("a{}", arguments_.size());
  members_ += fmt::format("  alignas(8) {} {};\n", type, name);
  arguments_.push_back(argument);
  return name;
}

std::string Writer::pointer(const Argument& argument, DType dtype) {
  return add(argument,
             fmt::format("{}{}*", argument.use == Argument::Use::Write ? "" : "const ", name_of(dtype)));
}

std::string Writer::number(const Tensor& scalar) {
  Argument argument;
  std::memcpy(&argument.number, scalar.bytes(), scalar.byte_size());
  return add(argument, std::string(name_of(scalar.dtype())));
}

std::string Writer::reporter(const ir::Node& node) {
  const std::string fault = add({.source = Argument::Source::Fault}, "Fault*");
  return fault + ", " + number(Tensor::scalar<uint32_t>(node.id));
}

void Writer::define_operand(const Job& job, int input, int lanes) {
  const ir::Value value = job.group.head->inputs[input];
  Expression expression(*this, job, lanes, false);
  const std::string result = expression.element(value, expression.own());
  define(fmt::format("  DEVICE Vec<{}, {}> operand{}(uint32 i) const {{\n{}    return {};\n  }}\n",
                     name_of(value.dtype()), lanes, input, expression.statements(), result));
}

void Writer::define_results(int lanes, const std::string& fields, const std::string& computing,
                            const std::string& storing) {
  define(fmt::format(
      "  static constexpr int kLanes = {};\n  struct Results {{{} }};\n"
      "  template <class Seed>\n  DEVICE Results compute(uint32 i, const Seed& seed) const {{\n{}  }}\n"
      "  DEVICE void store(uint32 i, const Results& results) const {{\n{}  }}\n",
      lanes, fields, computing, storing));
}

void Writer::define_epilogue(const Job& job, int lanes) {
  Expression expression(*this, job, lanes, true);
  std::string fields, results, stores;
  for (int i = 0; i < job.group.stored.size(); ++i) {
    const ir::Value value = job.group.stored[i];
    fields += fmt::format(" Vec<{}, kLanes> r{};", name_of(value.dtype()), i);
    results += expression.element(value, expression.own()) + ", ";
    stores += fmt::format("    lanes_at<kLanes>({}, i) = results.r{};\n",
                          pointer(Argument::of(value).written(), value.dtype()), i);
  }
  define_results(lanes, fields, fmt::format("{}    return {{{}}};\n", expression.statements(), results),
                 stores);
}

void Writer::define_plain_store(const Argument& target, DType dtype, int lanes) {
  define_results(lanes, fmt::format(" Vec<{}, kLanes> r;", name_of(dtype)),
                 fmt::format("    LET({0}, r, cast<{0}>(seed[l]));\n    return {{r}};\n", name_of(dtype)),
                 fmt::format("    lanes_at<kLanes>({}, i) = results.r;\n", pointer(target.written(), dtype)));
}

Launch Writer::finish(std::string_view header, const std::string& statements, Grid grid,
                      int resident_blocks) {
  return {fmt::format(
              "#include \"{}.cuh\"\nstruct Kernel {{\n{}{}  DEVICE void run() const {{\n    {}\n  }}\n}};\n"
              "ENTRY({}, {})\n",
              header, members_, functions_, statements, grid.threads, resident_blocks),
          grid, std::move(arguments_)};
}

Grid grid_for(int64_t tasks) { return {.blocks = ceil_div(tasks, Grid().threads)}; }

Launch copy_launch(const Argument& from, const Argument& to, size_t bytes) {
  const DType dtype = bytes % 4 == 0 ? DType::U32 : DType::U8;
  const auto count = static_cast<int64_t>(bytes / size_of(dtype));
  if (count > kMaxElements) unsupported("a tensor of {} bytes is too large to copy on the GPU", bytes);
  const int lanes = lanes_for(count);
  Writer writer;
  Argument source = from;
  source.use = Argument::Use::ReadAligned;
  const std::string pointer = writer.pointer(source, dtype);
  writer.define_plain_store(to, dtype, lanes);
  Launch launch = writer.finish("map", fmt::format("map_sums<kLanes, {}, 1>(*this, {});", count, pointer),
                                grid_for(count / lanes));
  launch.is_copy = true;
  return launch;
}

}  // namespace thaw::cuda
