thaw_layer(race USES train LIBRARIES nlohmann_json::nlohmann_json COLD UNITY)
