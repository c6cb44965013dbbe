# Defines thaw::thaw, for C and for C++.
include("${CMAKE_CURRENT_LIST_DIR}/thaw-targets.cmake")
