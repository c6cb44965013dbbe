# All but toolkit/ is plain C++, which the tests also run on an emulator.
set(root "${PROJECT_BINARY_DIR}/layers/cuda")
file(MAKE_DIRECTORY "${root}/backends")
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${root}/backends/cuda" SYMBOLIC)

# The kernels are compiled for the GPU at hand, when a plan is made, so the module carries their text.
file(GLOB headers CONFIGURE_DEPENDS kernels/*.cuh)
list(APPEND headers "${PROJECT_SOURCE_DIR}/src/runtime/winograd_rule.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
set(entries "")
foreach(header ${headers})
  cmake_path(GET header FILENAME name)
  file(READ "${header}" text)
  string(APPEND entries "{\"${name}\", R\"cuh(${text})cuh\"},\n")
endforeach()
file(CONFIGURE OUTPUT headers.cc @ONLY CONTENT [[
#include "backends/cuda/headers.h"
static constexpr thaw::cuda::Header kHeaders[] = {@entries@};
std::span<const thaw::cuda::Header> thaw::cuda::kernel_headers() { return kHeaders; }
]])

set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(thaw_cuda_planner STATIC EXCLUDE_FROM_ALL ${sources} "${CMAKE_CURRENT_BINARY_DIR}/headers.cc")
target_include_directories(thaw_cuda_planner PUBLIC "${root}")
target_link_libraries(thaw_cuda_planner PUBLIC thaw_runtime)
target_compile_options(thaw_cuda_planner PRIVATE $<$<CONFIG:Release>:-O1>)

option(THAW_CUDA "Build the CUDA module, if CUDA 13 and cuDNN 9 are found" ON)
if(THAW_CUDA)
  find_package(CUDAToolkit 13 QUIET)
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(NOT THAW_CUDA OR NOT CUDAToolkit_FOUND OR NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  message(STATUS "The CUDA module is not built")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS toolkit/*.cc)
add_library(thaw_cuda_toolkit OBJECT ${sources})
target_include_directories(thaw_cuda_toolkit SYSTEM PRIVATE "${CUDNN_INCLUDE_DIR}")
target_compile_definitions(thaw_cuda_toolkit PRIVATE THAW_VERSION="${PROJECT_VERSION}")
target_compile_options(thaw_cuda_toolkit PRIVATE $<$<CONFIG:Release>:-O1>)
# Plain files, not CUDA::nvrtc, which would also link the driver.
target_link_libraries(thaw_cuda_toolkit PUBLIC thaw_cuda_planner CUDA::cudart_static "${CUDA_cublasLt_LIBRARY}"
  "${CUDA_nvrtc_LIBRARY}" "${CUDNN_LIBRARY}")
# NVRTC opens its builtins library by name. It inherits an RPATH for that, but not a RUNPATH.
target_link_options(thaw_cuda_toolkit PUBLIC LINKER:--disable-new-dtags)

add_library(thaw_cuda MODULE)
target_link_libraries(thaw_cuda PRIVATE thaw_cuda_toolkit)
target_link_options(thaw_cuda PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
set_target_properties(thaw_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
