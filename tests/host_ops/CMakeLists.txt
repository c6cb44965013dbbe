thaw_tests(host_ops thaw_host_ops)
