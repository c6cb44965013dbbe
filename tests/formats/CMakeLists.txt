thaw_tests(formats thaw_session)
