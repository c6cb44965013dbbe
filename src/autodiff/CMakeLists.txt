thaw_layer(autodiff USES ir COLD UNITY)
