thaw_layer(runtime USES passes UNITY)
