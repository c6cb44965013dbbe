#pragma once

// Reading TensorFlow's checkpoints.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "frontends/tensorflow/files/graph_def.h"

namespace thaw::tf {

// Stored variables, V1 or V2. Tensors are read on demand, with their checksums verified.
class Checkpoint {
 public:
  struct Entry {
    std::string key;
    TfType type;
    Shape shape;
  };

  static std::shared_ptr<const Checkpoint> open(const std::string& prefix);

  virtual ~Checkpoint() = default;

  virtual const std::string& prefix() const = 0;

  // Sorted by key. A partitioned variable is one entry.
  virtual const std::vector<Entry>& entries() const = 0;

  // Null if there is no such key.
  const Entry* find(std::string_view key) const;

  // `slice` is in RestoreV2's spelling, such as "200 2 100,100:-", or empty for the whole tensor.
  virtual Tensor read(std::string_view key, std::string_view slice = {}) const = 0;
};

}  // namespace thaw::tf
