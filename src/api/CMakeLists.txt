thaw_layer(api USES export cpu COLD)
