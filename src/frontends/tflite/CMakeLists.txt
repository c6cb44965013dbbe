find_path(GEMMLOWP_FOLDER gemmlowp/fixedpoint/fixedpoint.h REQUIRED)

thaw_layer(frontends/tflite USES tensorflow COLD UNITY)
target_include_directories(thaw_tflite PRIVATE "${GEMMLOWP_FOLDER}")
