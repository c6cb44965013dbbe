#include "backends/cpu/simd/instruction_set.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"

namespace thaw::cpu {
namespace {

InstructionSet supported() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("x86-64-v4")) return InstructionSet::Avx512;
  if (__builtin_cpu_supports("x86-64-v3")) return InstructionSet::Avx2;
#endif
  return InstructionSet::Baseline;
}

}  // namespace

InstructionSet best_instruction_set() {
  const char* setting = std::getenv("THAW_MAX_ISA");
  const std::string_view limit = setting ? setting : "";
  if (limit.empty() || limit == "avx512") return supported();
  if (limit == "avx2") return std::min(supported(), InstructionSet::Avx2);
  if (limit == "baseline") return InstructionSet::Baseline;
  fail("THAW_MAX_ISA is {}\nset it to avx512, avx2 or baseline", quote(limit));
}

InstructionSet& current_instruction_set() {
  static InstructionSet current = best_instruction_set();
  return current;
}

}  // namespace thaw::cpu
