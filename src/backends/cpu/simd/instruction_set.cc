#include "backends/cpu/simd/instruction_set.h"

#include <algorithm>
#include <cstdlib>

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "backends/cpu/simd/kernels.h"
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

bool has_products_in(Arithmetic arithmetic) {
#if defined(__x86_64__)
  const InstructionSet set = current_instruction_set();
  if (arithmetic == Arithmetic::Int16) return set >= InstructionSet::Avx2;
  if (arithmetic == Arithmetic::Int8)
    return set == InstructionSet::Avx512 && __builtin_cpu_supports("avx512vnni");
  if (arithmetic == Arithmetic::BFloat16)
    return set == InstructionSet::Avx512 && __builtin_cpu_supports("avx512bf16");
#elif defined(__aarch64__)
  if (arithmetic == Arithmetic::Int8) return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return arithmetic == Arithmetic::Float32;
}

}  // namespace thaw::cpu
