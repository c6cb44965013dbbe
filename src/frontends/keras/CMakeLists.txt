thaw_layer(frontends/keras USES tensorflow COLD LIBRARIES nlohmann_json::nlohmann_json)
thaw_unity_groups(thaw_keras files python functions layers)
