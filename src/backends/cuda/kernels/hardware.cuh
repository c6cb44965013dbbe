#pragma once

// All that the kernels need beyond C++17. The tests' emulator has a file of the same name.

#define DEVICE __device__ __forceinline__
#define RARELY_CALLED __device__ __noinline__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

// Runs Kernel::run. `resident` blocks should fit on a multiprocessor together.
#define ENTRY(threads, resident)                                  \
  extern "C" __global__ void __launch_bounds__(threads, resident) \
      thaw_kernel(const __grid_constant__ Kernel kernel) {        \
    __builtin_assume(threadIdx.x < (threads));                    \
    kernel.run();                                                 \
  }

DEVICE unsigned this_thread() { return threadIdx.x; }
DEVICE unsigned this_block() { return blockIdx.x; }
DEVICE unsigned block_count() { return gridDim.x; }
DEVICE void barrier() { __syncthreads(); }

template <class T>
DEVICE T* shared() {
  extern __shared__ __align__(16) char memory[];
  return reinterpret_cast<T*>(memory);
}

// A kernel may start while those before it still run, which hides the cost of its launch. It must call this
// before it touches anything but constants, and in turn lets the next one start.
DEVICE void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

DEVICE void prefetch(const void* address) { asm volatile("prefetch.L2 [%0];" ::"l"(address)); }

DEVICE unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Starts to copy to shared memory, or to write zeros there.
template <class Chunk>
DEVICE void fetch(Chunk* to, const Chunk* from, bool exists) {
#if __CUDA_ARCH__ >= 800
  constexpr int kBytes = sizeof(Chunk);
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
                 "r"(exists ? 16 : 0));
  } else if constexpr (kBytes >= 4) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(to)), "l"(from),
                 "n"(kBytes), "r"(exists ? kBytes : 0));
  } else
#endif
    *to = exists ? *from : Chunk{};
}

DEVICE void end_fetch_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all but the latest groups.
template <int kPending>
DEVICE void await_fetches() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

DEVICE unsigned short to_half_bits(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

DEVICE float from_half_bits(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

DEVICE unsigned to_tf32_bits(float x) {
  unsigned bits;
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
#endif
  return bits;
}

// A warp reads four matrices of 8 rows of 16 bytes. Each thread names one row.
template <bool kTransposed>
DEVICE void load_quarters(unsigned (&to)[4], const void* row) {
#define LDMATRIX(how)                                                                    \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                      \
               : "r"(shared_address(row)))
  if constexpr (kTransposed) {
    LDMATRIX(".trans");
  } else {
    LDMATRIX("");
  }
}

// A warp adds a product of 16 rows by 8 columns, of float16 or else TF32.
template <bool kHalves>
DEVICE void multiply_fragments(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#define MMA(shape)                                                                                     \
  asm("mma.sync.aligned." shape ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                                 \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (kHalves) {
    MMA("m16n8k16.row.col.f32.f16.f16");
  } else {
    MMA("m16n8k8.row.col.f32.tf32.tf32");
  }
}

DEVICE int count_bits(unsigned long long x) { return __popcll(x); }

DEVICE bool try_lock(unsigned* lock) {
  const bool is_taken = atomicCAS(lock, 0, 1) == 0;
  __threadfence();
  return is_taken;
}

DEVICE void unlock(unsigned* lock) {
  __threadfence();
  atomicExch(lock, 0);
}
