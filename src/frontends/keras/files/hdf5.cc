// Follows "HDF5 File Format Specification Version 3.0", whose terms these are.

#include "frontends/keras/files/hdf5.h"

#include <cstring>

#include "base/error.h"
#include "base/limits.h"
#include "base/shape.h"

namespace thaw::keras {
namespace {

constexpr uint64_t kNoAddress = UINT64_MAX;

enum Message : uint8_t {
  kDataspace = 0x1,
  kLinkInfo = 0x2,
  kDatatype = 0x3,
  kLink = 0x6,
  kExternalStorage = 0x7,
  kDataLayout = 0x8,
  kAttribute = 0xC,
  kContinuation = 0x10,
  kSymbolTable = 0x11,
  kAttributeInfo = 0x15,
};

enum TypeClass : uint8_t { kInteger, kFloat, kString = 3, kOpaque = 5, kEnumeration = 8, kVariableLength };

[[noreturn]] void refuse_feature(std::string_view feature) {
  unsupported(
      "uses HDF5's {}, which Keras does not write and Thaw does not read\nuse the file as Keras saved it",
      feature);
}

std::string_view up_to_zero(std::string_view text) { return text.substr(0, text.find('\0')); }

DType element_type(int type_class, uint64_t flags, uint64_t size) {
  const bool is_big_endian = flags & 1, is_signed = flags & 8;
  if (type_class == kString || (type_class == kVariableLength && (flags & 15) == 1 && size == 16))
    return DType::String;
  if (type_class == kEnumeration && size == 1) return DType::Bool;
  if (type_class == kOpaque && size == 2) return DType::BF16;
  using enum DType;
  for (const DType dtype : {I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64}) {
    const bool suits = is_float(dtype) ? type_class == kFloat
                                       : type_class == kInteger && is_signed == is_signed_integer(dtype);
    if (suits && size_of(dtype) == size && !is_big_endian) return dtype;
  }
  refuse_feature("compound, big-endian or other rare types");
}

}  // namespace

class Hdf5File::Cursor {
 public:
  Cursor(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) fail("an HDF5 structure runs past its end");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  // Little-endian, of up to 8 bytes.
  uint64_t number(size_t width) {
    uint64_t value = 0;
    std::memcpy(&value, take(width).data(), width);
    return value;
  }

  Cursor& skip(uint64_t count) {
    take(count);
    return *this;
  }

  Cursor& expect(std::string_view signature) {
    if (take(signature.size()) != signature) fail("an HDF5 structure lacks its mark {}", quote(signature));
    return *this;
  }

 private:
  std::string_view rest_;
};

const Hdf5File::Entry* Hdf5File::Entry::find(std::string_view path) const {
  const Entry* entry = this;
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    if (name.empty()) continue;
    const auto member = entry->members.find(name);
    if (member == entry->members.end()) return nullptr;
    entry = &member->second;
  }
  return entry;
}

// In a sound file no byte belongs to two structures, and none is read more than twice.
Hdf5File::Hdf5File(io::Bytes file, std::string_view contents)
    : file_(std::move(file)), contents_(contents), budget_(4 * contents.size()) {
  Cursor superblock = at(0).expect(kHdf5Signature);
  const uint64_t version = superblock.number(1);
  if (version > 3) fail("its HDF5 version is {}", version);
  if (version < 2) superblock.skip(4);
  if (superblock.number(2) != 0x0808) refuse_feature("short addresses");
  superblock.skip(version == 0 ? 9 : version == 1 ? 13 : 1);
  if (const uint64_t end = superblock.skip(16).number(8); end > contents.size())
    fail("it has {} bytes, but should have {}", contents.size(), end);
  root_ = read_entry(superblock.skip(version < 2 ? 16 : 0).number(8), 0);
}

Hdf5File::Cursor Hdf5File::at(uint64_t address) const {
  if (address > contents_.size()) fail("the HDF5 address {} is past its end", address);
  return contents_.substr(address);
}

void Hdf5File::spend(uint64_t bytes) {
  if (bytes > budget_) fail("its HDF5 structures overlap, or form a loop");
  budget_ -= bytes;
}

std::vector<std::pair<int, std::string_view>> Hdf5File::read_messages(uint64_t address) {
  constexpr uint64_t kIsShared = 2;
  Cursor header = at(address);
  const bool is_modern = header.rest().starts_with("OHDR");
  uint64_t order_width = 0;
  std::vector<std::string_view> blocks;
  if (is_modern) {
    const uint64_t flags = header.skip(5).number(1);
    order_width = flags & 4 ? 2 : 0;
    header.skip((flags & 0x20 ? 16 : 0) + (flags & 0x10 ? 4 : 0));
    blocks.push_back(header.take(header.number(size_t{1} << (flags & 3))));
  } else {
    if (header.number(1) != 1) fail("there is no HDF5 object at byte {}", address);
    const uint64_t size = header.skip(7).number(4);
    blocks.push_back(header.skip(4).take(size));
  }

  std::vector<std::pair<int, std::string_view>> messages;
  for (size_t i = 0; i < blocks.size(); ++i) {
    spend(blocks[i].size() + 16);
    for (Cursor block = blocks[i]; block.rest().size() >= (is_modern ? 4 + order_width : 8);) {
      const int type = static_cast<int>(block.number(is_modern ? 1 : 2));
      const uint64_t size = block.number(2), flags = block.number(1);
      Cursor body = block.skip(is_modern ? order_width : 3).take(size);
      if (flags & kIsShared) refuse_feature("shared messages");
      if (type != kContinuation) {
        messages.emplace_back(type, body.rest());
        continue;
      }
      Cursor next = at(body.number(8));
      const uint64_t length = body.number(8);
      blocks.push_back(is_modern ? next.expect("OCHK").take(length - 8) : next.take(length));
    }
  }
  return messages;
}

Hdf5File::Entry Hdf5File::read_entry(uint64_t address, int depth) {
  if (depth > kMaxNesting) fail("its HDF5 groups are nested more than {} deep", kMaxNesting);
  Entry entry;
  Array array;
  for (const auto& [type, bytes] : read_messages(address)) {
    Cursor message = bytes;
    switch (type) {
      case kDataspace: array.space = bytes; break;
      case kDatatype: array.type = bytes; break;
      case kDataLayout: array.data = bytes; break;
      case kExternalStorage: refuse_feature("storage in other files");
      case kLink: read_link(message, entry, depth); break;
      case kLinkInfo:
      case kAttributeInfo: {
        const bool has_order = message.skip(1).number(1) & 1;
        if (has_order) message.skip(type == kLinkInfo ? 8 : 2);
        if (message.number(8) != kNoAddress) refuse_feature("fractal heaps");
        break;
      }
      case kSymbolTable: {
        const uint64_t tree = message.number(8);
        Cursor heap = at(message.number(8)).expect("HEAP");
        const uint64_t size = heap.skip(4).number(8);
        read_symbols(tree, at(heap.skip(8).number(8)).take(size), entry, depth);
        break;
      }
      case kAttribute: {
        const uint64_t version = message.number(1), name_size = message.skip(1).number(2);
        const uint64_t type_size = message.number(2), space_size = message.number(2);
        message.skip(version == 3 ? 1 : 0);
        const auto field = [&](uint64_t size) {
          return message.take(version == 1 ? (size + 7) / 8 * 8 : size);
        };
        Array& attribute = entry.attributes[std::string(up_to_zero(field(name_size)))];
        attribute = {field(type_size), field(space_size), message.rest()};
        break;
      }
      default: break;
    }
  }
  if (!array.data.empty()) entry.dataset = array;
  return entry;
}

// A node of the group's B-tree, or one of the tables at its leaves.
void Hdf5File::read_symbols(uint64_t address, std::string_view names, Entry& group, int depth) {
  constexpr uint64_t kSymbolSize = 40, kSoftLink = 2;
  if (depth > kMaxNesting) fail("its HDF5 groups are nested more than {} deep", kMaxNesting);
  Cursor node = at(address);
  const bool is_leaf = node.rest().starts_with("SNOD");
  const uint64_t count = node.expect(is_leaf ? "SNOD" : "TREE").skip(2).number(2);
  spend(8 + count * 16);
  if (!is_leaf) node.skip(16);
  for (uint64_t i = 0; i < count; ++i) {
    if (!is_leaf) {
      read_symbols(node.skip(8).number(8), names, group, depth + 1);
      continue;
    }
    Cursor symbol = node.take(kSymbolSize);
    const std::string_view name = up_to_zero(Cursor(names).skip(symbol.number(8)).rest());
    const uint64_t header = symbol.number(8);
    if (symbol.number(4) == kSoftLink) refuse_feature("soft links");
    spend(name.size());
    group.members[std::string(name)] = read_entry(header, depth + 1);
  }
}

void Hdf5File::read_link(Cursor message, Entry& group, int depth) {
  const uint64_t flags = message.skip(1).number(1), kind = flags & 8 ? message.number(1) : 0;
  if (kind != 0) refuse_feature(kind == 1 ? "soft links" : "links to other files");
  message.skip((flags & 4 ? 8 : 0) + (flags & 16 ? 1 : 0));
  const std::string name(message.take(message.number(size_t{1} << (flags & 3))));
  group.members[name] = read_entry(message.number(8), depth + 1);
}

Tensor Hdf5File::read(const Entry& dataset) {
  const std::string_view data = data_of(dataset);
  return decode(*dataset.dataset, data);
}

std::string_view Hdf5File::data_of(const Entry& dataset) const {
  enum : uint8_t { kCompact, kContiguous, kChunked };
  if (!dataset.dataset) fail("a group stands in the place of an array");
  Cursor layout = dataset.dataset->data;
  if (layout.number(1) < 3) refuse_feature("oldest layout of arrays");
  const uint64_t kind = layout.number(1);
  if (kind == kCompact) return layout.take(layout.number(2));
  if (kind != kContiguous) refuse_feature(kind == kChunked ? "chunks or compression" : "virtual datasets");
  const uint64_t address = layout.number(8), size = layout.number(8);
  return address == kNoAddress ? contents_.substr(0, 0) : at(address).take(size);
}

std::vector<std::string> Hdf5File::texts(const Entry& entry, std::string_view attribute) {
  const auto found = entry.attributes.find(attribute);
  if (found == entry.attributes.end()) return {};
  const Tensor tensor = decode(found->second, found->second.data);
  if (tensor.size() == 0) return {};  // h5py gives an empty list the type float64.
  if (tensor.dtype() != DType::String) fail("its attribute {} is not text", quote(attribute));
  const std::span<const std::string> texts = tensor.values<std::string>();
  return {texts.begin(), texts.end()};
}

Tensor Hdf5File::decode(const Array& array, std::string_view data) {
  Cursor space = array.space, type = array.type;
  const uint64_t version = space.number(1), rank = space.number(1);
  const bool is_null = space.skip(1).number(version == 1 ? 5 : 1) == 2 && version > 1;
  Shape shape(is_null ? 1 : 0);
  for (uint64_t axis = 0; axis < rank; ++axis) {
    shape.push_back(static_cast<int64_t>(space.number(8)));
    if (shape.back() < 0) fail("an array has a negative size");
  }

  const int type_class = static_cast<int>(type.number(1) & 15);
  const uint64_t flags = type.number(3), width = type.number(4), count = element_count(shape);
  const DType dtype = element_type(type_class, flags, width);
  if (width == 0 || count > data.size() / width)
    fail("an array of shape {} lacks its data", to_string(shape));
  data = data.substr(0, count * width);
  spend(data.size());
  if (dtype != DType::String) return count > 0 ? file_.tensor(data, dtype, shape) : Tensor(dtype, shape);

  Tensor texts(dtype, shape);
  Cursor elements = data;
  for (std::string& text : texts.values<std::string>()) {
    Cursor element = elements.take(width);
    if (type_class == kString) {
      text = up_to_zero(element.rest());
    } else if (const uint64_t length = element.number(4); length > 0) {
      const uint64_t collection = element.number(8);
      spend(length);
      text = Cursor(heap_object(collection, element.number(4))).take(length);
    }
  }
  return texts;
}

std::string_view Hdf5File::heap_object(uint64_t collection, uint64_t index) {
  constexpr uint64_t kHeaderSize = 16;  // Of a collection, and of each object.
  const auto [heap, is_new] = heaps_.try_emplace(collection);
  if (is_new) {
    Cursor header = at(collection).expect("GCOL");
    Cursor objects = header.take(header.skip(4).number(8) - kHeaderSize);
    spend(objects.rest().size());
    while (objects.rest().size() >= kHeaderSize) {
      const uint64_t number = objects.number(2), size = objects.skip(6).number(8);
      if (number == 0) break;  // The free space.
      heap->second[number] = objects.take(size);
      objects.skip(std::min(-size % 8, uint64_t{objects.rest().size()}));
    }
  }
  const auto found = heap->second.find(index);
  if (found == heap->second.end()) fail("a text is missing from its HDF5 heap");
  return found->second;
}

}  // namespace thaw::keras
