#include "mpi/module.h"

#include <mpi.h>

#include <algorithm>

namespace {

constexpr size_t kLongestMessage = 1 << 28;  // MPI counts with an int.

int next_count(size_t left) { return static_cast<int>(std::min(left, kLongestMessage)); }

void sum(float* values, size_t count) {
  for (size_t done = 0; done < count; done += kLongestMessage)
    MPI_Allreduce(MPI_IN_PLACE, values + done, next_count(count - done), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

void broadcast(void* bytes, size_t count) {
  for (size_t done = 0; done < count; done += kLongestMessage)
    MPI_Bcast(static_cast<char*>(bytes) + done, next_count(count - done), MPI_BYTE, 0, MPI_COMM_WORLD);
}

}  // namespace

const ThawMpi* thaw_mpi_v1() {
  static ThawMpi world{.sum = sum,
                       .broadcast = broadcast,
                       .leave = [] { MPI_Finalize(); },
                       .abort = [](int status) { MPI_Abort(MPI_COMM_WORLD, status); }};
  int granted = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &granted);
  MPI_Comm_rank(MPI_COMM_WORLD, &world.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world.size);
  MPI_Comm machine;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_size(machine, &world.ranks_on_machine);
  MPI_Comm_free(&machine);
  return &world;
}
