#include "frontends/tensorflow/files/graph_def.h"

#include <mutex>

#include "base/error.h"

namespace thaw::tf {
namespace {

struct TypeTraits {
  std::string_view name;
  std::optional<DType> dtype;
};

// By the value of TensorFlow's DataType.
constexpr TypeTraits kTypes[] = {
    {"invalid"},
    {"float32", DType::F32},
    {"float64", DType::F64},
    {"int32", DType::I32},
    {"uint8", DType::U8},
    {"int16", DType::I16},
    {"int8", DType::I8},
    {"string", DType::String},
    {"complex64", DType::C64},
    {"int64", DType::I64},
    {"bool", DType::Bool},
    {"qint8", DType::I8},
    {"quint8", DType::U8},
    {"qint32", DType::I32},
    {"bfloat16", DType::BF16},
    {"qint16", DType::I16},
    {"quint16", DType::U16},
    {"uint16", DType::U16},
    {"complex128", DType::C128},
    {"float16", DType::F16},
    {"resource"},
    {"variant"},
    {"uint32", DType::U32},
    {"uint64", DType::U64},
    {"float8_e5m2"},
    {"float8_e4m3fn"},
    {"float8_e4m3fnuz"},
    {"float8_e4m3b11fnuz"},
    {"float8_e5m2fnuz"},
    {"int4"},
    {"uint4"},
    {"int2"},
    {"uint2"},
};

const TypeTraits* traits_of(TfType type) {
  const size_t base = type.is_reference() ? type.code - 100 : type.code;
  return base < std::size(kTypes) ? &kTypes[base] : nullptr;
}

}  // namespace

bool TfType::is_quantized() const { return traits_of(*this) && traits_of(*this)->name.starts_with('q'); }

std::optional<DType> TfType::dtype() const {
  return traits_of(*this) ? traits_of(*this)->dtype : std::nullopt;
}

std::string TfType::name() const {
  return traits_of(*this) ? std::string(traits_of(*this)->name) : fmt::format("type {}", code);
}

struct LazyTensor::State {
  TfType type;
  Shape shape;
  std::function<Tensor()> decode;
  Source source;
  std::mutex mutex;
  Tensor value;
};

LazyTensor::LazyTensor(TfType type, Shape shape, std::function<Tensor()> decode, Source source)
    : state_(new State{type, std::move(shape), std::move(decode), source}) {}

TfType LazyTensor::type() const { return state_->type; }

const Shape& LazyTensor::shape() const { return state_->shape; }

const Tensor& LazyTensor::get() const {
  const std::lock_guard lock(state_->mutex);
  if (!state_->value.defined()) {
    state_->value = state_->decode();
    state_->decode = nullptr;
  }
  return state_->value;
}

void LazyTensor::preload() const {
  try {
    if (state_->source == Source::File) get();
  } catch (const Error&) {
    // Perhaps no call will need this one.
  }
}

void preload_constants(const GraphDef& graph) {
  const auto preload = [](const std::vector<NodeDef>& nodes) {
    for (const NodeDef& node : nodes) {
      for (const auto& [name, attribute] : node.attributes) {
        for (const LazyTensor& tensor : attribute.tensors) tensor.preload();
      }
    }
  };
  preload(graph.nodes);
  for (const auto& [name, function] : graph.functions) preload(function.nodes);
}

}  // namespace thaw::tf
