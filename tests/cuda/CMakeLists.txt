add_library(cuda_cases OBJECT cases.cc ../devices/cases.cc ../devices/oracle.cc)
target_include_directories(cuda_cases PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(cuda_cases PUBLIC thaw_bench thaw_autodiff GTest::gtest_main)
target_compile_options(cuda_cases PUBLIC $<$<CONFIG:Release>:-O0>)

add_executable(cuda_emulated_test device_test.cc emulator/emulator.cc emulator/libraries.cc)
target_link_libraries(cuda_emulated_test PRIVATE cuda_cases thaw_cuda_planner)
target_compile_definitions(cuda_emulated_test PRIVATE THAW_IS_EMULATED=1 THAW_COMPILER="${CMAKE_CXX_COMPILER}"
  THAW_EMULATOR_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/emulator")
add_test(NAME cuda_emulated COMMAND cuda_emulated_test)

if(TARGET thaw_cuda)
  add_executable(cuda_test device_test.cc)
  target_link_libraries(cuda_test PRIVATE cuda_cases thaw_cuda_toolkit)
  target_compile_definitions(cuda_test PRIVATE THAW_IS_EMULATED=0)
  add_test(NAME cuda COMMAND cuda_test)
endif()
