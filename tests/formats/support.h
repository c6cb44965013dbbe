#pragma once

#include "base/convert.h"
#include "support/errors.h"
#include "support/scratch.h"

namespace thaw::test {

using Numbers = std::vector<double>;
using Strings = std::vector<std::string>;

// make_fixtures.py writes these.
inline std::string fixture(const std::string& name) { return "tests/formats/fixtures/" + name; }

inline Strings strings_of(const Tensor& tensor) {
  return {tensor.data<std::string>(), tensor.data<std::string>() + tensor.size()};
}

class Scratch : public ScratchFolder {
 protected:
  std::string copy_fixture(const std::string& name) const {
    fs::copy(fixture(name), path(name), fs::copy_options::recursive);
    return path(name);
  }

  void flip_byte(const std::string& name, size_t offset) const {
    std::string contents = read(name);
    contents.at(offset) ^= 1;
    write(name, contents);
  }
};

}  // namespace thaw::test
