thaw_layer(reference USES ir)
