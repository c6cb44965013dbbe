// A checkpoint's table, as version 1 and as version 2. This build accepts any checksum.

#include "frontends/tensorflow/files/checkpoint.h"

#include "support.h"

namespace thaw::fuzz {
namespace {

void read_all(const std::string& prefix) {
  const auto checkpoint = tf::Checkpoint::open(prefix);
  for (const tf::Checkpoint::Entry& entry : checkpoint->entries()) {
    succeeds([&] { checkpoint->read(entry.key); });
    if (entry.shape.empty()) continue;
    std::string sizes, slice = "1,1";
    for (const int64_t size : entry.shape) sizes += std::to_string(size) + ' ';
    for (size_t axis = 1; axis < entry.shape.size(); ++axis) slice += ":-";
    succeeds([&] { checkpoint->read(entry.key, sizes + slice); });
  }
}

}  // namespace

void try_input(std::string_view input) {
  succeeds([&] { read_all(write_scratch("v1", input)); });
  for (const std::string shard : {"00000-of-00001", "00001-of-00002"})
    write_scratch("v2.data-" + shard, std::string(input) + std::string(4096, '\1'));
  const std::string index = write_scratch("v2.index", input);
  read_all(index.substr(0, index.rfind('.')));
}

}  // namespace thaw::fuzz
