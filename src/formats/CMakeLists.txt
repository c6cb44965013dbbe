thaw_layer(formats USES base)
