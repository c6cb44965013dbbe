#pragma once

// The module that talks to MPI. It is loaded only under a launcher, so the program starts without MPI.

#include <cstddef>

// MPI itself ends every rank if a call fails.
struct ThawMpi {
  int rank;
  int size;
  int ranks_on_machine;
  void (*sum)(float* values, size_t count);
  void (*sum_on_machine)(int* values, size_t count);
  void (*broadcast)(void* bytes, size_t count);
  void (*leave)();
  void (*abort)(int status);
};

// Initialises MPI.
extern "C" __attribute__((visibility("default"))) const ThawMpi* thaw_mpi_v2();
