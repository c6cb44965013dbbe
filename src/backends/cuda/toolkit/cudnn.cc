// cuDNN's graph interface, in which everything is a descriptor with attributes.

#include <cudnn.h>

#include <map>
#include <mutex>

#include "backends/cuda/libraries.h"
#include "base/error.h"

namespace thaw::cuda {
namespace {

// A tensor's id is its place among LibraryCall's addresses. Those from kVirtual on never reach memory.
enum Id : int64_t { kFirst, kSecond, kResult, kWorkspace, kBias, kResidual, kVirtual };

void check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS)
    throw Error(Error::Kind::Device, fmt::format("cuDNN failed: {}", cudnnGetErrorString(status)));
}

// Handles are not thread-safe. They last as long as the process.
std::mutex handle_mutex;

cudnnHandle_t dnn_handle(const Gpu& gpu) {
  static std::map<int, cudnnHandle_t> handles;
  cudnnHandle_t& handle = handles[gpu.ordinal];
  if (!handle) check(cudnnCreate(&handle));
  return handle;
}

class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t created = nullptr;
    check(cudnnBackendCreateDescriptor(type, &created));
    handle_ = {created, cudnnBackendDestroyDescriptor};
  }

  cudnnBackendDescriptor_t handle() const { return handle_.get(); }

  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const T& value) {
    check(cudnnBackendSetAttribute(handle(), name, type, 1, &value));
    return *this;
  }
  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  const std::vector<T>& values) {
    check(cudnnBackendSetAttribute(handle(), name, type, std::ssize(values), values.data()));
    return *this;
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& parts) {
    parts_.insert(parts_.end(), parts.begin(), parts.end());
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles_of(parts));
  }

  // Fills `values`, and drops those that are left over.
  template <class T>
  std::vector<T> get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                     std::vector<T> values) const {
    int64_t count = 0;
    check(cudnnBackendGetAttribute(handle(), name, type, std::ssize(values), &count, values.data()));
    values.resize(std::min<size_t>(count, values.size()));
    return values;
  }
  std::vector<Descriptor> get(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                              size_t most) const {
    std::vector<Descriptor> parts;
    while (parts.size() < most) parts.emplace_back(type);
    const size_t count = get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles_of(parts)).size();
    return {parts.begin(), parts.begin() + static_cast<ptrdiff_t>(count)};
  }

  Descriptor& finalize() {
    check(cudnnBackendFinalize(handle()));
    return *this;
  }

 private:
  static std::vector<cudnnBackendDescriptor_t> handles_of(const std::vector<Descriptor>& parts) {
    std::vector<cudnnBackendDescriptor_t> handles;
    for (const Descriptor& part : parts) handles.push_back(part.handle());
    return handles;
  }

  std::vector<Descriptor> parts_;
  std::shared_ptr<void> handle_;
};

class OperationGraph {
 public:
  explicit OperationGraph(const DnnConvolution& convolution) : c_(convolution), g_(convolution.geometry) {
    const Geometry::Axis& z = g_.axes[0];
    axes_ = std::span(g_.axes).subspan(z.input == 1 && z.output == 1 && z.size == 1 && z.pad == 0);
  }

  Descriptor build(cudnnHandle_t handle) const {
    int64_t next = c_.has_bias ? kVirtual : kResult;
    std::vector<Descriptor> operations{convolution(next)};
    const auto append = [&](cudnnPointwiseMode_t mode, std::optional<Descriptor> operand, bool is_last) {
      const int64_t input = std::exchange(next, is_last ? kResult : next + 1);
      operations.push_back(pointwise(mode, outputs(input), operand, outputs(next)));
    };
    if (c_.has_residual) append(CUDNN_POINTWISE_ADD, outputs(kResidual), false);
    if (c_.has_bias)
      append(CUDNN_POINTWISE_ADD, tensor(kBias, 1, g_.filters, Shape(axes_.size(), 1)), !c_.has_relu);
    if (c_.has_relu) append(CUDNN_POINTWISE_RELU_FWD, {}, true);
    return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
        .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
        .finalize();
  }

 private:
  Shape each(int64_t Geometry::Axis::* field) const {
    Shape values;
    for (const Geometry::Axis& axis : axes_) values.push_back(axis.*field);
    return values;
  }

  // Sizes go channels first, and strides say that they are last.
  Descriptor tensor(int64_t id, int64_t count, int64_t channels, Shape sizes) const {
    sizes.insert(sizes.begin(), count);
    sizes.push_back(channels);
    Shape strides = strides_of(sizes);
    for (Shape* values : {&sizes, &strides})
      std::rotate(values->begin() + 1, values->end() - 1, values->end());
    return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
             c_.dtype == DType::F16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT)
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, sizes)
        .set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{32})
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, id >= kVirtual)
        .finalize();
  }
  Descriptor inputs(int64_t id) const {
    return tensor(id, g_.batch, g_.channels, each(&Geometry::Axis::input));
  }
  Descriptor outputs(int64_t id) const {
    return tensor(id, g_.batch, g_.filters, each(&Geometry::Axis::output));
  }
  Descriptor filter(int64_t id) const {
    return tensor(id, g_.filters, g_.channels / g_.groups, each(&Geometry::Axis::size));
  }

  Descriptor window() const {
    Shape pad_after;
    for (const auto& [input, output, size, stride, dilation, pad] : axes_) {
      // Equal padding, where it gives the same outputs, suits more engines.
      const int64_t needed = (output - 1) * stride + (size - 1) * dilation + 1 - input - pad;
      pad_after.push_back(pad >= needed && pad < needed + stride ? pad : std::max<int64_t>(needed, 0));
    }
    return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
        .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
        .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{std::ssize(axes_)})
        .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, each(&Geometry::Axis::pad))
        .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, pad_after)
        .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, each(&Geometry::Axis::dilation))
        .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, each(&Geometry::Axis::stride))
        .finalize();
  }

  Descriptor convolution(int64_t result) const {
#define THAW_CONVOLUTION(TYPE, PREFIX, FIRST, first, SECOND, second, RESULT, third)   \
  Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_##TYPE##_DESCRIPTOR)                 \
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_##PREFIX##_##FIRST, {first(kFirst)})      \
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_##PREFIX##_##SECOND, {second(kSecond)})   \
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_##PREFIX##_##RESULT, {third(result)})     \
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_##PREFIX##_CONV_DESC, {window()})         \
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_##PREFIX##_ALPHA, CUDNN_TYPE_FLOAT, 1.0F) \
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_##PREFIX##_BETA, CUDNN_TYPE_FLOAT, 0.0F)  \
      .finalize()
    switch (c_.kind) {
      case ir::Kind::Conv: return THAW_CONVOLUTION(FORWARD, FORWARD, X, inputs, W, filter, Y, outputs);
      case ir::Kind::ConvTranspose:
        return THAW_CONVOLUTION(BACKWARD_DATA, BWD_DATA, DY, outputs, W, filter, DX, inputs);
      default: return THAW_CONVOLUTION(BACKWARD_FILTER, BWD_FILTER, X, inputs, DY, outputs, DW, filter);
    }
  }

  static Descriptor pointwise(cudnnPointwiseMode_t mode, const Descriptor& x,
                              const std::optional<Descriptor>& operand, const Descriptor& result) {
    Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR),
        operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
    if (!operand) function.set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, 1);
    if (operand) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {*operand});
    return operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function.finalize()})
        .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {x})
        .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {result})
        .finalize();
  }

  const DnnConvolution& c_;
  const Geometry& g_;
  std::span<const Geometry::Axis> axes_;
};

// Winograd and FFT engines spread a NaN to outputs that it should not reach, and some ReLUs turn it into 0.
bool is_acceptable(const Descriptor& config, const DnnConvolution& convolution) {
  const Descriptor engine = config.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  const auto notes = engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                std::vector<cudnnBackendNumericalNote_t>(CUDNN_NUMERICAL_NOTE_TYPE_COUNT));
  const auto habits = engine.get(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                 std::vector<cudnnBackendBehaviorNote_t>(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT));
  const auto is_harmless = [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && convolution.allows_tf32);
  };
  return std::ranges::all_of(notes, is_harmless) &&
         (!convolution.has_relu || std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP) > 0) &&
         std::ranges::count(habits, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

LibraryCall call_of(const Descriptor& plan, cudnnHandle_t handle) {
  const auto enqueue = [plan, handle](const Stream& stream, std::span<const uint64_t> words) {
    Shape ids;
    std::vector<uint64_t> addresses;
    for (int64_t id = 0; id < words.size(); ++id) {
      if (id == kWorkspace) continue;
      ids.push_back(id);
      addresses.push_back(words[id]);
    }
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids)
        .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, words[kWorkspace])
        .finalize();
    const std::lock_guard lock(handle_mutex);
    check(cudnnSetStream(handle, static_cast<cudaStream_t>(stream.handle())));
    const cudnnStatus_t status = cudnnBackendExecute(handle, plan.handle(), pack.handle());
    check(cudnnSetStream(handle, nullptr));  // The stream may not outlive this call by much.
    check(status);
  };
  return {enqueue, static_cast<size_t>(
                       plan.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, Shape(1)).at(0))};
}

std::optional<LibraryCall> plan_with(const Descriptor& config, cudnnHandle_t handle) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {config});
  return cudnnBackendFinalize(plan.handle()) == CUDNN_STATUS_SUCCESS ? std::optional(call_of(plan, handle))
                                                                     : std::nullopt;
}

}  // namespace

std::optional<LibraryCall> plan_dnn(const Gpu& gpu, const DnnConvolution& convolution, int choice) {
  constexpr size_t kMostConfigs = 48;
  const std::lock_guard lock(handle_mutex);
  const cudnnHandle_t handle = dnn_handle(gpu);
  try {
    Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {OperationGraph(convolution).build(handle)})
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A)
        .finalize();
    for (const Descriptor& config :
         heuristics.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostConfigs)) {
      if (!is_acceptable(config, convolution)) continue;
      std::optional<LibraryCall> call = plan_with(config, handle);
      if (call && call->workspace_bytes <= gpu.memory_bytes / 64 && choice-- == 0) return call;
    }
    return {};
  } catch (const Error&) {
    return {};  // Any of those steps may find the graph unsupported.
  }
}

}  // namespace thaw::cuda
