#include "board/jobs.h"

#include <numeric>

namespace thaw::board {

Words frame(uint32_t job_id, uint32_t module_id, const Words& payload) {
  constexpr uint32_t kPreamble = 0xE1E4C312;
  Words words = {kPreamble, job_id, module_id};
  for (const uint32_t word : payload) words.push_back(word);
  words.push_back(-std::accumulate(words.begin() + 1, words.end(), uint32_t{0}));
  return words;
}

int64_t cycles_per_job(const Module& module, int cycles_per_word) {
  const Words request = frame(0, module.id, Words(module.payload_words));
  std::span<const uint32_t> input = request, nothing;
  Words reply;
  Core core;
  int64_t cycles = 0;
  while (!input.empty() || core.busy()) {
    const bool link_is_free = ++cycles % cycles_per_word == 0;
    core.step(link_is_free ? input : nothing, link_is_free ? &reply : nullptr);
  }
  return cycles;
}

}  // namespace thaw::board
