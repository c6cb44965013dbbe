// How the driver reads and judges a board's answers. No board is needed.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "backends/fpga/audit.h"
#include "devices/cases.h"

namespace thaw::fpga {
namespace {

using Result = ReplyParser::Result;

TEST(Protocol, EncodesThePublishedExample) {
  EXPECT_EQ(
      encode(0x12345678, kEcho, Words{1, 2, 3, 4}),
      std::string(
          "\xE1\xE4\xC3\x12\x12\x34\x56\x78\xF2\x18\xE0\xA2\0\0\0\1\0\0\0\2\0\0\0\3\0\0\0\4\xFB\xB2\xC8\xDC",
          32));
}

TEST(Protocol, FindsAReplyAmongNoiseHoweverItIsCut) {
  const Words payload = {kPreamble, 7, kEcho.id, 9};
  const std::string reply = encode(7, kEcho, payload);
  const std::string stream = "\xE3\x30\x30\x01odd" + encode(6, kEcho, Words(4)) + reply.substr(0, 8) + reply;
  for (size_t size = 1; size <= stream.size(); ++size) {
    ReplyParser parser(7, kEcho);
    for (size_t at = 0; at < stream.size(); at += size)
      ASSERT_EQ(parser.feed(stream.substr(at, size)),
                at + size < stream.size() ? Result::Incomplete : Result::Complete);
    EXPECT_EQ(parser.take_payload(), payload);
  }
}

TEST(Protocol, TakesNoReplyWithAFlippedBit) {
  const std::string reply = encode(7, kEcho, Words{1, 2, 3, 4});
  for (size_t bit = 0; bit < 8 * reply.size(); ++bit) {
    std::string harmed = reply;
    harmed[bit / 8] = static_cast<char>(harmed[bit / 8] ^ (1 << bit % 8));
    EXPECT_EQ(ReplyParser(7, kEcho).feed(harmed), bit < 96 ? Result::Incomplete : Result::BadChecksum);
  }
}

float tree_sum(float* terms) {
  for (int count = kTaps; count > 1; count = (count + 1) / 2) {
    for (int i = 0; i < count; i += 2) terms[i / 2] = i + 1 < count ? terms[i] + terms[i + 1] : terms[i];
  }
  return terms[0];
}

// Rounds the way that does most harm: every term down, and the total towards zero.
float fixed_point_sum(float* terms) {
  long double total = 0;
  for (int i = 0; i < kTaps; ++i) total += __builtin_floor(terms[i] * 0x1p31) * 0x1p-31;
  const auto nearest = static_cast<float>(total);
  return std::abs(nearest) > std::abs(total) ? std::nextafter(nearest, 0.0F) : nearest;
}

// Answers the pixels from `first` to `last`. The margins are junk, as they are from the older boards.
void answer(const Words& request, Words& reply, float (*sum)(float*), int64_t first = 0,
            int64_t last = kPixels) {
  const auto* numbers = reinterpret_cast<const float*>(request.data());
  for (int64_t at = first; at < last; ++at) {
    const int64_t y = at / kImageSide - 4, x = at % kImageSide - 4;
    reply[at] = 0xFFFFFFFF;
    if (y < 0 || x < 0) continue;
    float terms[kTaps];
    const float* corner = numbers + request_position(y, x);
    for (int t = 0; t < kTaps; ++t) terms[t] = numbers[t] * corner[t / 5 * kImageSide + t % 5];
    reply[at] = std::bit_cast<uint32_t>(sum(terms));
  }
}

struct Picture {
  const char* name;
  float (*pixel)(int y, int x, float noise);
  bool suits_fixed_point = true;
};

// Each has something in row 100 or 101, which is where datagrams are swapped.
constexpr Picture kPictures[] = {
    {"noise", [](int, int, float noise) { return noise; }},
    {"ramp", [](int y, int x, float) { return static_cast<float>(y * 228 + x); }},
    {"one dot", [](int y, int x, float) { return y == 100 && x == 60 ? 1.0F : 0; }},
    {"flat but for a dot", [](int y, int x, float) { return y == 100 && x == 60 ? 1.0005F : 1; }},
    {"nearly flat", [](int, int, float noise) { return 1000 + noise / 50; }},
    {"dark beside bright", [](int y, int, float noise) { return y < 50 ? noise * 1e7F : noise * 1e-3F; }},
    {"glaring rows", [](int y, int, float noise) { return y % 28 == 3 ? 1e30F : noise; }, false},
    {"overflowing", [](int y, int, float noise) { return y < 9 ? 3e38F : noise; }, false},
};

TEST(Audit, AcceptsRightAnswersAndNoticesSwappedDatagrams) {
  constexpr int64_t kWords = kDatagramBytes / 4, kSwapped = 100 * kImageSide;
  const Tensor noise = test::numbers({kPixels}), random_filter = test::numbers({kTaps});
  // This one is blind to planes, so weights that rise evenly would not notice its answers being moved.
  const float laplacian[kTaps] = {0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1, -4, 1, 0, 0, 0, 1};
  const auto swap_datagrams = [](Words words, int64_t first) {
    std::swap_ranges(&words[first], &words[first + kWords], &words[first + kWords]);
    return words;
  };
  for (const Picture& picture : kPictures) {
    for (const float* filter : {random_filter.data<float>(), laplacian}) {
      SCOPED_TRACE(picture.name + std::string(filter == laplacian ? ", Laplacian" : ""));
      Words request, reply(kPixels);
      for (int t = 0; t < kTaps; ++t) request.push_back(std::bit_cast<uint32_t>(filter[t]));
      for (int at = 0; const float random : noise.values<float>()) {
        request.push_back(std::bit_cast<uint32_t>(picture.pixel(at / kImageSide, at % kImageSide, random)));
        ++at;
      }
      if (picture.suits_fixed_point) {
        answer(request, reply, fixed_point_sum);
        EXPECT_TRUE(is_convolution(request, reply));
      }
      answer(request, reply, tree_sum);
      EXPECT_TRUE(is_convolution(request, reply));

      // The Laplacian's answer is two rows below its pixels.
      Words swapped = swap_datagrams(reply, kSwapped + 2 * kImageSide);
      std::ranges::replace(swapped, 0xFFFFFFFF, reply[kSwapped + 200]);  // Junk would give it away.
      const bool is_blank = filter == laplacian && picture.name == std::string("ramp");
      EXPECT_EQ(is_convolution(request, swapped), is_blank);

      answer(swap_datagrams(request, kTaps + kSwapped), reply, tree_sum, kSwapped, kSwapped + 8 * kImageSide);
      EXPECT_FALSE(is_convolution(request, reply));
    }
  }
}

}  // namespace
}  // namespace thaw::fpga
