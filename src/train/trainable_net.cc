#include "train/trainable_net.h"

#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/limits.h"
#include "frontends/tensorflow/from_core/model.h"
#include "ir/build.h"
#include "ir/lstm.h"
#include "ir/training.h"
#include "reference/interpreter.h"
#include "train/dataset/dataset.h"
#include "train/random.h"

namespace thaw::train {
namespace {

// Empty for a layer with no weights.
Shape kernel_shape(const NetLayer& layer) {
  if (layer.units == 0) return {};
  Shape shape = layer.window;
  shape.push_back(layer.input.back());
  shape.push_back(layer.kind == NetLayer::Kind::Lstm ? 4 * layer.units : layer.units);
  return shape;
}

// Gram-Schmidt, which loses no accuracy on rows that are random and much longer than they are many.
Tensor orthonormal_rows(int64_t rows, int64_t columns, Random& random) {
  Tensor matrix(DType::F32, {rows, columns});
  const auto dot = [&](const float* a, const float* b) {
    return static_cast<float>(std::transform_reduce(a, a + columns, b, 0.0));
  };
  float* const first = matrix.data<float>();
  for (float* row = first; row < first + matrix.size(); row += columns) {
    std::generate_n(row, columns, [&] { return static_cast<float>(random.normal()); });
    for (const float* earlier = first; earlier < row; earlier += columns) {
      const float overlap = dot(row, earlier);
      for (int64_t i = 0; i < columns; ++i) row[i] -= overlap * earlier[i];
    }
    const float length = std::sqrt(dot(row, row));
    for (int64_t i = 0; i < columns; ++i) row[i] /= length;
  }
  return matrix;
}

// x is [n, steps, features].
ir::Value last_lstm_state(ir::Value x, ir::Value kernel, ir::Value recurrent_kernel, ir::Value bias) {
  using namespace ir;
  const int64_t steps = x.dim(1), units = recurrent_kernel.dim(0);
  const Value rows = reshape(transpose(x, {1, 0, 2}), indices({-1, x.dim(2)}));
  const Value projected = reshape(matmul(rows, kernel) + bias, indices({steps, -1, 4 * units}));
  return take(lstm(projected, recurrent_kernel), 0, -1);
}

// Consumes the layer's weights. Dropout is the caller's.
ir::Value apply_layer(const NetLayer& layer, ir::Value x, ir::Values::const_iterator& weights) {
  using Kind = NetLayer::Kind;
  if (layer.kind == Kind::MaxPool || layer.kind == Kind::AvgPool) {
    const ir::ReduceFn fn = layer.kind == Kind::MaxPool ? ir::ReduceFn::Max : ir::ReduceFn::Mean;
    return ir::apply(ir::Pool{fn, layer.window, {layer.window, {1, 1}, false, {0, 0}, {0, 0}}}, {x});
  }
  const ir::Value kernel = *weights++;
  if (layer.kind == Kind::Lstm) {
    const ir::Value recurrent_kernel = *weights++;
    return last_lstm_state(x, kernel, recurrent_kernel, *weights++);
  }
  const ir::Value product = layer.kind == Kind::Conv
                                ? ir::apply(ir::Conv{{{1, 1}, {1, 1}, true, {0, 0}, {0, 0}}}, {x, kernel})
                                : ir::matmul(x, kernel);
  const ir::Value sum = product + *weights++;
  return layer.kind == Kind::Output ? sum : ir::maximum(sum, 0.0);
}

class TrainableNet final : public TrainableModel {
 public:
  TrainableNet(Net net, uint64_t seed) : net_(std::move(net)), seed_(seed) {
    constexpr double kBytesPerWeight = 5 * sizeof(float);  // With a gradient, two moments and a copy.
    double weights = 0;
    for (const NetLayer& layer : net_.layers) {
      const Shape shape = kernel_shape(layer);
      weights += std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<double>());
      if (layer.kind == NetLayer::Kind::Lstm) weights += static_cast<double>(4 * layer.units * layer.units);
    }
    if (weights * kBytesPerWeight > static_cast<double>(max_tensor_bytes())) {
      fail(
          "the net has {:.3g} weights, and training it would need {:.0f} GB: more than this machine has\n"
          "use fewer units, or pool before the first FC",
          weights, weights * kBytesPerWeight / 1e9);
    }
  }

  std::vector<Weight> initial_weights() const override {
    std::vector<Weight> weights;
    for (size_t position = 0; position < net_.layers.size(); ++position) {
      const NetLayer& layer = net_.layers[position];
      const Shape shape = kernel_shape(layer);
      if (shape.empty()) continue;
      const std::string name = layer_name(layer, position);
      Random random(seed_, Random::Purpose::Weights, position);
      weights.push_back({name + "/kernel", glorot_uniform(shape, random)});
      Tensor bias = Tensor::zeros(DType::F32, {shape.back()});
      if (layer.kind == NetLayer::Kind::Lstm) {
        weights.push_back({name + "/recurrent_kernel", orthonormal_rows(layer.units, shape.back(), random)});
        std::fill_n(bias.data<float>() + layer.units, layer.units, 1.0F);
      }
      weights.push_back({name + "/bias", bias});
    }
    return weights;
  }

  ir::Value scores(const ir::Values& weights, const ir::Values& inputs, const Noise* noise) const override {
    ir::Value x = ir::cast(inputs[0], DType::F32);
    auto next_weight = weights.begin();
    for (size_t position = 0; position < net_.layers.size(); ++position) {
      const NetLayer& layer = net_.layers[position];
      const ir::OriginScope origin(
          std::make_shared<ir::Origin>(ir::Origin{layer_name(layer, position), op_of(layer)}));
      Shape shape = layer.input;
      shape.insert(shape.begin(), x.dim(0));
      if (shape != x.shape()) x = ir::reshape(x, ir::indices(shape));
      if (layer.kind != NetLayer::Kind::Dropout) {
        x = apply_layer(layer, x, next_weight);
      } else if (noise && layer.rate > 0) {
        // Multiples of 2^32 over the golden ratio lie far apart, so that no two layers share their draws.
        const uint32_t salt = 0x9e3779b9U * static_cast<uint32_t>(position);
        const ir::Value key = ir::binary(ir::BinaryFn::Xor, noise->key, ir::scalar(DType::U32, salt));
        const ir::Value first = noise->first_example * static_cast<double>(element_count(layer.input));
        x = ir::dropout(x, key, first, layer.rate);
      }
    }
    return x;
  }

  void save(const std::vector<Tensor>& weights, const Dataset& data,
            const std::string& folder) const override {
    tf::CoreModel model{.inputs = {{"examples", data.pixel_range, data.column_names}}};
    std::vector<ir::Type> types{InputType{.shape = net_.example}.batch_of(kUnknown)};
    for (const Weight& weight : initial_weights()) {
      model.variables.push_back({weight.name, weights.at(model.variables.size())});
      types.push_back(ir::type_of(weight.value));
    }
    model.outputs = {{"logits", data.class_names}, {"probabilities", data.class_names}};
    if (is_regression(data.loss)) model.outputs = {{"predictions"}};
    model.graph = ir::trace(types, reference::folding(), [&](const ir::Values& params) {
      const ir::Value raw = scores({params.begin() + 1, params.end()}, params, nullptr);
      return is_regression(data.loss) ? ir::Values{raw} : ir::Values{raw, activated(data.loss, raw)};
    });
    tf::write_saved_model(tf::saved_model_of(model), folder);
  }

 private:
  Net net_;
  uint64_t seed_;
};

}  // namespace

std::unique_ptr<TrainableModel> make_trainable(Net net, uint64_t seed) {
  return std::make_unique<TrainableNet>(std::move(net), seed);
}

}  // namespace thaw::train
