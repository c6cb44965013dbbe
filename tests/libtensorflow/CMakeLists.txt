# The suite is C, and needs only TensorFlow's interface: tests/tensorflow/test_libtensorflow.py also runs it on the
# real library.
enable_language(C)

file(GLOB sources CONFIGURE_DEPENDS suite/*.c)
add_executable(libtensorflow_test ${sources})
target_link_libraries(libtensorflow_test PRIVATE tensorflow)
add_test(NAME libtensorflow COMMAND libtensorflow_test WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
