// Every case of the corpus in ../shared, against the outputs that TensorFlow gave for it.

#include <gtest/gtest.h>

#include <filesystem>
#include <map>

#include "base/text.h"
#include "io/atomic_folder.h"
#include "io/file.h"
#include "tools/check/case_folder.h"
#include "tools/check/check.h"
#include "tools/check/manifest.h"

namespace thaw::tools {
namespace {

namespace fs = std::filesystem;

const fs::path kCorpus = "../shared/corpus";

// What each listed case of the suite must say when it fails.
std::map<std::string, std::string> known_failures(const std::string& suite) {
  std::map<std::string, std::string> known;
  for (const std::string& line : split(io::read_file("tests/corpus/known_failures.txt"), '\n')) {
    if (!line.starts_with(suite + "/")) continue;
    const std::vector<std::string> cells = split(line, '|');
    EXPECT_EQ(cells.size(), 3) << line;
    known[cells.at(0).substr(suite.size() + 1)] = cells.at(1);
  }
  return known;
}

void check_all(const std::string& suite, std::vector<Case> cases, bool fold_constants) {
  ASSERT_FALSE(cases.empty());
  std::map<std::string, std::string> known = known_failures(suite);
  Checker checker({.engines = {.thaw = THAW_PROGRAM}, .offline = true});
  for (Case& one : cases) {
    one.model.options.fold_constants = fold_constants;
    const CheckResult result = checker.check(one);
    const auto listed = known.extract(one.name);
    if (!listed) {
      EXPECT_TRUE(result.status == Status::Passed) << one.name << ": " << result.reason;
    } else if (result.status == Status::Passed) {
      ADD_FAILURE() << one.name << " passes: take it out of known_failures.txt";
    } else {
      EXPECT_NE(result.reason.find(listed.mapped()), std::string::npos) << one.name << ": " << result.reason;
    }
  }
  for (const auto& entry : known)
    ADD_FAILURE() << "known_failures.txt lists " << entry.first << ", which is no case";
}

std::vector<Case> op_cases() {
  const fs::path archive = kCorpus / "op-cases.tar.xz", folder = fs::path(THAW_BUILD_FOLDER) / "op-cases";
  if (!fs::exists(folder) || fs::last_write_time(folder) < fs::last_write_time(archive)) {
    fs::remove_all(folder);
    io::AtomicFolder target(folder);
    run_command({"tar", "-xf", archive, "--touch", "--no-same-owner", "--strip-components=1", "-C",
                 target.temporary_path()});
    target.commit();
  }
  return find_case_folders(folder);
}

std::vector<Case> suite(const std::string& name) {
  std::vector<std::string> notes;
  std::vector<Case> cases = read_manifest(kCorpus / name / "suite.yaml", notes);
  EXPECT_EQ(notes, std::vector<std::string>());
  return cases;
}

class Corpus : public testing::Test {
  void SetUp() override {
    if (!fs::exists(kCorpus)) GTEST_SKIP() << "there is no corpus in " << kCorpus;
  }
};

TEST_F(Corpus, Models) { check_all("models", suite("models"), true); }

TEST_F(Corpus, HardCases) { check_all("hard", suite("hard"), true); }

TEST_F(Corpus, WildCases) { check_all("wild", suite("wild"), true); }

TEST_F(Corpus, OtherFormats) { check_all("formats", suite("formats"), true); }

TEST_F(Corpus, OpCases) { check_all("op-cases", op_cases(), true); }

// Most op cases have no inputs, so with folding no fast kernel would run.
TEST_F(Corpus, OpCasesWithoutFolding) { check_all("op-cases", op_cases(), false); }

}  // namespace
}  // namespace thaw::tools
