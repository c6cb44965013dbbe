thaw_tests(safety thaw_session)
target_compile_definitions(safety_test PRIVATE THAW_EXECUTABLE="$<TARGET_FILE:thaw>")
add_dependencies(safety_test thaw)
