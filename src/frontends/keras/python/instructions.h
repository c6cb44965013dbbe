#pragma once

// The straight-line instructions of Python 2.7 to 3.14, in one form.

#include "frontends/keras/python/marshal.h"

namespace thaw::keras {

struct Instruction {
  // Named after Python's own. Calls have no null under their arguments, and methods are plain attributes.
  enum class Op : uint8_t {
    LoadConst,
    LoadInteger,
    LoadLocal,
    LoadClosure,  // From Python 3.11, these are locals.
    LoadGlobal,
    LoadAttribute,
    StoreLocal,
    Pop,
    Swap,
    Unary,
    Binary,
    Slice,  // x[a:b]. Bit 0 of the operand says that there is an a, and bit 1 a b.
    BuildList,
    BuildSlice,
    ExtendList,
    Unpack,
    ImportName,
    ImportFrom,
    KeywordNames,   // Takes the tuple of names for the next call from the stack.
    Call,           // The operand counts all the arguments.
    CallWithPairs,  // Before 3.6: its low byte counts the positional ones, and the next the (name, value)s.
    Return,
  };

  Op op;
  uint32_t operand = 0;
  std::string_view symbol;  // Of an operator: "+", "<=", "[]".
};

// Throws Unsupported if the code branches, loops or does anything else that has no such form.
std::vector<Instruction> decode_instructions(const Code& code);

}  // namespace thaw::keras
