cmake_minimum_required(VERSION 3.25)
project(thaw VERSION 0.1.0 LANGUAGES CXX)

option(THAW_TESTS "Build the tests" ON)
option(THAW_SEPARATE_FILES "No unity builds or precompiled headers, as clang-tidy and editors need" OFF)
option(THAW_KERNELS_ONLY "Build only the layers under the CPU kernels' tests, for cross-compiling" OFF)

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

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros "${CCACHE}")
endif()

find_package(PkgConfig REQUIRED)
include(cmake/Layer.cmake)

foreach(layer base ir reference passes autodiff runtime backends/cpu)
  add_subdirectory(src/${layer})
endforeach()
if(NOT THAW_KERNELS_ONLY)
  foreach(layer formats host import export api download harness train cli)
    add_subdirectory(src/${layer})
  endforeach()
endif()

if(THAW_TESTS)
  enable_testing()
  if(NOT THAW_KERNELS_ONLY)
    add_subdirectory(hardware)
  endif()
  add_subdirectory(tests)
endif()
