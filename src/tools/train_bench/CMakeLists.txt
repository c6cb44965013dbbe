thaw_layer(tools/train_bench USES bench train LIBRARIES nlohmann_json::nlohmann_json COLD UNITY)
