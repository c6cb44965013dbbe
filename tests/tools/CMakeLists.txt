thaw_tests(tools thaw_bench)
add_dependencies(tools_test thaw)
target_compile_definitions(tools_test PRIVATE THAW_PROGRAM="$<TARGET_FILE:thaw>")
