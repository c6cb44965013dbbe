find_package(CLI11 REQUIRED)

thaw_layer(tools/cli USES predict serve train_bench LIBRARIES CLI11::CLI11 COLD UNITY)
target_compile_definitions(thaw_cli PRIVATE THAW_VERSION="${PROJECT_VERSION}")
# CLI11 is slow to optimise, and parses a dozen words.
set_source_files_properties(parser.cc PROPERTIES COMPILE_OPTIONS -O0)

# main() is in the layer's library.
add_executable(thaw "${PROJECT_BINARY_DIR}/empty.cc")
target_link_libraries(thaw PRIVATE thaw_cli)
