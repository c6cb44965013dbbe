#pragma once

// The launches that compute a group of nodes.

#include <functional>
#include <optional>

#include "backends/cuda/fusion.h"
#include "backends/cuda/libraries.h"
#include "thaw/options.h"

namespace thaw::cuda {

// Eight bytes that a kernel or a library is given.
struct Argument {
  enum class Source : uint8_t { Number, Value, Table, Scratch, Fault };
  enum class Use : uint8_t {
    Read,
    ReadAligned,  // A thread reads only the positions that it then writes in the results.
    Write,
  };

  Source source = Source::Number;
  Use use = Use::Read;
  uint64_t number = 0;  // Or which of the recipe's scratch buffers.
  ir::Value value;
  Tensor table;  // A constant that is not in the graph.

  static Argument of(ir::Value value, Use use = Use::Read) {
    return {Source::Value, use, 0, unreshaped(value)};
  }
  Argument written() const { return {source, Use::Write, number, value}; }

  // What it points at, if that is known before the run and is no kernel's work.
  const Tensor* constant() const {
    if (source == Source::Table) return &table;
    return source == Source::Value && value.node->kind() == ir::Kind::Const ? value.constant() : nullptr;
  }
};

struct Launch {
  std::string source;  // Of a kernel, or empty for a library's call.
  Grid grid;
  std::vector<Argument> arguments;
  bool is_copy = false;  // Of its first argument to its second, and so needless if they can be one buffer.
  LibraryCall call;
  std::shared_ptr<const Kernel> kernel;  // Once it is compiled.

  // Whether it only prepares constants, and so can run once for all plans.
  bool is_setup() const;
  void enqueue(const Stream& stream, std::span<const uint64_t> words, bool overlaps) const;
};

// One way to compute a group.
struct Recipe {
  std::string algorithm;
  std::vector<Launch> launches;
  std::vector<size_t> scratch_bytes;

  Argument add_scratch(size_t bytes) {
    scratch_bytes.push_back(bytes);
    return {.source = Argument::Source::Scratch, .number = scratch_bytes.size() - 1};
  }
};

// What a recipe is written for.
struct Job {
  const Gpu& gpu;
  Precision precision;
  bool is_training;
  const Fusion& fusion;
  const Group& group;
};

struct Candidate {
  std::string name;
  std::function<bool(Recipe&)> write;  // Fails if a library declines.
  double seconds = 0;                  // A rough guess.
};

// The ways that are worth timing, the likeliest first. Not all fail. They refer to `job`.
std::vector<Candidate> candidates_for(const Job& job);

}  // namespace thaw::cuda
