thaw_layer(export USES import passes COLD)
set_source_files_properties(onnx/model.cc PROPERTIES COMPILE_DEFINITIONS THAW_VERSION="${PROJECT_VERSION}")
