// docs/ops.md is generated from the registry.

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "frontends/tensorflow/import/registry.h"

namespace thaw::tf {
namespace {

constexpr const char* kPath = "docs/ops.md";
constexpr std::string_view kMarker = "<!-- The rest is generated: THAW_UPDATE_DOCS=1 build/import_test -->\n";
constexpr size_t kWidth = 110;

std::string op_list() {
  std::string sections;
  size_t total = 0;
  for (const OpFamily& family : op_families()) {
    sections += fmt::format("\n### {}\n\n", family.name);
    size_t column = 0;
    for (const std::string_view op : family.ops) {
      if (column > 0) {
        const bool fits = column + op.size() + 3 <= kWidth;
        sections += fits ? ", " : ",\n";
        column = fits ? column + 2 : 0;
      }
      sections += op;
      column += op.size();
    }
    sections += "\n";
    total += family.ops.size();
  }
  return fmt::format("\n## All {} ops\n{}", total, sections);
}

TEST(OpList, IsCurrent) {
  std::stringstream file;
  file << std::ifstream(kPath).rdbuf();
  const std::string text = file.str();
  const size_t marker = text.find(kMarker);
  ASSERT_NE(marker, std::string::npos) << kPath << " has lost the line " << kMarker;
  const std::string wanted = text.substr(0, marker + kMarker.size()) + op_list();
  if (std::getenv("THAW_UPDATE_DOCS")) {
    std::ofstream(kPath) << wanted;
    GTEST_SKIP() << "wrote " << kPath;
  }
  EXPECT_EQ(text, wanted) << "run THAW_UPDATE_DOCS=1 build/import_test from the repository's root";
}

}  // namespace
}  // namespace thaw::tf
