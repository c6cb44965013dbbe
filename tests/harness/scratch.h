#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "formats/file.h"

namespace thaw::harness {

// A test with a folder of its own.
class Scratch : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  std::string read(const std::string& name) const { return formats::read_file(path(name)); }

  std::string write(const std::string& name, const std::string& contents) const {
    std::filesystem::create_directories(std::filesystem::path(path(name)).parent_path());
    formats::write_file(path(name), contents);
    return path(name);
  }

 private:
  std::string folder_ = testing::TempDir() + "thaw-harness-XXXXXX";
};

inline testing::AssertionResult holds(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess() << text;
  return testing::AssertionFailure() << "\"" << part << "\" is not in:\n" << text;
}

}  // namespace thaw::harness
