# libtensorflow.so.2: TensorFlow's C interface over a session. It holds the engine, so it needs no libthaw.

# The last release of libtensorflow on its own, and then ours.
set(version "2.18.0+thaw.${PROJECT_VERSION}")

thaw_layer(bindings/tensorflow_c USES session UNITY)
target_include_directories(thaw_tensorflow_c PRIVATE include "${CMAKE_CURRENT_BINARY_DIR}/embedded")
target_compile_definitions(thaw_tensorflow_c PRIVATE THAW_TF_VERSION="${version}")

file(READ op_signatures.txt signatures)
file(CONFIGURE OUTPUT embedded/op_signatures.inc CONTENT "R\"ops(@signatures@)ops\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS op_signatures.txt)

# A program asks for each library by name, and for each function at the version that it was linked with.
function(tensorflow_library name symbol_version)
  add_library(${name} SHARED "${PROJECT_BINARY_DIR}/empty.cc")
  target_link_libraries(${name} PRIVATE ${ARGN})
  target_include_directories(${name} INTERFACE include)
  # Its calls to itself must not reach a TensorFlow in the same process.
  target_link_options(${name} PRIVATE LINKER:-Bsymbolic-functions)
  configure_file(exports.map.in ${name}.map @ONLY)
  thaw_exports(${name} "${CMAKE_CURRENT_BINARY_DIR}/${name}.map")
  set_target_properties(${name} PROPERTIES SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
endfunction()

tensorflow_library(tensorflow VERS_1.0 $<LINK_LIBRARY:WHOLE_ARCHIVE,thaw_tensorflow_c>)
# As TensorFlow's Python wheel has it. This is not installed, since C++ projects would take it for theirs.
tensorflow_library(tensorflow_cc tensorflow $<LINK_LIBRARY:WHOLE_ARCHIVE,thaw_tensorflow_c>)
# Empty: programs name it beside either of those.
tensorflow_library(tensorflow_framework tensorflow)

configure_file(tensorflow.pc.in tensorflow.pc @ONLY)
set(on_request COMPONENT libtensorflow EXCLUDE_FROM_ALL)
install(SCRIPT spare_tensorflow.cmake ${on_request})
install(TARGETS tensorflow tensorflow_framework thaw_sentencepiece DESTINATION lib ${on_request})
install(DIRECTORY include/tensorflow DESTINATION include ${on_request})
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/tensorflow.pc" DESTINATION lib/pkgconfig ${on_request})
