thaw_layer(ir USES base COLD UNITY)
