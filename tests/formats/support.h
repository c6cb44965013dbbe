#pragma once

#include <gtest/gtest.h>

#include <filesystem>

#include "base/convert.h"
#include "base/error.h"
#include "formats/file.h"

namespace thaw::test {

namespace fs = std::filesystem;

using Numbers = std::vector<double>;
using Strings = std::vector<std::string>;

// make_fixtures.py writes these.
inline std::string fixture(const std::string& name) { return "tests/formats/fixtures/" + name; }

inline Strings strings_of(const Tensor& tensor) {
  return {tensor.data<std::string>(), tensor.data<std::string>() + tensor.size()};
}

template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

#define EXPECT_HOLDS(text, part) EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, text)
#define EXPECT_ERROR(statement, part) EXPECT_HOLDS(::thaw::test::error_of([&] { statement; }), part)

// A test with a folder of its own.
class Scratch : public ::testing::Test {
 protected:
  Scratch() : folder_(fs::temp_directory_path() / "thaw-test-XXXXXX") {
    if (!mkdtemp(folder_.data())) fail("cannot make {}", folder_);
    folder_ = fs::canonical(folder_);
  }
  ~Scratch() override { fs::remove_all(folder_); }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }

  std::string write(const std::string& name, std::string_view contents) const {
    fs::create_directories(fs::path(path(name)).parent_path());
    fs::remove(path(name));  // Some file systems wait for the disk when a file is truncated.
    FILE* file = std::fopen(path(name).c_str(), "wb");
    std::fwrite(contents.data(), 1, contents.size(), file);
    std::fclose(file);
    return path(name);
  }

  std::string copy_fixture(const std::string& name) const {
    fs::copy(fixture(name), path(name), fs::copy_options::recursive);
    return path(name);
  }

  void flip_byte(const std::string& name, size_t offset) const {
    std::string contents = formats::read_file(path(name));
    contents.at(offset) ^= 1;
    write(name, contents);
  }

 private:
  std::string folder_;
};

}  // namespace thaw::test
