"""The benchmark of `thaw predict`."""
