find_package(GIF REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(nlohmann_json REQUIRED GLOBAL)
pkg_check_modules(IO REQUIRED IMPORTED_TARGET libexif libisal libwebp libwebpdemux minizip zlib)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET GLOBAL re2)
find_library(CSV_LIBRARY csv REQUIRED)
find_library(FARMHASH farmhash REQUIRED)
find_library(UNISTRING unistring REQUIRED)
find_path(FLATBUFFERS_FOLDER flatbuffers/flexbuffers.h REQUIRED)
find_path(PROTOZERO_FOLDER protozero/pbf_reader.hpp REQUIRED)

thaw_layer(io USES base COLD UNITY
  LIBRARIES thaw_download_interface PkgConfig::IO PkgConfig::RE2 GIF::GIF JPEG::JPEG PNG::PNG
  nlohmann_json::nlohmann_json ${CSV_LIBRARY} ${FARMHASH} ${UNISTRING})
target_include_directories(thaw_io PUBLIC "${FLATBUFFERS_FOLDER}" PRIVATE "${PROTOZERO_FOLDER}")
# Leaves FlatBuffers with no code to link.
target_compile_definitions(thaw_io PUBLIC FLATBUFFERS_LOCALE_INDEPENDENT=0)
# These run for each picture or row, unlike the rest.
set_source_files_properties(csv.cc input_stream.cc lanczos.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
