thaw_layer(export USES import passes COLD UNITY)
target_compile_definitions(thaw_export PRIVATE THAW_VERSION="${PROJECT_VERSION}")

# One unit for each folder: the core and ONNX both have a Node, a Graph and a reshape.
set_target_properties(thaw_export PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(folder graph_def onnx rewrite)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${folder})
endforeach()
