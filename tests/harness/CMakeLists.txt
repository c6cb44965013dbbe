thaw_tests(harness thaw_harness)
add_dependencies(harness_test thaw)
target_compile_definitions(harness_test PRIVATE THAW_PROGRAM="$<TARGET_FILE:thaw>")
