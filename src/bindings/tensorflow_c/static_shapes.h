#pragma once

// What is known of each tensor's shape before any run.

#include <map>
#include <mutex>

#include "frontends/tensorflow/import/node_index.h"

namespace thaw::tensorflow_c {

class Part;

// Thread-safe. It looks at the part only when it is first asked.
class StaticShapes {
 public:
  explicit StaticShapes(const Part& part) : part_(part) {}

  PartialShape of(tf::Endpoint tensor);

 private:
  PartialShape inferred(tf::Endpoint tensor);
  void infer_all();
  void infer(const std::vector<tf::Endpoint>& tensors);

  const Part& part_;
  std::mutex mutex_;
  std::map<tf::Endpoint, PartialShape> inferred_;
};

}  // namespace thaw::tensorflow_c
