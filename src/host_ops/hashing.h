#pragma once

// The hashes that trained embeddings depend on, so each is TensorFlow's bit for bit.

#include <array>

#include "host_ops/operands.h"

namespace thaw::host_ops {

using HashKey = std::array<uint64_t, 2>;

uint64_t fingerprint(std::string_view bytes);  // FarmHash.
uint64_t combine_fingerprints(uint64_t first, uint64_t second);
uint64_t murmur_hash(std::string_view bytes);                   // MurmurHash64A, with TensorFlow's seed.
uint64_t sip_hash(const HashKey& key, std::string_view bytes);  // SipHash-2-4.

struct StringHash {
  enum class Function { Fingerprint, Murmur, Sip };
  Function function = Function::Fingerprint;
  HashKey key = {};

  uint64_t operator()(std::string_view bytes) const;
};

// Each string's hash modulo `count`, as int64.
Tensor hash_buckets(const Tensor& text, const StringHash& hash, int64_t count);

// uint8[rows, 8]: the fingerprint of each slice along the first axis.
Tensor fingerprint_rows(const Tensor& data);

}  // namespace thaw::host_ops
