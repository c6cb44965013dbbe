#pragma once

// The code objects that Python's marshal module writes, read as data.

#include "frontends/keras/python/object.h"

namespace thaw::keras {

struct Code {
  // Of the fields, by the first Python that had it. Nothing in the bytes names their version.
  enum class Layout : uint8_t { Python27, Python30, Python38, Python311 };

  Layout layout;
  int64_t positional_count = 0;
  int64_t keyword_only_count = 0;
  bool takes_any_arguments = false;  // *args or **kwargs.
  std::string instructions;
  List constants;
  List names;   // Of globals and attributes.
  List locals;  // The arguments first. From Python 3.11, the closure's variables last.
};

// Throws Unsupported unless the bytes are one code object, with no function inside it.
Code unmarshal_code(std::string_view bytes);

}  // namespace thaw::keras
