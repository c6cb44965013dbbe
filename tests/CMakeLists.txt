find_package(GTest REQUIRED)

# thaw_tests(<folder> <target>...) builds tests/<folder>/*.cc as one file, into <folder>_test.
function(thaw_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tests/${folder}/*.cc")
  add_executable(${folder}_test ${sources})
  target_include_directories(${folder}_test PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(${folder}_test PRIVATE ${ARGN} GTest::gtest_main)
  target_compile_options(${folder}_test PRIVATE $<$<CONFIG:Release>:-O0>)
  set_target_properties(${folder}_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  add_test(NAME ${folder} COMMAND ${folder}_test WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory("${folder}")
endforeach()
