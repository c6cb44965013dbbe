thaw_tests(safety thaw_api)
