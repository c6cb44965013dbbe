#pragma once

// Python's operators and built-ins, and the libraries' usual names, for the code of a Lambda layer.

#include "frontends/keras/functions/context.h"
#include "frontends/keras/python/interpreter.h"

namespace thaw::keras {

class KerasEnvironment final : public Environment {
 public:
  explicit KerasEnvironment(Context& context) : context_(context) {}

  Object global(const std::string& name) override;
  Object attribute(const Object& owner, const std::string& name) override;
  Object call(const Object& function, List arguments, const Dict& keywords) override;
  Object operate(std::string_view symbol, const List& operands) override;

 private:
  Object call_built_in(std::string_view name, const List& arguments);

  Context& context_;
};

}  // namespace thaw::keras
