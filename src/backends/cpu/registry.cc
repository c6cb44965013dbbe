// Each kernel picks its own version for the processor, through simd/instruction_set.h. The pointwise ops,
// which run in chains, have their table in map_kernels.cc.

#include "backends/cpu/registry.h"

#include "backends/cpu/layer_match.h"

namespace thaw::cpu {
namespace {

using enum ir::Kind;
using enum ir::CompositeFn;

struct OpKey {
  constexpr OpKey(ir::Kind kind) : kind(kind) {}
  constexpr OpKey(ir::CompositeFn fn) : kind(Composite), fn(fn) {}

  bool matches(const ir::Node& node) const { return fn ? is_composite(node, *fn) : node.kind() == kind; }

  ir::Kind kind;
  std::optional<ir::CompositeFn> fn;
};

struct Kernel {
  OpKey op;
  std::optional<DType> dtype;                  // Of the first operand.
  StepPtr (*make)(Context&, const ir::Node&);  // May decline.
};

constexpr std::nullopt_t kAnyType = std::nullopt;
constexpr std::nullptr_t kLayer = nullptr;
constexpr DType kF32 = DType::F32;

// clang-format off
constexpr Kernel kKernels[] = {
    {MatMul,         kF32,     kLayer},
    {Conv,           kF32,     kLayer},
    {ConvTranspose,  kF32,     kLayer},
    {Pool,           kF32,     kLayer},
    {Dilate,         kF32,     kLayer},
    {ConvFilterGrad, kF32,     match_gradient},
    {PoolGrad,       kF32,     match_gradient},

    {Transpose,      kAnyType, make_copy_step},
    {Concat,         kAnyType, make_copy_step},
    {Broadcast,      kAnyType, make_copy_step},
    {Pad,            kAnyType, make_copy_step},
    {Slice,          kAnyType, make_slice_step},
    {UpdateSlice,    kAnyType, make_slice_step},
    {Gather,         kAnyType, make_gather_step},

    {Reduce,         kF32,     make_reduce_step},
    {ArgReduce,      kF32,     make_arg_reduce_step},
    {Resample,       kF32,     make_resample_step},
    {Softmax,        kF32,     make_softmax_step},
    {LogSoftmax,     kF32,     make_softmax_step},

    {Lstm,           kF32,     make_lstm_step},
    {LstmGradient,   kF32,     make_lstm_step},
    {Dropout,        kF32,     make_dropout_step},
    {Adam,           kF32,     make_adam_step},

    {While,          kAnyType, make_scalar_loop_step},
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
