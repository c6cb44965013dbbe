if(TARGET thaw_board)
  thaw_tests(hardware thaw_board)
  add_dependencies(hardware_test thaw-board)
endif()
