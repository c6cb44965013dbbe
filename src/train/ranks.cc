#include "train/ranks.h"

#include <sched.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "base/control_groups.h"
#include "base/error.h"
#include "base/module.h"
#include "base/processor.h"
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

// How many of the machine's ranks may run on each processor that this one may.
std::vector<int> ranks_by_processor(const ThawMpi& mpi) {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> all(CPU_SETSIZE), own;
  for (int processor = 0; processor < CPU_SETSIZE; ++processor)
    all[processor] = CPU_ISSET(processor, &allowed);
  mpi.sum_on_machine(all.data(), all.size());
  for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
    if (CPU_ISSET(processor, &allowed)) own.push_back(all[processor]);
  }
  return own;
}

}  // namespace

int fair_share(std::span<const int> ranks_by_processor, std::optional<double> quota) {
  double share = 1e-6;  // So that thirds add up to a whole.
  for (const int ranks : ranks_by_processor) share += 1.0 / ranks;
  return std::max(static_cast<int>(std::min(share, quota.value_or(share))), 1);
}

Ranks Ranks::join() {
  Ranks ranks;
  const int launched = launched_processes();
  if (launched <= 1) return ranks;
  const ModuleEntry entry = load_module("libthaw_mpi.so", "thaw_mpi_v2");
  if (!entry.address) {
    fail(
        "this is one of {} processes from an MPI launcher, but Thaw cannot use MPI: {}\n"
        "install MPI (on Debian, libopenmpi-dev) and build Thaw from source, or start one process",
        launched, entry.failure);
  }
  ranks.mpi_ = reinterpret_cast<decltype(&thaw_mpi_v2)>(entry.address)();
  if (ranks.size() != launched) {
    fail(
        "the launcher started {} processes, but MPI joined {}\n"
        "use the launcher of the MPI that Thaw was built with",
        launched, ranks.size());
  }
  std::optional<double> quota = processor_quota();
  if (quota) *quota /= ranks.mpi_->ranks_on_machine;
  ranks.fair_threads_ = fair_share(ranks_by_processor(*ranks.mpi_), quota);
  return ranks;
}

int Ranks::rank() const { return mpi_ ? mpi_->rank : 0; }

int Ranks::size() const { return mpi_ ? mpi_->size : 1; }

int Ranks::fair_threads() const { return mpi_ ? fair_threads_ : available_threads(); }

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
