#pragma once

// Follows a Lambda layer's function to see what it does to tensors. None of it is executed: a global is only
// a name, and a call is only a look-up in the environment's tables.

#include "frontends/keras/python/instructions.h"

namespace thaw::keras {

// What names and operators mean.
class Environment {
 public:
  virtual ~Environment() = default;

  virtual Object global(const std::string& name) = 0;
  virtual Object attribute(const Object& owner, const std::string& name) = 0;
  virtual Object call(const Object& function, List arguments, const Dict& keywords) = 0;
  virtual Object operate(std::string_view symbol, const List& operands) = 0;
};

class PythonFunction {
 public:
  // `marshalled` is base64, or has a character for each byte. Throws Unsupported, with the rest of a sentence
  // about the layer, unless it is straight-line code.
  PythonFunction(const std::string& marshalled, const Object& defaults, const Object& closure);

  bool has_parameter(std::string_view name) const;

  Object follow(Environment& environment, const List& arguments, const Dict& keywords) const;

 private:
  std::vector<std::optional<Object>> bind(const List& arguments, const Dict& keywords) const;

  Code code_;
  std::vector<Instruction> instructions_;
  List defaults_;
  List closure_;
};

}  // namespace thaw::keras
