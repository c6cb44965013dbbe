thaw_layer(backends/cpu USES runtime)
