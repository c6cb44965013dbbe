pkg_check_modules(TENSORFLOW_FILES REQUIRED IMPORTED_TARGET protobuf)
find_library(SNAPPY snappy REQUIRED)

thaw_layer(frontends/tensorflow USES common host_ops reference COLD
  LIBRARIES PkgConfig::TENSORFLOW_FILES ${SNAPPY} ${CMAKE_DL_LIBS})
# The families of ops use the same private names, so each is compiled alone.
thaw_unity_groups(thaw_tensorflow files from_core import write)

# The schema is compiled in as text, so nothing is generated and nothing is registered when a process starts.
file(READ files/tensorflow.proto schema)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS files/tensorflow.proto)
file(CONFIGURE OUTPUT embedded/tensorflow_proto.inc CONTENT "R\"proto(@schema@)proto\"\n" @ONLY)
target_include_directories(thaw_tensorflow PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/embedded" "${PROTOZERO_FOLDER}")
