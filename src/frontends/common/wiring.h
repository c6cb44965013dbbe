#pragma once

// Which of a file's nodes reads what, for tracing a wrong result back to its cause.

#include <optional>
#include <string>
#include <vector>

#include "thaw/dtype.h"

namespace thaw::frontend {

// An op or a layer, as its file has it.
struct SourceNode {
  enum class Role : uint8_t { Computes, Constant, Identity };

  std::string name;
  std::string op;
  std::vector<std::string> inputs;   // Tensors.
  std::vector<std::string> awaited;  // Tensors that it does not read, but that are computed before it runs.
  Role role = Role::Computes;
};

class Wiring {
 public:
  // A constant node, or with a dtype a new placeholder.
  struct Operand {
    std::string name;
    std::optional<DType> dtype;
  };

  virtual ~Wiring() = default;

  // Null if there is none.
  virtual const SourceNode* producer_of(const std::string& tensor) const = 0;

  // A GraphDef of that node alone. Throws for a format that holds no such thing.
  virtual std::string graph_of(const SourceNode& node, const std::vector<Operand>& operands) const = 0;
};

}  // namespace thaw::frontend
