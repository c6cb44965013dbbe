#include "host_ops/table.h"

#include <tsl/robin_map.h>

#include <cstring>
#include <mutex>
#include <shared_mutex>

#include "base/word_hash.h"
#include "host_ops/text_values.h"

namespace thaw::host_ops {
namespace {

// A tensor seen as a sequence of keys or values, each of `width` elements.
class Rows {
 public:
  Rows(const Tensor& tensor, int64_t width) : tensor_(tensor), width_(width) {}

  // Equal for equal rows, and valid until the next call.
  std::string_view bytes(int64_t row) {
    if (tensor_.dtype() != DType::String) {
      const size_t size = width_ * size_of(tensor_.dtype());
      return {reinterpret_cast<const char*>(tensor_.bytes()) + row * size, size};
    }
    const auto parts = tensor_.values<std::string>().subspan(row * width_, width_);
    if (width_ == 1) return parts[0];
    joined_.clear();
    for (const std::string& part : parts) joined_ += fmt::format("{}:{}", part.size(), part);
    return joined_;
  }

  void copy(int64_t row, Tensor& to, int64_t position) const {
    copy_elements(tensor_, row * width_, width_, to, position * width_);
  }

 private:
  const Tensor& tensor_;
  int64_t width_;
  std::string joined_;
};

struct BytesHash : std::hash<std::string_view> {
  using is_transparent = void;
};

// From a key's bytes to its row. Keys of eight bytes, such as ids, have a map that takes half the room.
class RowIndex {
 public:
  static constexpr int64_t kAbsent = -1;

  int64_t size() const { return std::ssize(by_word_) + std::ssize(by_bytes_); }

  int64_t find(std::string_view key) const {
    const auto find_in = [](const auto& map, const auto& wanted) {
      const auto found = map.find(wanted);
      return found == map.end() ? kAbsent : found->second;
    };
    return is_word(key) ? find_in(by_word_, word(key)) : find_in(by_bytes_, key);
  }

  void set(std::string_view key, int64_t row) {
    (is_word(key) ? by_word_[word(key)] : by_bytes_[std::string(key)]) = row;
  }
  void erase(std::string_view key) { is_word(key) ? by_word_.erase(word(key)) : by_bytes_.erase(key); }

 private:
  static bool is_word(std::string_view key) { return key.size() == sizeof(uint64_t); }
  static uint64_t word(std::string_view key) {
    uint64_t bits;
    std::memcpy(&bits, key.data(), sizeof bits);
    return bits;
  }

  tsl::robin_map<uint64_t, int64_t, WordHash> by_word_;
  tsl::robin_map<std::string, int64_t, BytesHash, std::equal_to<>> by_bytes_;
};

Shape joined(Shape leading, const Shape& trailing) {
  leading.insert(leading.end(), trailing.begin(), trailing.end());
  return leading;
}

// Makes room for one more row after the first `used`.
void reserve_row(Tensor& rows, int64_t used) {
  if (used < rows.dim(0)) return;
  Shape shape = rows.shape();
  shape[0] = 2 * used + 1;
  Tensor grown(rows.dtype(), shape);
  copy_elements(rows, 0, rows.size(), grown, 0);
  rows = grown;
}

Tensor first_rows(const Tensor& rows, int64_t count) {
  Shape shape = rows.shape();
  shape[0] = count;
  Tensor copy(rows.dtype(), shape);
  copy_elements(rows, 0, copy.size(), copy, 0);
  return copy;
}

std::string describe_key(const Tensor& keys, int64_t position) {
  Tensor key(keys.dtype(), {});
  copy_elements(keys, position, 1, key, 0);
  return summarize(key, 1);
}

}  // namespace

// The keys and values lie densely in two tensors, so that one map serves every dtype.
class Table::Entries {
 public:
  static constexpr int64_t kAbsent = RowIndex::kAbsent;

  explicit Entries(const Definition& definition)
      : keys(definition.key_dtype, joined({0}, definition.key_shape)),
        values(definition.value_dtype, joined({0}, definition.value_shape)),
        key_width(element_count(definition.key_shape)),
        value_width(element_count(definition.value_shape)) {}

  int64_t size() const { return rows_.size(); }
  int64_t row_of(std::string_view key) const { return rows_.find(key); }

  // A new key is indexed last, so that the table stays whole if memory runs out.
  void set(Rows& new_keys, const Rows& new_values, int64_t position) {
    const std::string_view key = new_keys.bytes(position);
    if (const int64_t row = rows_.find(key); row != kAbsent) return new_values.copy(position, values, row);
    reserve_row(keys, size());
    reserve_row(values, size());
    new_keys.copy(position, keys, size());
    new_values.copy(position, values, size());
    rows_.set(key, size());
  }

  // The last entry fills the gap.
  void erase(std::string_view key) {
    const int64_t gap = rows_.find(key), last = size() - 1;
    if (gap == kAbsent) return;
    if (gap != last) {
      Rows stored_keys(keys, key_width);
      Rows(values, value_width).copy(last, values, gap);
      stored_keys.copy(last, keys, gap);
      rows_.set(stored_keys.bytes(gap), gap);
    }
    rows_.erase(key);
  }

  Tensor keys;
  Tensor values;
  int64_t key_width;
  int64_t value_width;

 private:
  RowIndex rows_;
};

struct Table::State {
  explicit State(const Definition& definition) : entries(definition), is_ready(definition.is_mutable) {}

  std::shared_mutex mutex;
  Entries entries;
  bool is_ready;
};

Table::Table(Definition definition)
    : definition_(std::move(definition)), state_(std::make_unique<State>(definition_)) {
  if (state_->entries.key_width == 0) fail("a table's keys cannot be empty");
  for (const Tensor& key : definition_.reserved_keys)
    expect_shape(key, definition_.key_shape, "a reserved key");
}

Table::~Table() = default;

Shape Table::leading_shape(const Tensor& keys) const {
  if (keys.dtype() != definition_.key_dtype) {
    fail("the table has {} keys, not {}", name_of(definition_.key_dtype), name_of(keys.dtype()));
  }
  const Shape& own = definition_.key_shape;
  Shape leading(keys.shape().begin(), keys.shape().end() - std::min(own.size(), keys.shape().size()));
  expect_shape(keys, joined(leading, own), "the keys");
  return leading;
}

void Table::expect_values(const Tensor& values, int64_t count) const {
  if (values.dtype() != definition_.value_dtype) {
    fail("the table has {} values, not {}", name_of(definition_.value_dtype), name_of(values.dtype()));
  }
  if (values.size() != element_count(joined({count}, definition_.value_shape))) {
    fail("expected {} value(s) of shape {}, but got shape {}", count, to_string(definition_.value_shape),
         to_string(values.shape()));
  }
}

int64_t Table::size() const {
  const std::shared_lock lock(state_->mutex);
  return state_->entries.size();
}

Tensor Table::find(const Tensor& keys, const Tensor& fallback) const {
  const Shape leading = leading_shape(keys);
  const int64_t count = element_count(leading);
  const bool shares_fallback = fallback.size() == element_count(definition_.value_shape);
  expect_values(fallback, shares_fallback ? 1 : count);
  Tensor found(definition_.value_dtype, joined(leading, definition_.value_shape));

  const std::shared_lock lock(state_->mutex);
  if (!state_->is_ready) fail("the table has not been filled\nthe model lacks the op that initialises it");
  const Entries& entries = state_->entries;
  const Rows stored(entries.values, entries.value_width);
  const Rows fallbacks(fallback, entries.value_width);
  for_each_range(count, kCyclesPerString, [&](int64_t first, int64_t end) {
    Rows wanted(keys, entries.key_width);
    // With nothing else between them, several searches wait for memory at once.
    constexpr int64_t kBlock = 64;
    int64_t rows[kBlock];
    for (; first < end; first += kBlock) {
      const int64_t size = std::min(kBlock, end - first);
      for (int64_t i = 0; i < size; ++i) rows[i] = entries.row_of(wanted.bytes(first + i));
      for (int64_t i = 0; i < size; ++i) {
        if (rows[i] != Entries::kAbsent) {
          stored.copy(rows[i], found, first + i);
        } else {
          fallbacks.copy(shares_fallback ? 0 : first + i, found, first + i);
        }
      }
    }
  });
  return found;
}

Tensors Table::contents() const {
  const std::shared_lock lock(state_->mutex);
  const Entries& entries = state_->entries;
  return {first_rows(entries.keys, entries.size()), first_rows(entries.values, entries.size())};
}

void Table::clear() {
  const std::unique_lock lock(state_->mutex);
  state_->entries = Entries(definition_);
  state_->is_ready = definition_.is_mutable;
}

void Table::assign(const Tensor& keys, const Tensor& values) {
  const int64_t count = element_count(leading_shape(keys));
  expect_values(values, count);
  Entries entries(definition_);
  Rows new_keys(keys, entries.key_width);
  Rows new_values(values, entries.value_width);
  Rows stored_values(entries.values, entries.value_width);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t row = definition_.is_mutable ? Entries::kAbsent : entries.row_of(new_keys.bytes(i));
    if (row != Entries::kAbsent && stored_values.bytes(row) != new_values.bytes(i)) {
      fail("the key {} is given two different values", describe_key(keys, i));
    }
    entries.set(new_keys, new_values, i);
  }
  for (const Tensor& key : definition_.reserved_keys) entries.erase(Rows(key, entries.key_width).bytes(0));

  const std::unique_lock lock(state_->mutex);
  if (state_->is_ready && !definition_.is_mutable) {
    // Models do run their initialisers twice. As in TensorFlow, only the sizes are compared.
    if (entries.size() != state_->entries.size()) fail("the table is filled already, with other entries");
    return;
  }
  state_->entries = std::move(entries);
  state_->is_ready = true;
}

void Table::insert(const Tensor& keys, const Tensor& values) {
  if (!definition_.is_mutable) fail("the table cannot be changed");
  const int64_t count = element_count(leading_shape(keys));
  expect_values(values, count);
  const std::unique_lock lock(state_->mutex);
  Entries& entries = state_->entries;
  Rows new_keys(keys, entries.key_width);
  for (int64_t i = 0; i < count; ++i) entries.set(new_keys, Rows(values, entries.value_width), i);
}

void Table::erase(const Tensor& keys) {
  if (!definition_.is_mutable) fail("the table cannot be changed");
  const int64_t count = element_count(leading_shape(keys));
  const std::unique_lock lock(state_->mutex);
  Rows old_keys(keys, state_->entries.key_width);
  for (int64_t i = 0; i < count; ++i) state_->entries.erase(old_keys.bytes(i));
}

}  // namespace thaw::host_ops
