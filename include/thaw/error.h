#pragma once

// How Thaw reports a failure.

#include <stdexcept>
#include <string>

#include "thaw/visibility.h"

namespace thaw {

// The one exception type. what() names the cause on its first line; further lines say what to do next.
class THAW_PUBLIC Error : public std::runtime_error {
 public:
  enum class Kind {
    BadInput,     // A file, feed or argument is wrong, or the model itself failed a check.
    Unsupported,  // The model is valid, but Thaw cannot run it.
    NeedsStatic,  // A size or an axis must be known before the run. Knowing more about the feeds may help.
    Stopped,      // By a StopCondition.
    Device,       // An accelerator is missing, is out of memory, or has stopped answering.
  };

  Error(Kind kind, const std::string& message)
      : std::runtime_error(message), kind_(kind), message_(message) {}

  Kind kind() const { return kind_; }

  // The graph node at fault and its op, or empty.
  const std::string& node() const { return node_; }
  const std::string& op() const { return op_; }

  // what() without the mention of that node.
  const std::string& message() const { return message_; }

  // Whether it says what to do next.
  bool has_advice() const { return message_.find('\n') != std::string::npos; }

  // This error with the node, its op and its input types added, unless it names a node already.
  Error at_node(const std::string& name, const std::string& op, const std::string& input_types) const;

 private:
  Kind kind_;
  std::string message_;
  std::string node_;
  std::string op_;
};

}  // namespace thaw
