// The tensor bundle: a data file, and a sorted table that says where in it each tensor lies.

#include "base/shape.h"
#include "frontends/tensorflow/files/sorted_table.h"
#include "frontends/tensorflow/write/graph_def.h"
#include "frontends/tensorflow/write/saved_model.h"
#include "io/checksum.h"

namespace thaw::tf {
namespace {

using Rows = std::vector<std::pair<std::string, std::string>>;

// Lets a reader use the mapped file in place.
constexpr int64_t kTensorAlignment = 64;

// Adds a block to the table, and returns its handle. No key shares a prefix, so a search may start at any.
std::string add_block(io::MessageWriter& table, const Rows& rows) {
  io::MessageWriter block, starts;
  for (const auto& [key, value] : rows) {
    starts.fixed32(block.size());
    block.varint(0).varint(key.size()).varint(value.size()).append(key).append(value);
  }
  if (rows.empty()) starts.fixed32(0);
  block.append(starts.to_string()).fixed32(starts.size() / 4);
  const io::MessageWriter handle = io::MessageWriter().varint(table.size()).varint(block.size());
  const std::string uncompressed = block.to_string() + '\0';
  table.append(uncompressed).fixed32(io::Checksum().add(uncompressed).masked());
  return handle.to_string();
}

io::MessageWriter sorted_table(const Rows& rows) {
  constexpr size_t kHandlesSize = 40;
  io::MessageWriter table;
  const std::string data = add_block(table, rows);
  std::string handles = add_block(table, {});
  handles += add_block(table, {{rows.back().first, data}});
  handles.resize(kHandlesSize);
  return table.append(handles).append(kTableMagic);
}

// Returns the checksum of the tensor. That of strings takes their lengths as plain integers.
uint32_t add_elements(io::MessageWriter& data, const Tensor& tensor) {
  io::Checksum checksum;
  if (tensor.dtype() != DType::String) {
    data.append(tensor);
    return checksum.add({reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()}).masked();
  }
  for (const std::string& text : tensor.values<std::string>()) {
    const uint64_t length = text.size();
    data.varint(length);
    checksum.add({reinterpret_cast<const char*>(&length), length <= UINT32_MAX ? size_t{4} : size_t{8}});
  }
  const auto add = [&](std::string_view bytes) {
    data.append(bytes);
    checksum.add(bytes);
  };
  add(io::MessageWriter().fixed32(checksum.masked()).to_string());
  std::ranges::for_each(tensor.values<std::string>(), add);
  return checksum.masked();
}

void write_whole(const io::MessageWriter& message, const std::string& path) {
  io::AtomicFile file(path);
  message.write_to(file, path);
  file.commit();
}

}  // namespace

Bundle read_bundle(const Checkpoint& checkpoint) {
  Bundle bundle;
  for (const Checkpoint::Entry& entry : checkpoint.entries())
    bundle[entry.key] = {entry.type, checkpoint.read(entry.key)};
  return bundle;
}

void write_bundle(const Bundle& bundle, const std::string& prefix) {
  const io::MessageWriter one_shard =
      io::MessageWriter().integer(1, 1).nested(3, io::MessageWriter().integer(1, 1));
  Rows rows{{"", one_shard.to_string()}};
  io::MessageWriter data;
  for (const auto& [key, stored] : bundle) {
    const int64_t offset = round_up(data.size(), kTensorAlignment);
    data.append(std::string(offset - data.size(), '\0'));
    const uint32_t checksum = add_elements(data, stored.value);
    io::MessageWriter entry;
    entry.integer(1, stored.type.code).nested(2, encode_shape(stored.value.shape()));
    rows.emplace_back(
        key, entry.integer(4, offset).integer(5, data.size() - offset).fixed32(6, checksum).to_string());
  }
  write_whole(data, prefix + ".data-00000-of-00001");
  write_whole(sorted_table(rows), prefix + ".index");
}

}  // namespace thaw::tf
