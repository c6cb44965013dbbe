thaw_tests(cpu thaw_cpu hwy::hwy)
