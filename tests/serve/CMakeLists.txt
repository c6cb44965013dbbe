thaw_tests(serve thaw_serve)
