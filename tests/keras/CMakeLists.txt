thaw_tests(keras thaw_session)
