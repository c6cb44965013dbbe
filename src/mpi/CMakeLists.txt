thaw_module_interface(mpi)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_CXX_FOUND)
  thaw_module(mpi MPI::MPI_CXX)
endif()
