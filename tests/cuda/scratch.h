#pragma once

#include "support/scratch.h"

namespace thaw::test {

// A ScratchFolder for use anywhere.
class Scratch : public ScratchFolder {
 public:
  using ScratchFolder::path;
  using ScratchFolder::read;
  using ScratchFolder::write;

 private:
  void TestBody() override {}
};

}  // namespace thaw::test
