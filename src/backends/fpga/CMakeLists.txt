thaw_layer(backends/fpga USES runtime UNITY)
