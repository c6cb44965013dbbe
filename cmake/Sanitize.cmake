# What the presets sanitize, threads and fuzz share. They use Clang and mold, and the first two -O0, because
# optimising instrumented code takes far longer than the tests do.

add_link_options(-fuse-ld=mold)
# A warning is for the release build to give. These checks are much of the code, and find the least.
add_compile_options(-w -fno-sanitize=vptr,function,null,object-size)
# Highway's assertions are on, and report through its library.
link_libraries(hwy)

# Without optimisation every vector is a local variable. Guarding those is slow, and Clang 19 then misaligns
# AVX-512 arguments. What the kernels read and write through pointers is still checked.
file(GLOB kernels CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/backends/cpu/simd/*.cc")
cmake_language(DEFER CALL set_property SOURCE ${kernels} TARGET_DIRECTORY thaw_cpu
  APPEND PROPERTY COMPILE_OPTIONS -mllvm -asan-stack=0)
