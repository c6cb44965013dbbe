thaw_layer(tools/engines USES session COLD UNITY LIBRARIES ${FARMHASH})
target_compile_definitions(thaw_engines PRIVATE THAW_VERSION="${PROJECT_VERSION}")

file(GLOB adapters CONFIGURE_DEPENDS peers/*.py)
set(archive "${CMAKE_CURRENT_BINARY_DIR}/peers.zip")
add_custom_command(OUTPUT "${archive}" DEPENDS ${adapters}
  COMMAND "${CMAKE_COMMAND}" -E tar cf "${archive}" --format=zip ${adapters}
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/peers" VERBATIM)
set_source_files_properties(launch.cc PROPERTIES OBJECT_DEPENDS "${archive}"
  COMPILE_DEFINITIONS "THAW_PEER_ADAPTERS=\"${archive}\"")
