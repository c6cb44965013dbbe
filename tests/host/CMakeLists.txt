thaw_tests(host thaw_host)
