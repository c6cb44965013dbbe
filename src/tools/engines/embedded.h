#pragma once

// Files that travel inside the program, so that it works wherever it is copied.

#include <string_view>

// Defines the std::string_view `name`, which holds the file's bytes.
#define THAW_EMBED(name, path)                                                                      \
  asm(".pushsection .rodata\n" #name "_begin:\n.incbin \"" path "\"\n" #name "_end:\n.popsection"); \
  extern "C" __attribute__((visibility("hidden"))) const char name##_begin[], name##_end[];         \
  const std::string_view name(name##_begin, name##_end)
