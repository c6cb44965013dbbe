#include "frontends/keras/functions/context.h"

#include <charconv>

#include "base/error.h"

namespace thaw::keras {

Writer Writer::of_version(std::string_view version) {
  Writer writer;
  const char* end = version.data() + version.size();
  const auto [next, error] = std::from_chars(version.data(), end, writer.major);
  if (error != std::errc() || next == end) fail("{} is no version of Keras", quote(version));
  std::from_chars(next + 1, end, writer.minor);
  writer.is_multi_backend = !writer.at_least(2, 4) && !version.ends_with("-tf");
  return writer;
}

}  // namespace thaw::keras
