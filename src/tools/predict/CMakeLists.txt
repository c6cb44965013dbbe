thaw_layer(tools/predict USES session UNITY LIBRARIES nlohmann_json::nlohmann_json)
