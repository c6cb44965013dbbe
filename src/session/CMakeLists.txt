thaw_layer(session USES data tensorflow keras tfjs tflite export cpu fpga LIBRARIES nlohmann_json::nlohmann_json COLD)
set_source_files_properties(devices.cc PROPERTIES COMPILE_DEFINITIONS THAW_VERSION="${PROJECT_VERSION}")

# Of the CUDA module, which may not be built, only the header is seen.
set(folder "${PROJECT_BINARY_DIR}/layers/session/backends/cuda")
file(MAKE_DIRECTORY "${folder}")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/src/backends/cuda/module.h" "${folder}/module.h" SYMBOLIC)
