thaw_layer(api USES import cpu COLD)
