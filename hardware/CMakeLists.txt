# The simulated FPGA board. It is there for tests and benchmarks, and the engine does not link it.
find_package(verilator QUIET)
if(NOT verilator_FOUND)
  message(STATUS "Verilator was not found, so thaw-board and its tests are left out")
  return()
endif()

# Every warning of the linter stops the build. The arithmetic units are also built alone, for their tests.
add_library(thaw_rtl STATIC)
foreach(top thaw_core float_add float_multiply)
  verilate(thaw_rtl SOURCES rtl/${top}.v INCLUDE_DIRS rtl PREFIX V${top}
           VERILATOR_ARGS -Wall --default-language 1364-2005 -O3 --x-assign fast)
endforeach()
set_target_properties(thaw_rtl PROPERTIES SYSTEM ON)
# Packing unrelated registers into vectors costs the simulation a tenth of its speed.
target_compile_options(thaw_rtl PRIVATE -w -fno-tree-vectorize)

add_library(thaw_board STATIC board/core.cc board/jobs.cc board/link.cc board/server.cc)
target_include_directories(thaw_board PUBLIC .)
target_link_libraries(thaw_board PUBLIC thaw_base thaw_rtl)

add_executable(thaw-board board/main.cc)
target_link_libraries(thaw-board PRIVATE thaw_board)
