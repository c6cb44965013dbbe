#pragma once

// Highway compiles the kernels for each instruction set, but the choice among them is made here: its own
// dispatcher comes in a library that spends milliseconds calibrating a timer whenever a process starts.

#include <cstdint>

namespace thaw::cpu {

// The baseline is NEON on AArch64, and portable code on x86-64.
enum class InstructionSet : uint8_t { Baseline, Avx2, Avx512 };

// The best that the processor has, unless the environment variable THAW_MAX_ISA names a lesser one.
InstructionSet best_instruction_set();

// The one that plans compiled from now on will use. Tests lower it to reach the other kernels.
InstructionSet& current_instruction_set();

}  // namespace thaw::cpu

// For the files that define kernels: the current instruction set's version of a function.
#if defined(__x86_64__)
#define THAW_DISPATCH(function)                                           \
  (current_instruction_set() == InstructionSet::Avx512 ? N_AVX3::function \
   : current_instruction_set() == InstructionSet::Avx2 ? N_AVX2::function \
                                                       : HWY_STATIC_DISPATCH(function))
#else
#define THAW_DISPATCH(function) HWY_STATIC_DISPATCH(function)
#endif
