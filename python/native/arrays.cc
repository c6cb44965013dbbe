#include "arrays.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <bit>

#include "base/convert.h"
#include "base/error.h"
#include "io/values.h"

namespace thaw::python {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int kAxesOfAnyNumPy = 32;

using Code = nb::dlpack::dtype_code;

// The dtypes that NumPy has, with their formats in the buffer protocol. The size of "l" depends on its
// prefix.
struct Number {
  DType dtype;
  Code code;
  std::array<std::string_view, 2> formats;
};

constexpr Number kNumbers[] = {
    {DType::F32, Code::Float, {"f"}},    {DType::F64, Code::Float, {"d"}},
    {DType::F16, Code::Float, {"e"}},    {DType::Bool, Code::Bool, {"?"}},
    {DType::I8, Code::Int, {"b"}},       {DType::U8, Code::UInt, {"B"}},
    {DType::I16, Code::Int, {"h"}},      {DType::U16, Code::UInt, {"H"}},
    {DType::I32, Code::Int, {"i", "l"}}, {DType::U32, Code::UInt, {"I", "L"}},
    {DType::I64, Code::Int, {"q", "l"}}, {DType::U64, Code::UInt, {"Q", "L"}},
    {DType::C64, Code::Complex, {"Zf"}}, {DType::C128, Code::Complex, {"Zd"}},
};

const Number* find_number(const Py_buffer& view) {
  std::string_view format = view.format;
  if (format.starts_with('<') || format.starts_with('=')) format.remove_prefix(1);
  for (const Number& number : kNumbers) {
    if (std::ranges::count(number.formats, format) > 0 && size_of(number.dtype) == view.itemsize)
      return &number;
  }
  return nullptr;
}

nb::object helper(const char* name) { return nb::module_::import_("thaw._arrays").attr(name); }

bool is_plain_array(nb::handle value) {
  // Guarded by the interpreter's lock. The guard of an initialiser could deadlock with that.
  static PyObject* ndarray = nullptr;
  if (!ndarray) ndarray = nb::object(nb::module_::import_("numpy").attr("ndarray")).release().ptr();
  return value.type().ptr() == ndarray;
}

// NumPy takes any byte but 0 for true, and Pillow's bitmaps hold 255.
Tensor with_proper_booleans(const Tensor& borrowed) {
  const std::byte *next = borrowed.bytes(), *const end = next + borrowed.size();
  uint64_t bits = 0;  // A word at a time, since this file is optimised for size.
  for (uint64_t word = 0; end - next >= sizeof word; next += sizeof word, bits |= word)
    std::memcpy(&word, next, sizeof word);
  while (next != end) bits |= std::to_integer<uint64_t>(*next++);
  if ((bits & ~uint64_t{0x0101010101010101}) == 0) return borrowed;
  return convert(Tensor(DType::U8, borrowed.shape(), borrowed.storage()), DType::Bool);
}

// Of an array of objects.
Tensor copy_strings(nb::handle array, const TensorSpec& input) {
  Tensor tensor(DType::String, nb::cast<Shape>(array.attr("shape")));
  std::string* next = tensor.data<std::string>();
  for (const nb::handle item : nb::cast<nb::list>(array.attr("ravel")().attr("tolist")())) {
    const bool is_text = PyUnicode_Check(item.ptr());
    if (!is_text && !PyBytes_Check(item.ptr())) {
      fail("input {} holds {} where str or bytes is needed", quote(input.name),
           nb::cast<std::string>(item.type().attr("__name__")));
    }
    Py_ssize_t size = is_text ? 0 : PyBytes_Size(item.ptr());
    const char* const bytes =
        is_text ? PyUnicode_AsUTF8AndSize(item.ptr(), &size) : PyBytes_AsString(item.ptr());
    if (!bytes) throw nb::python_error();
    next++->assign(bytes, size);
  }
  return tensor;
}

}  // namespace

// Gives no tensor unless the engine can read the array where it lies.
Tensor Lender::borrow(nb::handle array) {
  View holder(new Py_buffer{});
  if (PyObject_GetBuffer(array.ptr(), holder.get(), PyBUF_FULL_RO) != 0) {
    PyErr_Clear();
    return {};
  }
  const Py_buffer& view = *holder;
  const Number* const number = find_number(view);
  if (!number || (view.ndim > 0 && !view.shape) || !PyBuffer_IsContiguous(&view, 'C')) return {};
  const size_t alignment = is_complex(number->dtype) ? view.itemsize / 2 : view.itemsize;
  if (view.len > 0 && reinterpret_cast<uintptr_t>(view.buf) % alignment != 0) return {};

  const Tensor tensor(number->dtype, Shape(view.shape, view.shape + view.ndim), {view.buf, [](void*) {}});
  views_.push_back(std::move(holder));
  return tensor.dtype() == DType::Bool ? with_proper_booleans(tensor) : tensor;
}

Tensor Lender::lend(nb::handle value, const TensorSpec& input) {
  const bool takes_strings = input.dtype == DType::String;
  if (!takes_strings && is_plain_array(value)) {
    if (Tensor tensor = borrow(value); tensor.defined()) return tensor;
  }
  if (input.dtype == DType::BF16 && is_plain_array(value) &&
      nb::cast<std::string>(value.attr("dtype").attr("name")) == "bfloat16") {
    // The buffer protocol has no format for it.
    if (const Tensor bits = borrow(value.attr("view")("uint16")); bits.defined())
      return {DType::BF16, bits.shape(), bits.storage()};
  }
  const nb::object array = helper("as_feed")(input.name, value, takes_strings);
  Tensor tensor = borrow(array);
  if (tensor.defined()) return tensor;
  if (input.dtype && !takes_strings)
    fail("input {} holds strings, but the model takes {}", quote(input.name), name_of(*input.dtype));
  return copy_strings(array, input);
}

NamedTensors Lender::lend_all(const nb::dict& values) {
  NamedTensors tensors;
  for (const auto [key, value] : values) {
    const std::string name = input_name(key);
    tensors[name] = lend(value, {name});
  }
  return tensors;
}

NamedTensors typed_for(const Model& model, NamedTensors feeds) {
  for (auto& [name, feed] : feeds) {
    if (const TensorSpec input = model.describe(name); input.dtype) convert_feed(feed, input);
  }
  return feeds;
}

nb::object to_array(Tensor tensor) {
  if (tensor.rank() > kAxesOfAnyNumPy) {
    if (const int most = nb::cast<int>(helper("MOST_AXES")); tensor.rank() > most)
      unsupported("an output has {} axes, but NumPy has at most {}", tensor.rank(), most);
  }
  if (tensor.dtype() == DType::String) {
    nb::list items;
    for (const std::string& item : tensor.values<std::string>())
      items.append(nb::bytes(item.data(), item.size()));
    return helper("of_strings")(items, tensor.shape());
  }
  if (tensor.dtype() == DType::BF16) tensor = convert(tensor, DType::F32);
  const Number* const number = std::ranges::find(kNumbers, tensor.dtype(), &Number::dtype);
  if (number == std::end(kNumbers)) unsupported("NumPy has no array for a {}", name_of(tensor.dtype()));

  auto* const kept = new Tensor(std::move(tensor));
  const nb::capsule owner(kept, [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  const nb::dlpack::dtype dtype{static_cast<uint8_t>(number->code),
                                static_cast<uint8_t>(8 * size_of(number->dtype)), 1};
  const auto* const shape = reinterpret_cast<const size_t*>(kept->shape().data());
  return nb::cast(nb::ndarray<nb::numpy>(kept->bytes(), kept->rank(), shape, owner, nullptr, dtype));
}

std::string input_name(nb::handle key) {
  std::string name;
  if (!nb::try_cast(key, name)) throw nb::type_error("an input's name must be a str");
  return name;
}

void convert_feed(Tensor& feed, const TensorSpec& input) {
  try {
    feed = io::convert_losslessly(feed, *input.dtype);
  } catch (const Error& error) {
    fail("input {}: {}", quote(input.name), error.what());
  }
}

}  // namespace thaw::python
