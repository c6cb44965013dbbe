thaw_tests(corpus thaw_bench)
add_dependencies(corpus_test thaw)
target_compile_definitions(corpus_test PRIVATE
  THAW_PROGRAM="$<TARGET_FILE:thaw>" THAW_BUILD_FOLDER="${PROJECT_BINARY_DIR}")
set_tests_properties(corpus PROPERTIES SKIP_REGULAR_EXPRESSION "there is no corpus")
