// What needs no TensorFlow: published values, inverses, and refusals. tests/tensorflow has the rest.

#include <gtest/gtest.h>

#include <functional>
#include <random>
#include <thread>

#include "base/complex.h"
#include "host_ops/encodings.h"
#include "host_ops/images.h"
#include "host_ops/linear_algebra.h"
#include "host_ops/selection.h"
#include "host_ops/signal.h"
#include "host_ops/sparse.h"
#include "host_ops/strings.h"
#include "host_ops/table.h"
#include "host_ops/text_values.h"
#include "host_ops/vocabulary.h"
#include "io/image.h"

namespace thaw::host_ops {
namespace {

Tensor random_doubles(const Shape& shape) {
  static std::mt19937 generator(7);
  Tensor values(DType::F64, shape);
  for (double& value : values.values<double>()) value = std::uniform_real_distribution(-1.0, 1.0)(generator);
  return values;
}

Strings strings_of(const Tensor& text) {
  return {text.data<std::string>(), text.data<std::string>() + text.size()};
}

TEST(Hashing, GivesThePublishedValues) {
  // From the SipHash paper's appendix, and from the documentation of tf.strings.to_hash_bucket*.
  const std::string message("\0\1\2\3\4\5\6\7\10\11\12\13\14\15\16", 15);
  EXPECT_EQ(sip_hash({0x0706050403020100, 0x0F0E0D0C0B0A0908}, message), 0xA129CA6149BE45E5);
  const Tensor words = string_vector({"Hello", "TensorFlow", "2.x"});
  EXPECT_EQ(to_integers(hash_buckets(words, {StringHash::Function::Fingerprint}, 3)), (Integers{0, 2, 2}));
  EXPECT_EQ(to_integers(hash_buckets(words, {StringHash::Function::Murmur}, 3)), (Integers{2, 0, 1}));
}

TEST(Encodings, Base64RoundTripsEveryLength) {
  Strings items = {""};
  while (items.size() < 20) items.push_back(items.back() + static_cast<char>(37 * items.size()));
  for (const bool pad : {false, true}) {
    EXPECT_EQ(strings_of(decode_base64(encode_base64(string_vector(items), pad))), items);
  }
}

TEST(Fourier, MatchesTheDefinitionAtAnyLength) {
  for (const int64_t length : {1, 2, 3, 12, 31, 37, 74, 128, 211}) {
    const Tensor signal = random_doubles({length});
    const Tensor terms = real_fourier(signal);
    for (int64_t k = 0; k < terms.size(); ++k) {
      std::complex<double> sum;
      for (int64_t i = 0; i < length; ++i)
        sum += signal.data<double>()[i] * std::polar(1.0, -2 * M_PI * k * i / length);
      EXPECT_LT(std::abs(terms.data<std::complex<double>>()[k] - sum), 1e-10) << length;
    }
    const Tensor restored = inverse_real_fourier(terms, length);
    for (int64_t i = 0; i < length; ++i)
      EXPECT_NEAR(restored.data<double>()[i], signal.data<double>()[i], 1e-12);
  }
}

TEST(LinearAlgebra, SolutionsSatisfyTheirEquations) {
  const int64_t n = 6;
  const Tensor a = random_doubles({n, n});
  const Tensor b = random_doubles({n, 1});
  for (const Tensor& x : {solve(a, b, false), solve_ridge(a, b, 0), solve_least_squares(a, b)}) {
    for (int64_t row = 0; row < n; ++row) {
      double sum = 0;
      for (int64_t k = 0; k < n; ++k) sum += a.data<double>()[row * n + k] * x.data<double>()[k];
      EXPECT_NEAR(sum, b.data<double>()[row], 1e-9);
    }
  }
}

TEST(Suppression, PrefersTheEarlierOfEqualScores) {
  const Tensor boxes = Tensor::of<float>({3, 4}, {5, 5, 6, 6, 0, 0, 1, 1, 1, 1, 0, 0});
  const Tensors kept = suppress_boxes(boxes, Tensor::vector<float>({1, 2, 2}), {.limit = 3});
  EXPECT_EQ(to_integers(kept[0]), (Integers{1, 0}));
}

TEST(Table, IsConsistentWhileItChanges) {
  Table table({.key_dtype = DType::I64, .value_dtype = DType::String, .is_mutable = true});
  std::jthread writer([&] {
    for (int64_t key = 0; key < 500; ++key) {
      table.insert(Tensor::scalar(key), Tensor::scalar(std::to_string(key)));
      if (key % 2 == 1) table.erase(Tensor::scalar(key / 2));
    }
  });
  const auto find = [&](int64_t key) {
    return table.find(Tensor::scalar(key), Tensor(DType::String, {})).item<std::string>();
  };
  for (int64_t key = 0; key < 500; ++key) {
    const std::string found = find(key);
    EXPECT_TRUE(found.empty() || found == std::to_string(key));
  }
  writer.join();
  EXPECT_EQ(table.size(), 250);
  for (int64_t key = 0; key < 500; ++key) EXPECT_EQ(find(key), key < 250 ? "" : std::to_string(key));
}

TEST(Wav, EveryTruncationIsRefused) {
  const std::string whole = encode_wav(Tensor::of<float>({2, 1}, {0.5f, -1}), 8000);
  EXPECT_EQ(to_doubles(decode_wav(whole, -1, -1)[0]), (std::vector<double>{0.5, -1}));
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_THROW(decode_wav(whole.substr(0, size), -1, -1), Error);
}

TEST(BadOperands, AreRefusedWithTheirCause) {
  const Tensor image = Tensor::zeros(DType::F32, {1, 2, 2, 1});
  const Tensor entry = integer_tensor({0, 9}, {1, 2});
  const auto number = [](int64_t value) { return Tensor::scalar(value); };
  const std::pair<std::string, std::function<void()>> cases[] = {
      {"outside the shape", [&] { reshape_sparse(entry, integer_vector({2, 2}), integer_vector({4})); }},
      {"outside the shape", [&] { fill_empty_rows(entry, 0); }},
      {"row splits must rise", [&] { row_ids(integer_vector({0, 3, 2}), 2); }},
      {"row ids must ascend", [&] { row_splits_from_ids(integer_vector({1, 0}), 2); }},
      {"memory", [&] { ragged_range(number(INT64_MIN), number(INT64_MAX), number(1)); }},
      {"memory", [&] { resize_area(image, integer_vector({INT32_MAX, INT32_MAX}), PixelGrid::Legacy); }},
      {"memory", [&] { to_text(number(1), {.width = INT64_MAX}); }},
      {"memory",
       [&] {
         ngrams(string_vector({"a"}), integer_vector({0, 1}), {.widths = {INT32_MAX}, .pad_width = -1});
       }},
      {"not finite",
       [&] {
         crop_and_resize(image, Tensor::of<float>({1, 4}, {0, 0, NAN, 1}), integer_vector({0}),
                         integer_vector({2, 2}), Interpolation::Bilinear, 0);
       }},
      {"line 2 of the vocabulary is empty",
       [&] { parse_vocabulary("a\n\nb\n", {}, DType::String, DType::I64); }},
      {"has no column 1", [&] { parse_vocabulary("a\n", {.key_column = 1}, DType::String, DType::I64); }},
      {"has not been filled", [&] { Table({}).find(string_vector({"a"}), number(0)); }},
      {"not an encoding", [&] { decode_characters(string_vector({"a"}), "Klingon", {}); }},
      {"cut short", [&] { io::decode_bmp("BM"); }},
  };
  for (const auto& [cause, action] : cases) {
    try {
      action();
      ADD_FAILURE() << "accepted: " << cause;
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find(cause), std::string::npos) << error.what();
    }
  }
}

}  // namespace
}  // namespace thaw::host_ops
