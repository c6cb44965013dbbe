find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)

thaw_layer(backends/cpu USES runtime)
target_include_directories(thaw_cpu SYSTEM PRIVATE "${HIGHWAY_INCLUDE_DIR}")

# AVX-512, AVX2 and portable code on x86-64; NEON on AArch64. Each further target would add to every build.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  target_compile_definitions(thaw_cpu PRIVATE HWY_COMPILE_ONLY_STATIC)
else()
  # The portable code is Highway's scalar target with every compiler. In its emulated vectors, x / 0 may be 0.
  target_compile_definitions(thaw_cpu PRIVATE "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SCALAR))" HWY_BROKEN_EMU128=1)
endif()

# The plain loops of packing and copying are worth vectorising, which -O2 alone does not do.
set_source_files_properties(
  layers/byte_convolution.cc layers/filter_gradient.cc layers/gemm_convolution.cc layers/narrow_panels.cc layers/panels.cc
  layers/planar_convolution.cc layers/vector_product.cc steps/gradients.cc steps/indexing.cc steps/sort.cc steps/strided.cc
  PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
set_source_files_properties(simd/integers.cc simd/loops.cc simd/rows.cc
  PROPERTIES COMPILE_OPTIONS "-ftree-vectorize;-fopenmp-simd;-fno-math-errno;-fno-trapping-math"
  SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(simd/wide_gemm.cc PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
# For map_interleaved(). On x86, GCC does not schedule instructions before it allocates registers unless asked.
set_property(SOURCE simd/elementwise.cc simd/rows.cc
  APPEND PROPERTY COMPILE_OPTIONS "$<$<AND:$<CXX_COMPILER_ID:GNU>,$<NOT:$<BOOL:${THAW_LINT}>>>:-fschedule-insns>")
