#pragma once

// What is known of each tensor's shape before any run.

#include <map>
#include <mutex>

#include "frontends/tensorflow/import/importer.h"

namespace thaw::tensorflow_c {

// Thread-safe. The file and its index must outlive it.
class StaticShapes {
 public:
  StaticShapes(const tf::ModelFile& file, const tf::NodeIndex& index) : file_(file), index_(index) {}

  PartialShape of(tf::Endpoint tensor);

 private:
  PartialShape inferred(tf::Endpoint tensor);
  void infer_all();
  void infer(const std::vector<tf::Endpoint>& tensors);

  const tf::ModelFile& file_;
  const tf::NodeIndex& index_;
  std::mutex mutex_;
  std::map<tf::Endpoint, PartialShape> inferred_;
};

}  // namespace thaw::tensorflow_c
