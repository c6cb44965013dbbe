#include "frontends/keras/layers/cells.h"

#include "frontends/keras/layers/window.h"

namespace thaw::keras {
namespace {

// Keras 1 has three arrays for each gate, and an LSTM's gates in another order.
bool has_arrays_by_gate(const Layer& layer) { return layer.config.has("inner_activation"); }

constexpr const char* kCellWeights[] = {"kernel", "recurrent_kernel", "bias"};

}  // namespace

Cell::Kind Cell::kind_of(const Layer& layer) {
  const auto has = [&](const char* word) { return layer.class_name.find(word) != std::string::npos; };
  return has("LSTM") ? Kind::Lstm : has("GRU") ? Kind::Gru : Kind::Simple;
}

void Cell::prepare(Layer& layer, PartReader&) {
  if (!has_arrays_by_gate(layer)) {
    for (const std::string name : kCellWeights)
      layer.add_weight(name, name != "bias" || layer.config.flag("use_bias", true));
    return;
  }
  if (layer.class_name.starts_with("Conv")) unsupported("is not supported as Keras 1 saved it");
  for (const char gate : std::string_view(kind_of(layer) == Kind::Lstm ? "icfo" : "zrh")) {
    for (const char* name : kCellWeights) layer.add_weight(fmt::format("{}_{}", name, gate));
  }
}

Cell::Cell(Call call)
    : call_(std::move(call)),
      kind_(kind_of(call_.layer)),
      spatial_rank_(call_.layer.class_name.starts_with("Conv") ? spatial_rank_of(call_.layer) : 0),
      kernel_(weight("kernel")),
      recurrent_kernel_(weight("recurrent_kernel")),
      bias_(weight("bias")),
      units_(kernel_.dim(-1) / gate_count()) {
  for (const Value kernel : {kernel_, recurrent_kernel_})
    expect_size(call_, tf::with_rank(kernel, spatial_rank_ + 2, "a kernel"), -1,
                spatial_rank_ > 0 ? "filters" : "units", gate_count());
  if (!bias_) return;
  if (bias_.shape() == Shape{2 * kernel_.dim(-1)} && spatial_rank_ == 0) read_cudnn_weights();
  if (kind_ == Kind::Gru && bias_.shape() == Shape{2, kernel_.dim(-1)}) {
    recurrent_bias_ = ir::take(bias_, 0, 1);
    bias_ = ir::take(bias_, 0, 0);
  }
  if (bias_.shape() != Shape{kernel_.dim(-1)} ||
      (kind_ == Kind::Gru && !recurrent_bias_ == call_.config().flag("reset_after")))
    fail("its bias does not suit its settings\nuse the weights that were saved from this model");
}

Value Cell::weight(std::string_view name) const {
  if (spatial_rank_ > 0 && name != "bias") return kernel_of(call_, name, spatial_rank_);
  if (!has_arrays_by_gate(call_.layer)) return call_.weight(name);
  Values parts;
  for (const char gate : std::string_view(kind_ == Kind::Lstm ? "ifco" : "zrh"))
    parts.push_back(call_.weight(fmt::format("{}_{}", name, gate)));
  return ir::concat(parts, -1);
}

// The layers for cuDNN hold each gate's matrices by rows, and two biases.
void Cell::read_cudnn_weights() {
  for (Value* kernel : {&kernel_, &recurrent_kernel_}) {
    Values parts;
    for (int i = 0; i < gate_count(); ++i)
      parts.push_back(ir::transpose(ir::reshape(gates(*kernel, i), ir::indices({units_, -1})), {1, 0}));
    *kernel = ir::concat(parts, 1);
  }
  bias_ = ir::reshape(bias_, ir::indices({2, -1}));
  if (kind_ != Kind::Gru) bias_ = ir::reduce(ir::ReduceFn::Sum, bias_, {0});
}

Value Cell::gates(Value all, int first, int count) const {
  return ir::slice_axis(all, -1, ir::index(first * units_), ir::index(count * units_));
}

Value Cell::inputs_of(Value sequence) const {
  tf::with_rank(sequence, spatial_rank_ + 3, "the sequence");
  if (spatial_rank_ == 0) return sequence;
  const Value product = convolve(tf::merge_axes(sequence, 0, 2), kernel_,
                                 window_for(call_, kernel_, call_.config().text("padding", "valid")));
  return ir::reshape(
      product, ir::make_shape({ir::shape_of(sequence, 0, 2), ir::shape_of(product, 1, product.rank())}));
}

Value Cell::blank_state(Value inputs) const {
  return ir::zeros(inputs.dtype(), ir::make_shape({ir::shape_of(inputs, 1, -1), ir::index(units_)}));
}

Value Cell::recur(Value state, Value kernel) const {
  if (spatial_rank_ == 0) return ir::matmul(state, kernel);
  const Shape ones(spatial_rank_, 1);
  return convolve(state, kernel, window_for(call_, kernel, "same", ones, ones));
}

Values Cell::step(Value input, const Values& state) const {
  const Value product = spatial_rank_ == 0 ? ir::matmul(input, kernel_) : input;
  const Value projected = bias_ ? product + bias_ : product;
  const auto squash = [&](Value x) { return call_.activate(x, "activation", "tanh"); };
  const auto open = [&](Value x) { return call_.activate(x, "recurrent_activation", "sigmoid"); };
  const Value before = state[0];
  if (kind_ == Kind::Simple) return {squash(projected + recur(before, recurrent_kernel_))};

  if (kind_ == Kind::Lstm) {
    const Value sums = projected + recur(before, recurrent_kernel_);
    const Value cell = open(gates(sums, 1)) * state[1] + open(gates(sums, 0)) * squash(gates(sums, 2));
    return {open(gates(sums, 3)) * squash(cell), cell};
  }

  // The reset gate scales either the state's product or, in the older kind, the state.
  const bool resets_after = call_.config().flag("reset_after");
  Value recurred = recur(before, resets_after ? recurrent_kernel_ : gates(recurrent_kernel_, 0, 2));
  if (recurrent_bias_) recurred = recurred + recurrent_bias_;
  const Value update = open(gates(projected, 0) + gates(recurred, 0));
  const Value reset = open(gates(projected, 1) + gates(recurred, 1));
  const Value memory =
      resets_after ? reset * gates(recurred, 2) : recur(reset * before, gates(recurrent_kernel_, 2));
  return {update * before + (1 - update) * squash(gates(projected, 2) + memory)};
}

}  // namespace thaw::keras
