thaw_tests(autodiff thaw_autodiff thaw_passes)
