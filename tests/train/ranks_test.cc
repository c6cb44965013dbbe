// How ranks on one machine share its processors.

#include "train/ranks.h"

#include <gtest/gtest.h>

namespace thaw::train {
namespace {

TEST(Ranks, ShareTheProcessorsThatTheyMayUse) {
  const auto share = [](int processors, int ranks, std::optional<double> quota = {}) {
    return fair_share(std::vector(processors, ranks), quota);
  };
  EXPECT_EQ(share(8, 4), 2);  // However many the host has.
  EXPECT_EQ(share(6, 1), 6);  // The launcher bound each to its own.
  EXPECT_EQ(share(18, 3), 6);
  EXPECT_EQ(share(2, 3), 1);
  EXPECT_EQ(share(64, 4, 2.5), 2);
  EXPECT_EQ(share(64, 4, 0.25), 1);
  EXPECT_EQ(fair_share(std::vector{1, 1, 2, 2}, {}), 3);
}

}  // namespace
}  // namespace thaw::train
