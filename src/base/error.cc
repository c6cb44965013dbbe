#include "base/error.h"

#include <fmt/format.h>

namespace thaw {

Error Error::at_node(const std::string& name, const std::string& op, const std::string& input_types) const {
  if (!node_.empty() || name.empty()) return *this;
  std::string message = what();
  std::string place =
      fmt::format(" (at {}, {}{}{})", quote(name), op, input_types.empty() ? "" : " of ", input_types);
  message.insert(std::min(message.find('\n'), message.size()), place);
  Error located(kind_, message);
  located.message_ = message_;
  located.node_ = name;
  located.op_ = op;
  return located;
}

void throw_error(Error::Kind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}

std::string quote(std::string_view text) { return fmt::format("{:?}", text); }

}  // namespace thaw
