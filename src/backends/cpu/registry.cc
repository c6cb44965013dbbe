// Each kernel picks its own version for the processor, through simd/instruction_set.h. The pointwise ops,
// which run in chains, have theirs in map_kernels.cc, and legalize.cc brings other types to these.

#include "backends/cpu/registry.h"

#include "backends/cpu/layer_match.h"

namespace thaw::cpu {
namespace {

using enum ir::Kind;
using enum ir::CompositeFn;
using enum ir::HostFn;

struct OpKey {
  constexpr OpKey(ir::Kind kind) : kind(kind) {}
  constexpr OpKey(ir::CompositeFn fn) : kind(Composite), composite(fn) {}
  constexpr OpKey(ir::HostFn fn) : kind(Host), host(fn) {}

  bool matches(const ir::Node& node) const {
    return node.kind() == kind && (!composite || is_composite(node, *composite)) &&
           (!host || is_host(node, *host));
  }

  ir::Kind kind;
  std::optional<ir::CompositeFn> composite;
  std::optional<ir::HostFn> host;
};

struct Kernel {
  OpKey op;
  std::optional<DType> dtype;                  // Of the first operand.
  StepPtr (*make)(Context&, const ir::Node&);  // May decline.
};

constexpr std::nullopt_t kAnyType = std::nullopt;
constexpr std::nullptr_t kLayer = nullptr;
using enum DType;

// clang-format off
constexpr Kernel kKernels[] = {
    {MatMul,             F32,      kLayer},
    {Conv,               F32,      kLayer},
    {ConvTranspose,      F32,      kLayer},
    {Pool,               F32,      kLayer},
    {Dilate,             F32,      kLayer},
    {ConvFilterGrad,     F32,      match_gradient},
    {PoolGrad,           F32,      match_gradient},
    {MatMul,             F64,      make_wide_matmul_step},
    {MatMul,             I32,      make_wide_matmul_step},
    {MatMul,             I64,      make_wide_matmul_step},

    {Transpose,          kAnyType, make_copy_step},
    {Concat,             kAnyType, make_copy_step},
    {Broadcast,          kAnyType, make_copy_step},
    {Pad,                kAnyType, make_copy_step},
    {Slice,              kAnyType, make_slice_step},
    {UpdateSlice,        kAnyType, make_slice_step},
    {Gather,             kAnyType, make_gather_step},
    {GatherNd,           kAnyType, make_gather_step},

    {Reduce,             kAnyType, make_reduce_step},
    {ArgReduce,          kAnyType, make_arg_reduce_step},
    {Cumulative,         kAnyType, make_scan_step},
    {Sort,               kAnyType, make_sort_step},
    {Resample,           F32,      make_resample_step},
    {Softmax,            F32,      make_softmax_step},
    {LogSoftmax,         F32,      make_softmax_step},

    {Fourier,            C64,      make_fourier_step},
    {InverseFourier,     C64,      make_fourier_step},
    {RealFourier,        F32,      make_fourier_step},
    {InverseRealFourier, C64,      make_fourier_step},

    {Lstm,               F32,      make_lstm_step},
    {LstmGradient,       F32,      make_lstm_step},
    {Dropout,            F32,      make_dropout_step},
    {Adam,               F32,      make_adam_step},

    {While,              kAnyType, make_scalar_loop_step},
};
// clang-format on

const Kernel* find_kernel(const ir::Node& node) {
  const Kernel* const found = std::ranges::find_if(kKernels, [&](const Kernel& kernel) {
    return kernel.op.matches(node) && (!kernel.dtype || kernel.dtype == node.inputs[0].dtype());
  });
  return found == std::end(kKernels) ? nullptr : found;
}

}  // namespace

bool has_layer_kernel(const ir::Node& node) {
  const Kernel* const kernel = find_kernel(node);
  return kernel && kernel->make == kLayer;
}

StepPtr make_kernel_step(Context& context, const ir::Node& node) {
  // Its details, which only a failure reads, may be of any type.
  if (node.kind() == Check && fits_arena(node.inputs[0].type())) return make_check_step(node);
  const Kernel* const kernel = suits_kernels(node) ? find_kernel(node) : nullptr;
  return kernel && kernel->make != kLayer ? kernel->make(context, node) : nullptr;
}

}  // namespace thaw::cpu
