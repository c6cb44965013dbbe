# Not GLOBAL: nanobind would take it for its own, newer copy.
find_package(tsl-robin-map REQUIRED)

thaw_layer(host_ops USES io sentencepiece_interface UNITY
  LIBRARIES Eigen3::Eigen PkgConfig::RE2 tsl::robin_map "${FARMHASH}" "${UNISTRING}")
add_dependencies(thaw_host_ops thaw_sentencepiece)

# Complex products are computed in line, without the library call that recovers infinities from NaN.
set_source_files_properties(fourier.cc linear_algebra.cc PROPERTIES
  COMPILE_FLAGS -fcx-fortran-rules)

# Eigen's decompositions are the slowest code here to compile.
set_source_files_properties(singular_values.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# At -O2 GCC vectorises no loop of unknown length, such as one over an image's channels.
set_source_files_properties(fourier.cc images.cc PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
# GCC takes the files of a unity build for headers.
target_compile_options(thaw_host_ops PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
