thaw_layer(train USES harness COLD UNITY)
