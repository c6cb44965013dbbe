#include "mpi/module.h"

#include <mpi.h>

#include <algorithm>

namespace {

constexpr size_t kLongestMessage = 1 << 28;  // MPI counts with an int.

MPI_Comm machine;  // The ranks that share this one's memory.

int next_count(size_t left) { return static_cast<int>(std::min(left, kLongestMessage)); }

void sum(float* values, size_t count) {
  for (size_t done = 0; done < count; done += kLongestMessage)
    MPI_Allreduce(MPI_IN_PLACE, values + done, next_count(count - done), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

void sum_on_machine(int* values, size_t count) {
  MPI_Allreduce(MPI_IN_PLACE, values, static_cast<int>(count), MPI_INT, MPI_SUM, machine);
}

void broadcast(void* bytes, size_t count) {
  for (size_t done = 0; done < count; done += kLongestMessage)
    MPI_Bcast(static_cast<char*>(bytes) + done, next_count(count - done), MPI_BYTE, 0, MPI_COMM_WORLD);
}

}  // namespace

const ThawMpi* thaw_mpi_v2() {
  static ThawMpi world{.sum = sum,
                       .sum_on_machine = sum_on_machine,
                       .broadcast = broadcast,
                       .leave = [] { MPI_Finalize(); },
                       .abort = [](int status) { MPI_Abort(MPI_COMM_WORLD, status); }};
  int granted = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &granted);
  MPI_Comm_rank(MPI_COMM_WORLD, &world.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world.size);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_size(machine, &world.ranks_on_machine);
  return &world;
}
