pkg_check_modules(SERVE REQUIRED IMPORTED_TARGET protobuf zlib)
find_package(simdjson REQUIRED)

thaw_layer(tools/serve USES session transport_interface UNITY
  LIBRARIES PkgConfig::SERVE simdjson::simdjson nlohmann_json::nlohmann_json)

file(READ serving.proto schema)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS serving.proto)
file(CONFIGURE OUTPUT embedded/serving_proto.inc CONTENT "R\"proto(@schema@)proto\"\n" @ONLY)
target_include_directories(thaw_serve PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/embedded")
