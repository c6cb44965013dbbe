thaw_layer(frontends/common USES io reference COLD UNITY)
