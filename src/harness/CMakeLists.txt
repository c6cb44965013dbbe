find_package(nlohmann_json REQUIRED)
find_package(yaml-cpp REQUIRED)
find_library(FARMHASH_LIBRARY farmhash REQUIRED)

thaw_layer(harness USES api COLD UNITY
  LIBRARIES thaw_download_interface nlohmann_json::nlohmann_json yaml-cpp ${FARMHASH_LIBRARY})
add_dependencies(thaw_harness thaw_download)
target_compile_definitions(thaw_harness PRIVATE THAW_VERSION="${PROJECT_VERSION}")
set_source_files_properties(json.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # For a second core.

file(GLOB adapters CONFIGURE_DEPENDS peers/*.py)
set(archive "${CMAKE_CURRENT_BINARY_DIR}/peers.zip")
set(page "${CMAKE_CURRENT_SOURCE_DIR}/bench_page.html")
add_custom_command(OUTPUT "${archive}" DEPENDS ${adapters}
  COMMAND "${CMAKE_COMMAND}" -E tar cf "${archive}" --format=zip ${adapters}
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/peers" VERBATIM)
set_source_files_properties(embedded.cc PROPERTIES OBJECT_DEPENDS "${archive};${page}"
  COMPILE_DEFINITIONS "THAW_PEER_ADAPTERS=\"${archive}\";THAW_BENCH_PAGE=\"${page}\"")
