#pragma once

// The part of HDF5 that Keras writes: groups, attributes and plain arrays. It never opens another file, and
// its work is bounded by the file's size. The HDF5 library promises neither.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/file.h"

namespace thaw::keras {

inline constexpr std::string_view kHdf5Signature = "\x89HDF\r\n\x1A\n";

class Hdf5File {
 public:
  // Parts of the file, decoded only on demand.
  struct Array {
    std::string_view type;
    std::string_view space;
    std::string_view data;  // For a dataset, the message that says where that is.
  };

  // A group or a dataset.
  struct Entry {
    std::map<std::string, Entry, std::less<>> members;
    std::map<std::string, Array, std::less<>> attributes;
    std::optional<Array> dataset;

    // Names are joined by slashes. Null if there is none.
    const Entry* find(std::string_view path) const;
  };

  // `contents` is a part of `file`. Throws BadInput for damage and Unsupported for the rest of the format,
  // with the rest of a sentence about the file.
  Hdf5File(io::Bytes file, std::string_view contents);

  const Entry& root() const { return root_; }

  Tensor read(const Entry& dataset);
  size_t place_of(const Entry& dataset) const { return data_of(dataset).data() - contents_.data(); }

  // The elements of an attribute that holds text. None if there is no such attribute.
  std::vector<std::string> texts(const Entry& entry, std::string_view attribute);

 private:
  class Cursor;

  Cursor at(uint64_t address) const;
  void spend(uint64_t bytes);
  Entry read_entry(uint64_t address, int depth);
  std::vector<std::pair<int, std::string_view>> read_messages(uint64_t address);
  void read_symbols(uint64_t address, std::string_view names, Entry& group, int depth);
  void read_link(Cursor message, Entry& group, int depth);
  std::string_view data_of(const Entry& dataset) const;
  Tensor decode(const Array& array, std::string_view data);
  std::string_view heap_object(uint64_t collection, uint64_t index);

  io::Bytes file_;
  std::string_view contents_;
  uint64_t budget_;
  std::map<uint64_t, std::map<uint64_t, std::string_view>> heaps_;
  Entry root_;
};

}  // namespace thaw::keras
