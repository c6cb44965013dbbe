thaw_layer(cli USES harness COLD)
