#pragma once

#include <gtest/gtest.h>

#include <filesystem>

#include "base/error.h"
#include "io/file.h"

namespace thaw::test {

namespace fs = std::filesystem;

// A test with a folder of its own.
class ScratchFolder : public ::testing::Test {
 protected:
  ScratchFolder() : folder_(fs::temp_directory_path() / "thaw-test-XXXXXX") {
    if (!mkdtemp(folder_.data())) fail("cannot make {}", folder_);
    folder_ = fs::canonical(folder_);
  }
  ~ScratchFolder() override { fs::remove_all(folder_); }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  std::string read(const std::string& name) const { return io::read_file(path(name)); }

  std::string write(const std::string& name, std::string_view contents) const {
    fs::create_directories(fs::path(path(name)).parent_path());
    fs::remove(path(name));  // Some file systems wait for the disk when a file is truncated.
    FILE* file = std::fopen(path(name).c_str(), "wb");
    std::fwrite(contents.data(), 1, contents.size(), file);
    std::fclose(file);
    return path(name);
  }

 private:
  std::string folder_;
};

}  // namespace thaw::test
