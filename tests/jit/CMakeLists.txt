thaw_tests(jit thaw_cpu)
