#include <gtest/gtest.h>

#include <random>

#include "board/jobs.h"
#include "hardware/flushed.h"

namespace thaw::board {
namespace {

constexpr int kSide = 228;
constexpr int kTaps = 25;
constexpr uint32_t kPreamble = 0xE1E4C312;
constexpr uint32_t kBadPreamble = 0xE3303001;
constexpr uint32_t kUnknownModule = 0xE3303002;
constexpr uint32_t kBadChecksum = 0xE3303003;

Words join(std::initializer_list<Words> parts) {
  Words all;
  for (const Words& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

// Each side of the link misses that share of the cycles.
struct Stalls {
  double input = 0, output = 0;
};

Words answer(Core& core, std::span<const uint32_t> input, Stalls stalls = {}) {
  std::minstd_rand random(1);
  const auto stalled = [&](double share) { return random() < share * random.max(); };
  std::span<const uint32_t> nothing;
  Words reply;
  for (int cycle = 0; !input.empty() || core.busy(); ++cycle) {
    if (cycle == 2'000'000) throw std::runtime_error("the core hangs");
    core.step(stalled(stalls.input) ? nothing : input, stalled(stalls.output) ? nullptr : &reply);
  }
  return reply;
}

Words answer(const Words& input, Stalls stalls = {}) {
  Core core;
  return answer(core, input, stalls);
}

Words random_floats(int count, unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  Words words(count);
  for (uint32_t& word : words) word = flushed::bits(uniform(random));
  return words;
}

// The sum in the order of the adder tree, which starts from the bottom right tap.
uint32_t patch_sum(const Words& payload, int top, int left) {
  uint32_t terms[kTaps];
  for (int tap = 0; tap < kTaps; ++tap) {
    const uint32_t pixel = payload[kTaps + (top + tap / 5) * kSide + left + tap % 5];
    terms[kTaps - 1 - tap] = flushed::multiply(payload[tap], pixel);
  }
  for (int count = kTaps; count > 1; count = (count + 1) / 2) {
    for (int i = 0; i < count; i += 2)
      terms[i / 2] = i + 1 < count ? flushed::add(terms[i], terms[i + 1]) : terms[i];
  }
  return terms[0];
}

Words convolve(const Words& payload) {
  Words result(kSide * kSide);
  for (int y = 4; y < kSide; ++y) {
    for (int x = 4; x < kSide; ++x) result[y * kSide + x] = patch_sum(payload, y - 4, x - 4);
  }
  return result;
}

Words echo_job(uint32_t id) { return frame(id, kEcho.id, {1, 2, 3, 4}); }

TEST(Core, EchoesThePublishedExample) {
  const Words job = {kPreamble, 0x12345678, 0xF218E0A2, 1, 2, 3, 4, 0xFBB2C8DC};
  EXPECT_EQ(answer(job), job);
  EXPECT_EQ(echo_job(0x12345678), job);
}

TEST(Core, ConvolvesJobsBackToBackWhateverStalls) {
  const Words first = random_floats(kConvolution.payload_words, 1);
  Words second = random_floats(kConvolution.payload_words, 2);
  // NaN, both infinities, the largest float, a subnormal and the preamble, some of them in one patch.
  const Words odd_pixels = {0x7FC00001, 0x7F800000, 0xFF800000, 0x7F7FFFFF, 1, kPreamble};
  for (size_t i = 0; i < 600; ++i) second[second.size() - 1 - i * 83] = odd_pixels[i % odd_pixels.size()];
  const Words large_echo = frame(3, kLargeEcho.id, Words(first.begin(), first.begin() + 1024));

  const Words requests =
      join({frame(1, kConvolution.id, first), frame(2, kConvolution.id, second), large_echo});
  const Words replies = join(
      {frame(1, kConvolution.id, convolve(first)), frame(2, kConvolution.id, convolve(second)), large_echo});
  Core core;
  for (const Stalls stalls : {Stalls{0, 0}, {0.7, 0}, {0, 0.7}, {0.5, 0.5}}) {
    EXPECT_TRUE(answer(core, requests, stalls) == replies) << stalls.input << " and " << stalls.output;
  }
}

TEST(Core, ConvolvesAJobThatArrivesInPieces) {
  const Words payload = random_floats(kConvolution.payload_words, 3);
  const Words request = frame(7, kConvolution.id, payload);
  Core core;
  Words reply;
  // Single words through the header, the weights and the end; between them, cuts that wander along the rows.
  for (size_t at = 0, size; at < request.size(); at += size) {
    size = at < 40 || at + 200 > request.size() ? 1 : 97;
    for (const uint32_t word : answer(core, std::span(request).subspan(at, size))) reply.push_back(word);
  }
  EXPECT_TRUE(reply == frame(7, kConvolution.id, convolve(payload)));
}

TEST(Core, ReportsErrorsAndServesTheNextJobWhereverTheStreamIsCut) {
  Words corrupt = echo_job(5);
  corrupt[4] += 10;
  Words spoiled = frame(5, kEcho.id, {1, 12, 3, 4});
  spoiled.back() += 1;
  const struct {
    const char* name;
    Words request, reply;
  } cases[] = {
      {"greeting", {0x30303030}, {kBadPreamble}},
      {"noise", {0, kPreamble + 1, 0xFFFFFFFF}, {kBadPreamble, kBadPreamble, kBadPreamble}},
      {"unknown module", frame(5, 0x9323EB24, {1}), {kUnknownModule, kBadPreamble, kBadPreamble}},
      {"bad checksum", corrupt, join({spoiled, {kBadChecksum}})},
      {"preamble as data", frame(kPreamble, kEcho.id, Words(4, kPreamble)),
       frame(kPreamble, kEcho.id, Words(4, kPreamble))},
  };
  Core core;
  for (const auto& [name, request, reply] : cases) {
    const Words stream = join({request, echo_job(6)});
    for (size_t cut = 0; cut < stream.size(); ++cut) {
      const Stalls stalls = {0, cut % 2 * 0.9};
      const Words head = answer(core, std::span(stream).first(cut), stalls);
      const Words tail = answer(core, std::span(stream).subspan(cut), stalls);
      EXPECT_EQ(join({head, tail}), join({reply, echo_job(6)})) << name << ", cut at " << cut;
    }
  }
}

TEST(Core, AJobThatLostAWordEatsTheStartOfTheNext) {
  Words shortened = echo_job(1);
  shortened.erase(shortened.begin() + 4);
  Words spoiled = frame(1, kEcho.id, {1, 3, 4, shortened.back()});
  spoiled.back() += 1;
  EXPECT_EQ(answer(join({shortened, echo_job(2), echo_job(3)})),
            join({spoiled, {kBadChecksum}, Words(7, kBadPreamble), echo_job(3)}));
}

TEST(Core, QueuesAsMuchAsHostsExpectAndThenPushesBack) {
  Words stream;
  for (uint32_t id = 0; id < 130; ++id) {
    for (const uint32_t word : frame(id, kLargeEcho.id, random_floats(1024, id))) stream.push_back(word);
  }
  Core core;
  std::span<const uint32_t> input = stream;
  for (size_t cycle = 0; cycle < stream.size(); ++cycle) core.step(input, nullptr);
  EXPECT_GE(stream.size() - input.size(), 131'072);
  EXPECT_FALSE(input.empty());
  EXPECT_TRUE(answer(core, input) == stream);
}

TEST(Core, TakesAWordInEveryCycle) {
  for (const Module& module : {kConvolution, kEcho, kLargeEcho}) {
    EXPECT_LT(cycles_per_job(module, 1), module.payload_words + 50) << module.name;
  }
}

}  // namespace
}  // namespace thaw::board
