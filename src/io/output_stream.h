#pragma once

// Writing a file a piece at a time.

#include <cstdio>

#include "io/file.h"

namespace thaw::io {

// It appears under its name at commit(). Without one it is a scratch file, which leaves nothing behind.
class OutputStream {
 public:
  explicit OutputStream(const std::string& path);

  void write(std::string_view bytes);

  // Ends the writing, and gives a path at which to read it all back.
  const std::string& close();

  void commit();

 private:
  [[noreturn]] void fail_to_write() const;

  std::string path_;
  AtomicFile file_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_;
};

}  // namespace thaw::io
