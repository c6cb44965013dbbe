#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

class VerilatedContext;
class Vthaw_core;

namespace thaw::board {

using Words = std::vector<uint32_t>;

// hardware/rtl/thaw_core.v in simulation, just out of reset.
class Core {
 public:
  Core();
  ~Core();

  // One clock cycle. Offers the first word of `input`, if there is one, and removes it if the core takes it.
  // With no `output` to append to, the core must hold its next word.
  void step(std::span<const uint32_t>& input, Words* output);

  // Whether more will come out with no more input.
  bool busy() const;

 private:
  std::unique_ptr<VerilatedContext> context_;
  std::unique_ptr<Vthaw_core> rtl_;
};

}  // namespace thaw::board
