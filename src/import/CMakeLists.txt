thaw_layer(import USES formats host reference COLD)
