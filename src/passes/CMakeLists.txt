thaw_layer(passes USES reference COLD UNITY)
