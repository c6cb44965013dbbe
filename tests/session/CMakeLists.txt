thaw_tests(session thaw_session)
