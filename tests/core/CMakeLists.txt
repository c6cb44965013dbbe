thaw_tests(core thaw_passes)
