#include "io/output_stream.h"

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace thaw::io {

OutputStream::OutputStream(const std::string& path)
    : path_(path), file_(path), stream_(std::fopen(file_.temporary_path().c_str(), "wbe"), std::fclose) {
  if (!stream_) fail_to_write();
}

void OutputStream::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, stream_.get()) != 1) fail_to_write();
}

const std::string& OutputStream::close() {
  if (std::fclose(stream_.release()) != 0) fail_to_write();
  return file_.temporary_path();
}

void OutputStream::commit() {
  close();
  file_.commit();
}

void OutputStream::fail_to_write() const { fail("cannot write {}: {}", quote(path_), std::strerror(errno)); }

}  // namespace thaw::io
