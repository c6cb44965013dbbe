find_path(FLATBUFFERS_FOLDER flatbuffers/flexbuffers.h REQUIRED)
find_path(GEMMLOWP_FOLDER gemmlowp/fixedpoint/fixedpoint.h REQUIRED)

thaw_layer(frontends/tflite USES tensorflow COLD UNITY)
target_include_directories(thaw_tflite PRIVATE "${FLATBUFFERS_FOLDER}" "${GEMMLOWP_FOLDER}")
# Leaves FlatBuffers with no code to link.
target_compile_definitions(thaw_tflite PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)
