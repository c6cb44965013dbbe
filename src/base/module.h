#pragma once

// Modules are the parts of Thaw that are loaded on demand, so that it starts quickly, and where their
// libraries are missing.

#include <string>

namespace thaw {

struct ModuleEntry {
  void* address = nullptr;  // Valid until the process ends.
  bool is_installed = false;
  std::string failure;  // If there is no address, why not.
};

// Whether the module and its libraries prefer their own symbols to those of the same name in the process.
enum class Binding { Usual, OwnFirst };

// Looks only around the program or shared library that holds this code: beside it, as in a build folder or a
// Python package, and then where an installed tree keeps modules.
ModuleEntry load_module(const char* file, const char* symbol, Binding binding = Binding::Usual);

}  // namespace thaw
