# Its users see the header, and link to nothing.
set(root "${PROJECT_BINARY_DIR}/layers/mpi")
file(MAKE_DIRECTORY "${root}")
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${root}/mpi" SYMBOLIC)
add_library(thaw_mpi_interface INTERFACE)
target_include_directories(thaw_mpi_interface INTERFACE "${root}")

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_CXX_FOUND)
  add_library(thaw_mpi MODULE module.cc)
  target_link_libraries(thaw_mpi PRIVATE thaw_mpi_interface MPI::MPI_CXX)
  set_target_properties(thaw_mpi PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
endif()
