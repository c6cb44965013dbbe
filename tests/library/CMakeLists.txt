thaw_tests(library thaw_c)
