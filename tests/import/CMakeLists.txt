thaw_tests(import thaw_api)
