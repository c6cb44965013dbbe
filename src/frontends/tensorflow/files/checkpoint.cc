#include "frontends/tensorflow/files/checkpoint.h"

#include "base/convert.h"
#include "base/error.h"
#include "frontends/tensorflow/files/locate.h"
#include "frontends/tensorflow/files/slices.h"
#include "frontends/tensorflow/files/sorted_table.h"
#include "frontends/tensorflow/files/tensor_proto.h"
#include "io/checksum.h"
#include "io/foreign_files.h"
#include "io/wire.h"

namespace thaw::tf {
namespace {

Shape parse_full_shape(std::string_view message) {
  const PartialShape shape = parse_shape(message);
  if (!shape || !is_static(*shape)) fail("a variable's shape is incomplete");
  return *shape;
}

// What the two versions share: a variable is one or more slices, each of them a row of a table.
class SlicedCheckpoint : public Checkpoint {
 public:
  const std::string& prefix() const override { return prefix_; }
  const std::vector<Entry>& entries() const override { return entries_; }

  Tensor read(std::string_view key, std::string_view slice) const override {
    const Entry* entry = find(key);
    if (!entry) {
      fail("the checkpoint {} has no variable {}\nuse the checkpoint that was saved from this graph",
           quote(prefix_), quote(key));
    }
    try {
      const Parts& parts = parts_.at(entry->key);
      return assemble(storable_dtype(entry->type), parse_slice_text(slice, entry->shape), parts.slices,
                      [&](size_t index) {
                        const auto row = rows_.find(parts.row_keys[index]);
                        if (row == rows_.end()) fail("one of its parts is missing");
                        return decode(row->second, entry->type, parts.slices[index].sizes);
                      });
    } catch (const Error& error) {
      throw Error(error.kind(), fmt::format("cannot read {} from the checkpoint {}: {}", quote(key),
                                            quote(prefix_), error.what()));
    }
  }

 protected:
  explicit SlicedCheckpoint(std::string prefix) : prefix_(std::move(prefix)) {}

  // Called for each row of each table.
  virtual void describe(const TableRow& row) = 0;
  virtual Tensor decode(const TableRow& row, TfType type, const Shape& shape) const = 0;

  void read_table(const std::string& path, const io::Bytes& file) {
    if (!is_sorted_table(file.view())) io::reject_stand_in(path, file.view());
    try {
      for (const TableRow& row : read_sorted_table(file)) {
        describe(row);
        rows_[row.key] = row;
      }
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::Unsupported) throw;
      io::fail_as_damaged(path, error.what());
    }
    std::ranges::sort(entries_, {}, &Entry::key);
  }

  // With no TensorSliceProtos, the whole variable is in the row with its own key.
  void add_variable(const Entry& entry, const std::vector<std::string_view>& slices) {
    if (!parts_.contains(entry.key)) entries_.push_back(entry);
    Parts& parts = parts_[entry.key];
    if (!parts.slices.empty() && parts.slices[0].sizes.size() != entry.shape.size()) {
      fail("the parts of {} differ in rank", quote(entry.key));
    }
    if (slices.empty()) parts = {{Slice::whole(entry.shape)}, {entry.key}};
    for (std::string_view slice : slices) {
      parts.slices.push_back(parse_slice_message(slice, entry.shape));
      parts.row_keys.push_back(slice_key(entry.key, slice));
    }
  }

 private:
  struct Parts {
    std::vector<Slice> slices;
    std::vector<std::string> row_keys;
  };

  std::string prefix_;
  std::vector<Entry> entries_;
  std::map<std::string, Parts> parts_;
  std::map<std::string, TableRow> rows_;
};

// Each row is a SavedTensorSlices: the first lists the variables, and each of the others holds a slice.
class CheckpointV1 final : public SlicedCheckpoint {
 public:
  CheckpointV1(const std::string& prefix, const std::vector<std::string>& files) : SlicedCheckpoint(prefix) {
    for (const std::string& path : files) read_table(path, io::Bytes::of_file(path));
  }

 private:
  void describe(const TableRow& row) override {
    checksums_[row.key] = io::Checksum().add(row.value).masked();
    row.owner.evict(row.value);
    if (!row.key.empty()) return;
    for (std::string_view variable : io::repeated_field(io::bytes_field(row.value, 1), 1)) {
      add_variable({std::string(io::bytes_field(variable, 1)), type_from(io::integer_field(variable, 3)),
                    parse_full_shape(io::bytes_field(variable, 2))},
                   io::repeated_field(variable, 4));
    }
  }

  Tensor decode(const TableRow& row, TfType type, const Shape& shape) const override {
    const io::Bytes slice = row.owner.copy(row.value);
    if (!io::Checksum().add(slice.view()).matches(checksums_.at(row.key))) io::fail_as_changed(prefix());
    return decode_tensor(slice, io::bytes_field(io::bytes_field(slice.view(), 2), 3), type, shape);
  }

  std::map<std::string, uint32_t> checksums_;  // Of each row, as it was when the file was opened.
};

// The index's first row is a BundleHeaderProto; each of the others is a BundleEntryProto, which points into
// one of the data files.
class CheckpointV2 final : public SlicedCheckpoint {
 public:
  explicit CheckpointV2(const std::string& prefix) : SlicedCheckpoint(prefix) {
    read_table(prefix + ".index", io::Bytes(io::read_file(prefix + ".index")));
    // Opened now, so that a later save or a change of directory does not matter. The index's checksums
    // notice a shard that is rewritten in place. A missing one is an error only once it is needed.
    for (const std::string& path : shard_files(prefix + ".data"))
      shards_.emplace(path, io::Bytes::of_file(path));
  }

 private:
  void describe(const TableRow& row) override {
    if (row.key.empty()) {
      shard_count_ = io::integer_field(row.value, 1);
      if (io::integer_field(row.value, 2) != 0)
        unsupported("the checkpoint {} is big-endian", quote(prefix()));
    } else if (row.key[0] != '\0') {
      add_variable({row.key, type_from(io::integer_field(row.value, 1)),
                    parse_full_shape(io::bytes_field(row.value, 2))},
                   io::repeated_field(row.value, 7));
    }
  }

  Tensor decode(const TableRow& row, TfType type, const Shape& shape) const override {
    const std::string path = shard_name(prefix() + ".data", io::integer_field(row.value, 3), shard_count_);
    const uint64_t offset = io::integer_field(row.value, 4);
    const uint64_t size = io::integer_field(row.value, 5);
    uint32_t stored_checksum = 0;
    for (io::Fields field(row.value); field.next();) {
      if (field.number() == 6) stored_checksum = field.fixed32();
    }
    if (!shards_.contains(path))
      fail("{} is missing\ncopy it from where the checkpoint was saved", quote(path));
    const io::Bytes& file = shards_.at(path);
    const auto verify = [&](bool holds, std::string_view otherwise) {
      if (holds) return;
      file.expect_unchanged();
      io::reject_stand_in(path, file.view());
      io::fail_as_damaged(path, otherwise);
    };
    verify(offset <= file.view().size() && size <= file.view().size() - offset,
           "it is shorter than its index says");
    const std::string_view data = file.view().substr(offset, size);

    const DType dtype = storable_dtype(type);
    io::Checksum checksum;
    Tensor tensor;
    if (dtype == DType::String) {
      tensor = decode_strings(file.copy(data).view(), shape, checksum);
    } else {
      expect_byte_size(size, dtype, shape);
      // Booleans are checked as they are stored, where any byte but 0 is true.
      tensor = file.tensor(data, dtype == DType::Bool ? DType::U8 : dtype, shape);
      checksum.add({reinterpret_cast<const char*>(tensor.bytes()), size});
      if (dtype == DType::Bool) tensor = convert(tensor, dtype);
    }
    verify(tensor.defined() && checksum.matches(stored_checksum), "the variable has a bad checksum");
    return tensor;
  }

  // The lengths as varints, a checksum of them, then the text. Checksums take the lengths as plain integers.
  static Tensor decode_strings(std::string_view data, const Shape& shape, io::Checksum& checksum) {
    std::vector<uint64_t> lengths;
    for (int64_t left = element_count(shape); left > 0; --left) {
      const uint64_t length = lengths.emplace_back(io::take_varint(data));
      checksum.add({reinterpret_cast<const char*>(&length), length <= UINT32_MAX ? size_t{4} : size_t{8}});
    }
    const io::Checksum of_lengths = checksum;
    checksum.add(data);
    if (!of_lengths.matches(io::take_fixed32(data))) return {};
    Tensor tensor(DType::String, shape);
    std::string* element = tensor.data<std::string>();
    for (uint64_t length : lengths) *element++ = io::take_bytes(data, length);
    return tensor;
  }

  int64_t shard_count_ = 1;
  std::map<std::string, io::Bytes> shards_;
};

}  // namespace

std::shared_ptr<const Checkpoint> Checkpoint::open(const std::string& prefix) {
  if (is_file(prefix + ".index")) return std::make_shared<CheckpointV2>(prefix);
  const std::vector<std::string> files = is_file(prefix) ? std::vector{prefix} : shard_files(prefix);
  if (files.empty()) {
    fail("there is no checkpoint at {}: {} is missing\ncopy it from where the checkpoint was saved",
         quote(prefix), quote(prefix + ".index"));
  }
  return std::make_shared<CheckpointV1>(prefix, files);
}

const Checkpoint::Entry* Checkpoint::find(std::string_view key) const {
  const auto found = std::ranges::lower_bound(entries(), key, std::less<>(), &Entry::key);
  return found != entries().end() && found->key == key ? &*found : nullptr;
}

}  // namespace thaw::tf
