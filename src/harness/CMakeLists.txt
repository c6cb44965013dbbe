thaw_layer(harness USES api COLD)
