#include "host_ops/hashing.h"

#include <farmhash.h>

#include <bit>

namespace thaw::host_ops {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kMurmurFactor = 0xC6A4A7935BD1E995;

uint64_t fold(uint64_t bits) { return bits ^ bits >> 47; }

uint64_t murmur_absorb(uint64_t state, uint64_t word) {
  return (state ^ fold(word * kMurmurFactor) * kMurmurFactor) * kMurmurFactor;
}

uint64_t murmur_finish(uint64_t state) { return fold(fold(state) * kMurmurFactor); }

// Consumes eight bytes, or all that are left.
uint64_t take_word(std::string_view& bytes) {
  uint64_t word = 0;
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&word), sizeof word));
  return word;
}

void sip_rounds(std::array<uint64_t, 4>& v, int count) {
  const auto mix = [](uint64_t& sum, uint64_t& term, int rotation) {
    sum += term;
    term = std::rotl(term, rotation) ^ sum;
  };
  for (; count > 0; --count) {
    mix(v[0], v[1], 13);
    mix(v[2], v[3], 16);
    v[0] = std::rotl(v[0], 32);
    mix(v[2], v[1], 17);
    mix(v[0], v[3], 21);
    v[2] = std::rotl(v[2], 32);
  }
}

std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()};
}

}  // namespace

uint64_t fingerprint(std::string_view bytes) { return util::Fingerprint64(bytes.data(), bytes.size()); }

uint64_t combine_fingerprints(uint64_t first, uint64_t second) {
  return murmur_finish(murmur_absorb(first ^ kMurmurFactor, second));
}

uint64_t murmur_hash(std::string_view bytes) {
  uint64_t state = 0xDECAFCAFFE ^ bytes.size() * kMurmurFactor;
  while (bytes.size() >= 8) state = murmur_absorb(state, take_word(bytes));
  if (!bytes.empty()) state = (state ^ take_word(bytes)) * kMurmurFactor;
  return murmur_finish(state);
}

uint64_t sip_hash(const HashKey& key, std::string_view bytes) {
  std::array<uint64_t, 4> v = {key[0] ^ 0x736F6D6570736575, key[1] ^ 0x646F72616E646F6D,
                               key[0] ^ 0x6C7967656E657261, key[1] ^ 0x7465646279746573};
  const auto absorb = [&](uint64_t word) {
    v[3] ^= word;
    sip_rounds(v, 2);
    v[0] ^= word;
  };
  const uint64_t size = bytes.size();
  while (bytes.size() >= 8) absorb(take_word(bytes));
  absorb(take_word(bytes) | size << 56);
  v[2] ^= 0xFF;
  sip_rounds(v, 4);
  return v[0] ^ v[1] ^ v[2] ^ v[3];
}

uint64_t StringHash::operator()(std::string_view bytes) const {
  if (function == Function::Sip) return sip_hash(key, bytes);
  return function == Function::Murmur ? murmur_hash(bytes) : fingerprint(bytes);
}

Tensor hash_buckets(const Tensor& text, const StringHash& hash, int64_t count) {
  if (count < 1) fail("there must be at least one bucket, not {}", count);
  return map_strings<int64_t>(text, [&](std::string_view item) {
    return static_cast<int64_t>(hash(item) % static_cast<uint64_t>(count));
  });
}

Tensor fingerprint_rows(const Tensor& data) {
  if (data.rank() == 0) fail("a scalar has no rows to fingerprint");
  const int64_t rows = data.dim(0);
  // Strings stand in as their own fingerprints, unless each row has just one.
  const bool is_text = data.dtype() == DType::String;
  const Tensor plain = is_text ? map_strings<uint64_t>(data, fingerprint) : data;
  Tensor prints = plain;
  if (!is_text || data.size() != rows) {
    prints = Tensor(DType::U64, {rows});
    for (int64_t row = 0; row < rows; ++row) {
      const size_t size = plain.byte_size() / rows;
      prints.data<uint64_t>()[row] = fingerprint(bytes_of(plain).substr(row * size, size));
    }
  }
  return Tensor(DType::U8, {rows, 8}, prints.storage());
}

}  // namespace thaw::host_ops
