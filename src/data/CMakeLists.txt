thaw_layer(data USES io UNITY LIBRARIES nlohmann_json::nlohmann_json)
target_include_directories(thaw_data PRIVATE "${PROTOZERO_FOLDER}")
