thaw_tests(threads thaw_session)
