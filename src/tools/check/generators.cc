#include "tools/check/generators.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <numbers>
#include <random>

#include "base/convert.h"
#include "base/error.h"
#include "base/shape.h"
#include "io/file.h"
#include "io/generators.h"
#include "io/image.h"

namespace thaw::tools {
namespace {

template <DType dtype>
Tensor zeros(const Shape& shape) {
  return Tensor::zeros(dtype, shape);
}

template <class T>
Tensor ones(const Shape& shape) {
  Tensor tensor(dtype_of<T>, shape);
  std::fill_n(tensor.data<T>(), tensor.size(), 1);
  return tensor;
}

Tensor ramp(const Shape& shape) { return io::ramp(DType::F32, shape); }

Tensor random(const Shape& shape) { return convert(io::random_uniform(shape), DType::F32); }

Tensor random256(const Shape& shape) {
  Tensor tensor = io::random_uniform(shape);
  for (double& value : tensor.values<double>()) value = std::nearbyint(value * 256);
  return convert(tensor, DType::F32);
}

Tensor small_integers(const Shape& shape) { return convert(io::random_integers(shape, 1, 100), DType::I32); }

Tensor zeros_then_ones(const Shape& shape) {
  Tensor tensor = ones<int32_t>(shape);
  std::fill_n(tensor.data<int32_t>(), tensor.size() / 2, 0);
  return tensor;
}

Tensor wave(const Shape& shape) {
  if (shape.empty()) fail("get_wav needs a shape with at least one size");
  Tensor tensor(DType::F32, {shape[0]});
  const double step = 2 * std::numbers::pi / static_cast<double>(std::max<int64_t>(shape[0] - 1, 1));
  for (int64_t i = 0; i < shape[0]; ++i) {
    tensor.data<float>()[i] = std::sin(static_cast<float>(static_cast<double>(i) * step - std::numbers::pi));
  }
  return tensor;
}

// Python's random.seed(n): the Mersenne Twister's seeding by an array, for an array of one word.
struct PythonSeed {
  using result_type = uint32_t;
  uint32_t seed;

  template <class Iterator>
  void generate(Iterator state, Iterator end) const {
    const auto size = static_cast<uint32_t>(end - state);
    const auto previous = [&](uint32_t i) -> uint32_t { return state[i - 1] ^ (state[i - 1] >> 30); };
    state[0] = 19650218;
    for (uint32_t i = 1; i < size; ++i) state[i] = 1812433253U * previous(i) + i;
    for (uint32_t step = 0, i = 1; step < 2 * size - 1; ++step) {
      state[i] = step < size ? (state[i] ^ (previous(i) * 1664525U)) + seed
                             : (state[i] ^ (previous(i) * 1566083941U)) - i;
      if (++i == size) {
        state[0] = state[size - 1];
        i = 1;
      }
    }
    state[0] = 0x80000000U;
  }
};

Tensor sentences(const Shape& shape) {
  constexpr const char* kWords[] = {"the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog"};
  PythonSeed seed{io::kDefaultSeed};
  std::mt19937 engine(seed);
  const auto below = [&](uint32_t limit) {
    for (;;) {
      if (const auto draw = engine() >> (32 - std::bit_width(limit)); draw < limit) return draw;
    }
  };
  Tensor tensor(DType::String, shape);
  for (std::string& sentence : tensor.values<std::string>()) {
    for (auto words = 2 + below(6); words > 0; --words) {
      sentence.append(sentence.empty() ? "" : " ").append(kWords[below(std::size(kWords))]);
    }
  }
  return tensor;
}

// Rings over a gradient: smooth areas, edges and fine detail, different in each channel.
Tensor built_in_picture() {
  constexpr int kSize = 512;
  Tensor picture(DType::U8, {kSize, kSize, 3});
  uint8_t* pixel = picture.data<uint8_t>();
  for (int y = 0; y < kSize; ++y) {
    for (int x = 0; x < kSize; ++x) {
      const int ring = ((x - 200) * (x - 200) + (y - 300) * (y - 300)) / 40 % 256;
      *pixel++ = (x / 2 + ring) / 2;
      *pixel++ = (y / 2 + ((x / 48 + y / 64) % 2) * 255) / 2;
      *pixel++ = (x ^ y) / 4 + (255 - ring) / 2;
    }
  }
  return picture;
}

Tensor photograph(const std::string& path, const Shape& shape, std::vector<std::string>& notes) {
  if (shape.size() != 4 || shape[3] != 3) {
    fail("a photograph needs a shape of the form [batch, height, width, 3], not {}", to_string(shape));
  }
  const bool exists = std::filesystem::exists(path);
  if (!exists) notes.push_back(fmt::format("there is no {}, so a built-in picture is fed", quote(path)));
  const Tensor picture = exists ? io::decode_picture(io::read_file(path), 3) : built_in_picture();
  // tf2onnx takes shape[1] for the width. Shapes that are not square come out scrambled here too.
  const Tensor resized = io::resize_lanczos(picture, shape[2], shape[1]);
  Tensor batch(DType::U8, shape);
  for (int64_t i = 0; i < shape[0]; ++i) {
    std::memcpy(batch.bytes() + i * resized.size(), resized.bytes(), resized.size());
  }
  return batch;
}

struct Generator {
  const char* name;
  Tensor (*make)(const Shape&);
  const char* photograph = nullptr;
  bool scaled = false;  // To float32 in [0, 1].
};

constexpr Generator kGenerators[] = {
    {"get_ramp", ramp},
    {"get_random", random},
    {"get_random256", random256},
    {"get_ones", ones<float>},
    {"get_zeros", zeros<DType::F32>},
    {"get_ones_int32", ones<int32_t>},
    {"get_zeros_int32", zeros<DType::I32>},
    {"get_zeros_int64", zeros<DType::I64>},
    {"get_small_rand_int32", small_integers},
    {"get_zeros_then_ones", zeros_then_ones},
    {"get_wav", wave},
    {"get_sentences", sentences},
    {"get_beach", nullptr, "beach.jpg", true},
    {"get_car", nullptr, "car.JPEG", true},
    {"get_ade20k", nullptr, "ade20k.jpg", true},
    {"get_ade20k_uint8", nullptr, "ade20k.jpg"},
    {"get_beach_uint8", nullptr, "ade20k.jpg"},  // As in tf2onnx, despite the name.
};

}  // namespace

std::vector<std::string> generator_names() {
  std::vector<std::string> names;
  for (const Generator& generator : kGenerators) names.emplace_back(generator.name);
  return names;
}

Tensor generate(const std::string& name, const Shape& shape, const std::string& folder,
                std::vector<std::string>& notes) {
  for (const Generator& generator : kGenerators) {
    if (name != generator.name) continue;
    if (generator.make) return generator.make(shape);
    Tensor pixels = photograph(std::filesystem::path(folder) / generator.photograph, shape, notes);
    if (!generator.scaled) return pixels;
    Tensor scaled = convert(pixels, DType::F32);
    for (float& value : scaled.values<float>()) value /= 255;
    return scaled;
  }
  fail("there is no generator {}", quote(name));
}

}  // namespace thaw::tools
