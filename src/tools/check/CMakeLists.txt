find_package(yaml-cpp REQUIRED)

thaw_layer(tools/check USES engines COLD UNITY LIBRARIES nlohmann_json::nlohmann_json yaml-cpp)
add_dependencies(thaw_check thaw_download)
