#include "train/ranks.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "base/error.h"
#include "base/module.h"
#include "base/team.h"
#include "mpi/module.h"

namespace thaw::train {
namespace {

// As Open MPI's launcher, MPICH's and Slurm's srun tell it.
int launched_processes() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* count = std::getenv(name)) return static_cast<int>(std::strtol(count, nullptr, 10));
  }
  return 1;
}

}  // namespace

Ranks Ranks::join() {
  Ranks ranks;
  const int launched = launched_processes();
  if (launched <= 1) return ranks;
  const ModuleEntry entry = load_module("libthaw_mpi.so", "thaw_mpi_v1");
  if (!entry.address) {
    fail(
        "this is one of {} processes from an MPI launcher, but Thaw cannot use MPI: {}\n"
        "install MPI (on Debian, libopenmpi-dev) and build Thaw again, or start one process",
        launched, entry.failure);
  }
  ranks.mpi_ = reinterpret_cast<decltype(&thaw_mpi_v1)>(entry.address)();
  if (ranks.size() != launched) {
    fail(
        "the launcher started {} processes, but MPI joined {}\n"
        "use the launcher of the MPI that Thaw was built with",
        launched, ranks.size());
  }
  return ranks;
}

int Ranks::rank() const { return mpi_ ? mpi_->rank : 0; }

int Ranks::size() const { return mpi_ ? mpi_->size : 1; }

int Ranks::fair_threads() const {
  const int cores = static_cast<int>(std::thread::hardware_concurrency());
  return mpi_ ? std::clamp(cores / mpi_->ranks_on_machine, 1, available_threads()) : available_threads();
}

void Ranks::sum(std::span<float> values) const {
  if (mpi_) mpi_->sum(values.data(), values.size());
}

void Ranks::broadcast_bytes(std::span<std::byte> bytes) const {
  if (mpi_) mpi_->broadcast(bytes.data(), bytes.size());
}

void Ranks::expect_same(const std::string& what, const std::string& value) const {
  std::string leaders = value;
  adopt_leaders(leaders);
  if (leaders != value)
    fail("this rank's {} differs from rank 0's\ngive every rank the same data and options", what);
}

void Ranks::leave() const {
  if (mpi_) mpi_->leave();
}

void Ranks::abort(int status) const {
  std::fflush(nullptr);
  if (mpi_) mpi_->abort(status);
  std::_Exit(status);
}

}  // namespace thaw::train
