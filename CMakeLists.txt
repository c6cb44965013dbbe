cmake_minimum_required(VERSION 3.25...3.27)
if(SKBUILD)
  include(cmake/NeededPackages.cmake)
endif()
project(thaw VERSION 0.2.0 LANGUAGES CXX)

option(THAW_TESTS "Build the tests" ON)
option(THAW_PYTHON_MODULE "Build the Python package, for Python_EXECUTABLE" OFF)
option(THAW_FUZZERS "Build the fuzzers, as the preset fuzz does" OFF)
option(THAW_LINT "Every target and no precompiled header, as clang-tidy and editors need" OFF)
option(THAW_PORTABLE "For release/build.sh: no module that needs a library of the system's" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

# Contraction is off so that a*b+c rounds alike on every processor; the kernels ask for FMA by name.
add_compile_options(-Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers -Wno-psabi -ffp-contract=off)
# Some libraries bring this flag, and the precompiled header serves only files that agree with it.
add_compile_options(-pthread)
add_link_options(LINKER:--as-needed)
# The pool's threads never end, so their code must stay after dlclose.
add_link_options(LINKER:-z,nodelete)

# Only once: a ccache that comes later, as with Debian 13's Verilator, would have everything compiled again.
if(NOT DEFINED CACHE{CCACHE})
  find_program(CCACHE ccache)
endif()
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros "${CCACHE}")
endif()

if(CMAKE_BUILD_TYPE STREQUAL Sanitize)
  include(cmake/Sanitize.cmake)
endif()

find_package(PkgConfig REQUIRED)
include(cmake/Layer.cmake)

foreach(layer base ir reference passes autodiff runtime backends/cpu backends/cuda backends/fpga download sentencepiece
    transport io data host_ops frontends/common frontends/tensorflow frontends/keras frontends/tfjs frontends/tflite export
    session mpi train tools/engines tools/check tools/bench tools/train_bench tools/predict tools/serve tools/cli)
  add_subdirectory(src/${layer})
endforeach()
include(cmake/Shipping.cmake)
add_subdirectory(src/bindings/c)
add_subdirectory(src/bindings/tensorflow_c)
if(THAW_PYTHON_MODULE)
  add_subdirectory(python)
endif()

if(THAW_TESTS)
  enable_testing()
  add_subdirectory(hardware)
  add_subdirectory(tests)
endif()

if(THAW_FUZZERS OR THAW_LINT)
  add_subdirectory(fuzz)
endif()
