thaw_layer(host_ops USES io UNITY LIBRARIES Eigen3::Eigen PkgConfig::RE2 "${FARMHASH}" "${UNISTRING}")

# Complex products are computed in line, without the library call that recovers infinities from NaN.
set_source_files_properties(fourier.cc linear_algebra.cc PROPERTIES
  COMPILE_FLAGS -fcx-fortran-rules)

# Eigen's decompositions are the slowest code here to compile, and rarely what a model spends its time on.
target_compile_definitions(thaw_host_ops PRIVATE EIGEN_DONT_VECTORIZE)
set_source_files_properties(linear_algebra.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)

# At -O2 GCC vectorises no loop of unknown length, such as one over an image's channels.
set_source_files_properties(fourier.cc images.cc PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
# GCC takes the files of a unity build for headers.
target_compile_options(thaw_host_ops PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
