#include "host_ops/sparse.h"

#include <numeric>
#include <utility>

#include "base/stop.h"

namespace thaw::host_ops {
namespace {

using Index = std::span<const int64_t>;

// A view of int64[count, rank].
class Indices {
 public:
  explicit Indices(const Tensor& tensor) {
    expect_rank(tensor, 2, "the indices");
    first_ = tensor.data<int64_t>();
    count_ = tensor.dim(0);
    rank_ = tensor.dim(1);
    // Indices of rank 0 take no memory, however many they are.
    claim_memory(static_cast<double>(count_) * sizeof(int64_t));
  }

  int64_t count() const { return count_; }
  int64_t rank() const { return rank_; }
  Index operator[](int64_t entry) const { return {first_ + entry * rank_, static_cast<size_t>(rank_)}; }

 private:
  const int64_t* first_;
  int64_t count_;
  int64_t rank_;
};

bool precedes(Index a, Index b) {
  return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end());
}

Integers row_major_order(const Indices& indices) {
  Integers order(indices.count());
  std::iota(order.begin(), order.end(), 0);
  const auto is_before = [&](int64_t a, int64_t b) { return precedes(indices[a], indices[b]); };
  if (!std::is_sorted(order.begin(), order.end(), is_before))
    std::stable_sort(order.begin(), order.end(), is_before);
  return order;
}

// The index's position among the dense elements.
int64_t offset_of(Index index, const Shape& shape) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (index[axis] < 0 || index[axis] >= shape[axis]) {
      fail("a sparse index is {} along axis {}, outside the shape {}", index[axis], axis, to_string(shape));
    }
    offset = offset * shape[axis] + index[axis];
  }
  return offset;
}

Shape dense_shape_of(const Tensor& shape, const Indices& indices) {
  expect_shape(shape, {indices.rank()}, "the dense shape");
  Shape sizes = to_integers(shape);
  if (element_count(sizes) < 0 || !is_static(sizes)) fail("the dense shape has a negative size");
  return sizes;
}

Shape resolve_free_size(Shape shape, const Shape& old_shape) {
  const int64_t count = element_count(old_shape);
  const auto free = std::find(shape.begin(), shape.end(), -1);
  if (free != shape.end()) *free = 1;
  const int64_t given = is_static(shape) ? element_count(shape) : kUnknown;
  const bool fits = free == shape.end() ? given == count : given > 0 && count % given == 0;
  if (free != shape.end()) *free = fits ? count / given : -1;
  if (!fits) fail("cannot reshape a sparse tensor from {} to {}", to_string(old_shape), to_string(shape));
  return shape;
}

// The values along the last axis of a sparse tensor, as strings that sort as the values do.
class Sequences {
 public:
  explicit Sequences(const Sparse& sparse) : indices_(sparse.indices), order_(row_major_order(indices_)) {
    shape_ = dense_shape_of(sparse.shape, indices_);
    if (shape_.size() < 2)
      fail("sets and sequences must have rank 2 or more, not shape {}", to_string(shape_));
    expect_shape(sparse.values, {indices_.count()}, "the sparse values");
    for (int64_t entry = 0; entry < indices_.count(); ++entry) offset_of(indices_[entry], shape_);
    shape_.pop_back();
    if (sparse.values.dtype() == DType::String) {
      const auto text = sparse.values.values<std::string>();
      keys_.assign(text.begin(), text.end());
      return;
    }
    for (const int64_t value : to_integers(sparse.values)) {
      keys_.push_back(fmt::format("{:016x}", static_cast<uint64_t>(value) ^ uint64_t{1} << 63));
    }
  }

  const Shape& group_shape() const { return shape_; }
  bool done() const { return next_ == indices_.count(); }
  Index next_group() const { return indices_[order_[next_]].first(shape_.size()); }
  const std::string& key(int64_t entry) const { return keys_[entry]; }

  // Groups are taken in ascending order.
  Integers take_entries(Index group) {
    Integers entries;
    for (; !done() && !precedes(group, next_group()); ++next_) entries.push_back(order_[next_]);
    return entries;
  }

 private:
  Indices indices_;
  Integers order_;
  Shape shape_;
  Strings keys_;
  int64_t next_ = 0;
};

Index next_group(const Sequences& a, const Sequences& b) {
  return a.done() || (!b.done() && precedes(b.next_group(), a.next_group())) ? b.next_group()
                                                                             : a.next_group();
}

struct Member {
  const std::string* key;
  int64_t entry;
  bool in_first;
  bool in_second;
};

// Sorted, and each value once.
std::vector<Member> take_members(Sequences& first, Sequences& second, Index group) {
  std::vector<Member> all;
  for (const int64_t entry : first.take_entries(group))
    all.push_back({&first.key(entry), entry, true, false});
  for (const int64_t entry : second.take_entries(group))
    all.push_back({&second.key(entry), entry, false, true});
  std::stable_sort(all.begin(), all.end(), [](const Member& a, const Member& b) { return *a.key < *b.key; });
  std::vector<Member> members;
  for (const Member& member : all) {
    if (members.empty() || *members.back().key != *member.key) members.push_back(member);
    members.back().in_second |= member.in_second;
  }
  return members;
}

bool is_kept(const Member& member, SetOperation operation) {
  switch (operation) {
    case SetOperation::Intersection: return member.in_first && member.in_second;
    case SetOperation::FirstOnly: return !member.in_second;
    case SetOperation::SecondOnly: return !member.in_first;
    default: return true;
  }
}

void expect_same_dtype(const Sparse& a, const Sparse& b) {
  if (a.values.dtype() != b.values.dtype()) {
    fail("cannot compare {} with {}", name_of(a.values.dtype()), name_of(b.values.dtype()));
  }
}

}  // namespace

Tensors reshape_sparse(const Tensor& indices, const Tensor& shape, const Tensor& new_shape) {
  const Indices old_indices(indices);
  const Shape from = dense_shape_of(shape, old_indices);
  const Shape to = resolve_free_size(integers_of(new_shape, "the new shape"), from);
  if (to == from) return {indices, shape};
  Tensor reshaped(DType::I64, {old_indices.count(), std::ssize(to)});
  int64_t* index = reshaped.data<int64_t>();
  for (int64_t entry = 0; entry < old_indices.count(); ++entry, index += to.size()) {
    int64_t offset = offset_of(old_indices[entry], from);
    for (int64_t axis = std::ssize(to) - 1; axis >= 0; --axis) {
      index[axis] = offset % to[axis];
      offset /= to[axis];
    }
  }
  return {reshaped, integer_vector(to)};
}

Tensor sparse_order(const Tensor& indices) { return integer_vector(row_major_order(Indices(indices))); }

Tensors group_indices(const Tensor& indices) {
  const Indices given(indices);
  Integers distinct;
  Integers groups(given.count());
  int64_t count = 0;
  int64_t previous = 0;
  for (const int64_t entry : row_major_order(given)) {
    if (count == 0 || precedes(given[previous], given[entry])) {
      distinct.insert(distinct.end(), given[entry].begin(), given[entry].end());
      ++count;
    }
    groups[entry] = count - 1;
    previous = entry;
  }
  return {integer_tensor(distinct, {count, given.rank()}), integer_vector(groups)};
}

Tensors fill_empty_rows(const Tensor& indices, int64_t row_count) {
  const Indices given(indices);
  if (given.rank() == 0) fail("a sparse scalar has no rows");
  Tensor cursors = Tensor::zeros(DType::I64, {row_count});
  int64_t* const cursor = cursors.data<int64_t>();
  const Shape rows = {row_count};
  for (int64_t entry = 0; entry < given.count(); ++entry) ++cursor[offset_of(given[entry].first(1), rows)];

  const int64_t total = given.count() + std::count(cursor, cursor + row_count, 0);
  Tensor filled = Tensor::zeros(DType::I64, {total, given.rank()});
  Tensor was_empty(DType::Bool, rows);
  Integers sources(total, given.count());
  for (int64_t row = 0, start = 0; row < row_count; ++row) {
    was_empty.data<bool>()[row] = cursor[row] == 0;
    filled.data<int64_t>()[start * given.rank()] = row;
    start += std::max<int64_t>(std::exchange(cursor[row], start), 1);
  }
  Integers places;
  for (int64_t entry = 0; entry < given.count(); ++entry) {
    places.push_back(cursor[given[entry][0]]++);
    sources[places.back()] = entry;
    copy_elements(indices, entry * given.rank(), given.rank(), filled, places.back() * given.rank());
  }
  return {filled, integer_vector(sources), was_empty, integer_vector(places)};
}

Tensors combine_sets(const Sparse& first, const Sparse& second, SetOperation operation) {
  expect_same_dtype(first, second);
  Sequences a(first);
  Sequences b(second);
  if (a.group_shape() != b.group_shape()) {
    fail("the sets are laid out as {} and {}", to_string(a.group_shape()), to_string(b.group_shape()));
  }
  Integers indices;
  std::vector<Member> kept;
  int64_t largest = 0;
  while (!a.done() || !b.done()) {
    const Index group = next_group(a, b);
    int64_t size = 0;
    for (const Member& member : take_members(a, b, group)) {
      if (!is_kept(member, operation)) continue;
      indices.insert(indices.end(), group.begin(), group.end());
      indices.push_back(size++);
      kept.push_back(member);
    }
    largest = std::max(largest, size);
  }
  Tensor values(first.values.dtype(), {std::ssize(kept)});
  for (int64_t i = 0; i < values.size(); ++i) {
    copy_elements(kept[i].in_first ? first.values : second.values, kept[i].entry, 1, values, i);
  }
  Shape shape = a.group_shape();
  shape.push_back(largest);
  return {integer_tensor(indices, {values.size(), std::ssize(shape)}), values, integer_vector(shape)};
}

Tensor edit_distances(const Sparse& hypothesis, const Sparse& truth, bool normalize) {
  expect_same_dtype(hypothesis, truth);
  Sequences a(hypothesis);
  Sequences b(truth);
  Shape shape = a.group_shape();
  if (shape.size() != b.group_shape().size()) fail("the hypothesis and the truth differ in rank");
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = std::max(shape[axis], b.group_shape()[axis]);
  Tensor distances = Tensor::zeros(DType::F32, shape);
  while (!a.done() || !b.done()) {
    const Index group = next_group(a, b);
    const Integers wanted = b.take_entries(group);
    Integers costs(wanted.size() + 1);
    std::iota(costs.begin(), costs.end(), 0);
    for (const int64_t entry : a.take_entries(group)) {
      poll_stop();
      int64_t diagonal = costs[0]++;
      for (size_t i = 0; i < wanted.size(); ++i) {
        const int64_t substituted = diagonal + (a.key(entry) == b.key(wanted[i]) ? 0 : 1);
        diagonal = costs[i + 1];
        costs[i + 1] = std::min({substituted, costs[i] + 1, diagonal + 1});
      }
    }
    distances.data<float>()[offset_of(group, shape)] =
        static_cast<float>(costs.back()) / static_cast<float>(normalize ? wanted.size() : 1);
  }
  return distances;
}

}  // namespace thaw::host_ops
