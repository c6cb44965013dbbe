thaw_tests(predict thaw_predict nlohmann_json::nlohmann_json)
target_compile_definitions(predict_test PRIVATE THAW_EXECUTABLE="$<TARGET_FILE:thaw>")
add_dependencies(predict_test thaw)
