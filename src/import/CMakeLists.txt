thaw_layer(import USES formats reference COLD)
