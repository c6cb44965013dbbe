#pragma once

// Generating a kernel's source.

#include <map>
#include <string>

#include "backends/cuda/recipe.h"

namespace thaw::cuda {

// How many consecutive elements a thread should take, if runs of so many lie together.
inline int lanes_for(int64_t run) { return run % 4 == 0 ? 4 : 1; }

// Writes the source of one kernel: the structure Kernel that kernels/map.cuh describes. Sizes are compiled
// in. Numbers are arguments, so that the iterations of an unrolled loop share their kernels.
class Writer {
 public:
  // Each of these returns the name of a new member.
  std::string pointer(const Argument& argument, DType dtype);
  std::string number(const Tensor& scalar);
  std::string reporter(const ir::Node& node);  // The first two arguments of report().

  // Defines operandN(i), the lanes of the head's input from position i on.
  void define_operand(const Job& job, int input, int lanes);

  // These define Results, compute() and store().
  void define_epilogue(const Job& job, int lanes);
  void define_plain_store(const Argument& target, DType dtype, int lanes);
  void define_results(int lanes, const std::string& fields, const std::string& computing,
                      const std::string& storing);

  void define(const std::string& function) { functions_ += function; }

  // `statements` call a template of `header`.
  Launch finish(std::string_view header, const std::string& statements, Grid grid, int resident_blocks = 0);

 private:
  std::string add(const Argument& argument, const std::string& type);

  std::vector<Argument> arguments_;
  std::string members_;
  std::string functions_;
};

// Enough threads to hide the memory's latency.
inline int64_t busy_threads(const Gpu& gpu) { return int64_t{gpu.multiprocessors} * 1024; }

// A thread for each task.
Grid grid_for(int64_t tasks);

// The sum over the axes of a coordinate of `position` times the axis's stride.
std::string offset_of(const std::string& position, const Shape& sizes, const Shape& strides);

// The statements of a function that works on kLanes elements at a time. It evaluates inlined nodes, and the
// job's members, and loads the rest.
class Expression {
 public:
  // A variable with a position for each lane.
  struct Position {
    enum class Lanes : uint8_t { Consecutive /* from a multiple of their number */, Same, Any };
    std::string name;
    Lanes lanes;
  };

  // The function has a parameter `i`. In an epilogue it also has `seed`, and `i` is what it will store.
  Expression(Writer& writer, const Job& job, int lanes, bool is_epilogue);

  const Position& own() const { return own_; }
  const std::string& statements() const { return statements_; }

  // The variable that holds these elements.
  std::string element(ir::Value value, const Position& at);

  // Where a Slice reads, or an UpdateSlice writes.
  Position in_slice(const ir::Node& node, const Position& at);

  // The slice that a row of a GatherNd's or a Scatter's indices addresses, or -1.
  std::string addressed_slice(const ir::Node& node, const Position& row);

  void report_unless(const ir::Node& node, const std::string& is_sound, const Position& at,
                     const std::vector<std::string>& evidence);
  std::string fixed_element(ir::Value value, int64_t position);

 private:
  std::string let(std::string_view type, const std::string& each_lane);
  Position position(const std::string& each_lane, Position::Lanes lanes);
  Position::Lanes lanes_within(const Position& at, int64_t run, Position::Lanes if_whole) const;
  Position strided(const Position& at, const Shape& sizes, const Shape& strides,
                   const std::string& start = "", bool is_start_aligned = true);
  Position broadcast(const Position& at, const Shape& from, const Shape& to);

  std::string load(const std::string& pointer, DType dtype, const Position& at);
  std::string evaluate(const ir::Node& node, const Position& at);
  std::string pointwise(const ir::Node& node, const Position& at);
  std::string concat(const ir::Node& node, const Position& at);
  std::string pad(const ir::Node& node, const Position& at);
  std::string gather(const ir::Node& node, const Position& at);

  Writer& writer_;
  const Job& job_;
  int lanes_;
  bool is_epilogue_;
  Position own_;
  std::string statements_;
  std::map<std::string, std::string> variables_;  // By their definitions.
  std::map<std::pair<int, std::string>, std::string> elements_;
};

// Of a whole buffer.
Launch copy_launch(const Argument& from, const Argument& to, size_t bytes);

}  // namespace thaw::cuda
