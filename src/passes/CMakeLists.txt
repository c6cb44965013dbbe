thaw_layer(passes USES reference UNITY)
