thaw_tests(cli thaw_tensorflow nlohmann_json::nlohmann_json)
target_compile_definitions(cli_test PRIVATE THAW_EXECUTABLE="$<TARGET_FILE:thaw>")
add_dependencies(cli_test thaw)
