thaw_tests(formats thaw_api)
