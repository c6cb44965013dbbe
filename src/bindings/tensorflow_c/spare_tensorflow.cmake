# Runs before anything is installed, and stops if the prefix holds a part of TensorFlow's own library.

# A bracket in the prefix must not be taken for a pattern.
string(REGEX REPLACE "([[*?])" "[\\1]" prefix "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")
file(GLOB present LIST_DIRECTORIES false
  "${prefix}/lib*/libtensorflow*.so*" "${prefix}/lib/*-linux-*/libtensorflow*.so*"
  "${prefix}/lib/pkgconfig/tensorflow.pc" "${prefix}/include/tensorflow/c/c_api.h")
list(FILTER present EXCLUDE REGEX "/libtensorflow-?_?lite[^/]*$")

foreach(file ${present})
  set(mark "")
  if(EXISTS "${file}")
    file(STRINGS "${file}" mark REGEX THAW_LIBTENSORFLOW LIMIT_COUNT 1 LIMIT_INPUT 1000000)
  endif()
  if(NOT mark)
    message(FATAL_ERROR "${file} is not Thaw's, so nothing was installed. Choose another PREFIX.")
  endif()
endforeach()
