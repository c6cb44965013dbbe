thaw_layer(data USES io UNITY LIBRARIES nlohmann_json::nlohmann_json)
