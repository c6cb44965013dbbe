thaw_tests(import thaw_session)
