thaw_tests(cpu thaw_cpu)
