find_package(GIF REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(nlohmann_json REQUIRED GLOBAL)
pkg_check_modules(FORMATS REQUIRED IMPORTED_TARGET libexif libisal minizip protobuf snappy zlib)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET GLOBAL re2)
find_library(CSV_LIBRARY csv REQUIRED)
find_library(UNISTRING unistring REQUIRED)
find_path(PROTOZERO_FOLDER protozero/pbf_reader.hpp REQUIRED)

thaw_layer(formats USES base
  LIBRARIES PkgConfig::FORMATS PkgConfig::RE2 GIF::GIF JPEG::JPEG PNG::PNG nlohmann_json::nlohmann_json
  ${CSV_LIBRARY} ${UNISTRING} ${CMAKE_DL_LIBS} COLD UNITY)

# The schema is compiled in as text, so nothing is generated and nothing is registered when a process starts.
file(READ tensorflow.proto schema)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tensorflow.proto)
file(CONFIGURE OUTPUT embedded/tensorflow_proto.inc CONTENT "R\"proto(@schema@)proto\"\n" @ONLY)
target_include_directories(thaw_formats PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/embedded" "${PROTOZERO_FOLDER}")
