#pragma once

// Between TF_Tensor and Tensor.

#include "frontends/tensorflow/files/graph_def.h"
#include "tensorflow/c/tf_tensor.h"

// Copies share their elements.
struct TF_Tensor {
  thaw::tf::TfType type;
  thaw::Shape shape;
  std::shared_ptr<void> data;
  size_t length;  // May be more than the shape needs.
};

namespace thaw::tensorflow_c {

inline tf::TfType type_of(TF_DataType type) { return {static_cast<int>(type)}; }
inline TF_DataType data_type_of(tf::TfType type) { return static_cast<TF_DataType>(type.code); }

// A reference has the code of its type, plus this.
inline constexpr int kReference = 100;
inline tf::TfType base_type(tf::TfType type) { return {type.code % kReference}; }

// Shares numbers, and copies strings.
Tensor to_engine(const TF_Tensor& tensor);

// `declared` tells a quantised type from the integers that hold it.
TF_Tensor from_engine(const Tensor& tensor, tf::TfType declared);

}  // namespace thaw::tensorflow_c
