// The name and size of each element type.

#include "thaw/dtype.h"

#include "thaw/tensor.h"

namespace thaw {
namespace {

struct Traits {
  std::string_view name;
  size_t size;
};

// In the order of DType.
constexpr Traits kTraits[] = {
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"complex64", 8},
    {"complex128", 16},
    {"string", sizeof(std::string)},
    {"list", sizeof(TensorList)},
};

}  // namespace

std::string_view name_of(DType dtype) { return kTraits[static_cast<int>(dtype)].name; }

size_t size_of(DType dtype) { return kTraits[static_cast<int>(dtype)].size; }

}  // namespace thaw
