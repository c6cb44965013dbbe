thaw_layer(frontends/tfjs USES keras COLD UNITY)
