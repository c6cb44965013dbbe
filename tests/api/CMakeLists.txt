thaw_tests(api thaw_api)
