thaw_tests(threads thaw_api)
