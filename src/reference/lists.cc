// The ops on lists.

#include "base/error.h"
#include "base/limits.h"
#include "base/memory_limit.h"
#include "reference/kernels.h"

namespace thaw::reference {
namespace {

using ir::Kind;
using Items = std::vector<Tensor>;

Items& items_of(Tensor& list) { return list.data<TensorList>()->items; }

void resize(Items& items, int64_t length) {
  if (length > max_tensor_bytes() / static_cast<int64_t>(sizeof(Tensor))) {
    fail("a list of {} items would not fit in this machine's memory", length);
  }
  if (length > items.capacity()) claim_memory(static_cast<double>(length) * sizeof(Tensor));
  items.resize(length);
}

// Each size comes from the first that knows it: the result's type, the operand, an item that is set.
Shape unset_shape(Shape shape, const Items& items, const Tensor* operand) {
  const auto complete = [&](std::span<const int64_t> sizes) {
    for (size_t axis = 0; axis < shape.size() && sizes.size() == shape.size(); ++axis) {
      if (shape[axis] < 0) shape[axis] = sizes[axis];
    }
  };
  if (operand) complete(operand->values<int64_t>());
  if (!is_static(shape)) {
    if (const auto set = std::ranges::find_if(items, &Tensor::defined); set != items.end())
      complete(set->shape());
  }
  if (!is_static(shape) && !items.empty()) {
    fail("no item of the list has been set, and their shape {} is not fully known", to_string(shape));
  }
  for (int64_t& size : shape) size = std::max<int64_t>(size, 0);
  return shape;
}

// The items, of which those that are not set have the shape `unset`, one after another in memory.
Tensor lay_out(const Items& items, DType dtype, const Shape& unset, const Shape& shape) {
  Tensor result = Tensor::zeros(dtype, shape);
  int64_t offset = 0;
  for (const Tensor& item : items) {
    if (item.defined()) copy_run(item.size(), item, 0, result, offset);
    offset += item.defined() ? item.size() : element_count(unset);
  }
  return result;
}

Tensor stack(const Items& items, const ir::Type& type, const Tensor* operand) {
  const Shape item_shape = unset_shape({type.shape.begin() + 1, type.shape.end()}, items, operand);
  for (const Tensor& item : items) {
    if (item.defined() && item.shape() != item_shape) {
      fail("cannot stack items of shapes {} and {}", to_string(item_shape), to_string(item.shape()));
    }
  }
  Shape shape = item_shape;
  shape.insert(shape.begin(), std::ssize(items));
  return lay_out(items, type.dtype, item_shape, shape);
}

std::vector<Tensor> join_items(const Items& items, const ir::Type& list) {
  const Shape unset = unset_shape(list.shape, items, nullptr);
  Shape sizes, shape = unset;
  shape[0] = 0;
  for (const Tensor& item : items) {
    const Shape& part = item.defined() ? item.shape() : unset;
    if (!std::equal(part.begin() + 1, part.end(), unset.begin() + 1)) {
      fail("cannot join items of shapes {} and {}", to_string(unset), to_string(part));
    }
    sizes.push_back(part[0]);
    if (__builtin_add_overflow(shape[0], part[0], &shape[0])) fail("the joined items have too many elements");
  }
  return {lay_out(items, list.dtype, unset, shape), Tensor::vector(sizes)};
}

Tensor split_rows(const Tensor& x) {
  Tensor list(DType::List, {});
  resize(items_of(list), x.dim(0));
  const Shape shape(x.shape().begin() + 1, x.shape().end());
  for (int64_t offset = 0; Tensor & item : items_of(list)) {
    item = Tensor(x.dtype(), shape);
    copy_run(item.size(), x, offset, item, 0);
    offset += item.size();
  }
  return list;
}

}  // namespace

std::vector<Tensor> run_list_op(const ir::Node& node, std::vector<Tensor> in) {
  const ir::Type& type = node.types[0];
  const auto optional = [&](size_t position) { return position < in.size() ? &in[position] : nullptr; };
  switch (node.kind()) {
    case Kind::ListNew: {
      Tensor list(DType::List, {});
      resize(items_of(list), in[0].item<int64_t>());
      return {list};
    }
    case Kind::ListFrom: return {split_rows(in[0])};
    case Kind::ListLength: return {Tensor::scalar<int64_t>(std::ssize(items_of(in[0])))};
    case Kind::ListResize: {
      Tensor list = writable(std::move(in[0]));
      resize(items_of(list), in[1].item<int64_t>());
      return {list};
    }
    case Kind::ListGet: {
      const Tensor& item = items_of(in[0])[in[1].item<int64_t>()];
      return {item.defined()
                  ? item
                  : Tensor::zeros(type.dtype, unset_shape(type.shape, items_of(in[0]), optional(2)))};
    }
    case Kind::ListSet: {
      Tensor list = writable(std::move(in[0]));
      const int64_t index = in[1].item<int64_t>();
      if (index >= std::ssize(items_of(list))) resize(items_of(list), index + 1);
      items_of(list)[index] = std::move(in[2]);
      return {list};
    }
    case Kind::ListStack: return {stack(items_of(in[0]), type, optional(1))};
    default: return join_items(items_of(in[0]), node.inputs[0].type());
  }
}

}  // namespace thaw::reference
