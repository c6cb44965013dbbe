thaw_tests(plugins thaw_session)
target_compile_definitions(plugins_test PRIVATE
  THAW_EXECUTABLE="$<TARGET_FILE:thaw>" THAW_COMPILER="${CMAKE_CXX_COMPILER}")
add_dependencies(plugins_test thaw)
