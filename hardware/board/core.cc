#include "board/core.h"

#include "Vthaw_core.h"

namespace thaw::board {

Core::Core() : context_(std::make_unique<VerilatedContext>()) {
  context_->threads(1);
  // Registers start with arbitrary values, so that one which needs a reset and lacks it is noticed.
  context_->randReset(2);
  context_->randSeed(1);
  rtl_ = std::make_unique<Vthaw_core>(context_.get());

  std::span<const uint32_t> nothing;
  rtl_->reset = 1;
  step(nothing, nullptr);
  rtl_->reset = 0;
}

Core::~Core() = default;

void Core::step(std::span<const uint32_t>& input, Words* output) {
  rtl_->in_valid = !input.empty();
  if (!input.empty()) rtl_->in_data = input.front();
  rtl_->out_ready = output != nullptr;
  rtl_->clock = 0;
  rtl_->eval();

  if (rtl_->in_valid && rtl_->in_ready) input = input.subspan(1);
  if (output && rtl_->out_valid) output->push_back(rtl_->out_data);
  rtl_->clock = 1;
  rtl_->eval();
}

bool Core::busy() const { return rtl_->busy; }

}  // namespace thaw::board
