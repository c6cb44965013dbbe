thaw_tests(devices thaw_harness)
if(TARGET thaw-board)
  add_dependencies(devices_test thaw-board)
endif()
