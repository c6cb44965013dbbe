thaw_layer(frontends/common USES ir COLD UNITY)
