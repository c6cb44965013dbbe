thaw_layer(ir USES base UNITY)
