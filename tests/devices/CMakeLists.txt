thaw_tests(devices thaw_harness)
