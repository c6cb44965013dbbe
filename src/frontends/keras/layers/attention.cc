// Attention, with one head and with several.

#include <algorithm>
#include <cmath>

#include "frontends/keras/layers/call.h"
#include "ir/composites.h"

namespace thaw::keras {
namespace {

using namespace ir;
using C = const Call&;

constexpr double kIgnoredScore = -1e9;

Value both(Value a, Value b) { return a && b ? a & b : a ? a : b; }

Value as_mask(const Object& given) { return given.is_none() ? Value() : cast(to_tensor(given), DType::Bool); }

// [query, key]: how far each key lies behind each query.
Value distances(Value query, Value key) {
  return expand_dims(iota(size_of(query, 1)), 1) - iota(size_of(key, 1));
}

bool is_asked(C call, std::string_view keyword) { return call.keyword(keyword).otherwise(false).flag(); }

Object with_scores_if_asked(C call, const Object& result, Value scores) {
  return is_asked(call, "return_attention_scores") ? Object(List{result, scores}) : result;
}

// One head

void prepare_attention(Layer& layer, PartReader&) {
  layer.expect_built_in("use_scale");
  layer.add_weight("scale", layer.config.flag("use_scale"));
  layer.add_weight("concat_score_weight", layer.config["score_mode"].equals("concat"));
}

Value scores_of(C call, Value query, Value key) {
  const auto scaled = [&](Value x) { return call.weight("scale") ? x * call.weight("scale") : x; };
  const Value weight = call.weight("concat_score_weight");
  if (call.layer.class_name == "Attention" && !weight)
    return scaled(matmul(query, key, {.transpose_b = true}));
  const Value pairs = expand_dims(query, -2) + expand_dims(key, -3);
  return weight ? reduce(ReduceFn::Sum, tanh(scaled(pairs)), {-1}) * weight
                : reduce(ReduceFn::Sum, scaled(tanh(pairs)), {-1});
}

Object attention(C call) {
  const Values inputs = call.inputs();
  if (inputs.size() < 2) fail("it takes a query and a value");
  const auto mask_of = [&](size_t i) {
    const Object& named = call.keyword("mask");
    return named.is<List>() && i < named.items().size() && !named.items()[i].is_none()
               ? as_mask(named.items()[i])
               : call.argument(0, "inputs").items()[i].mask();
  };
  const Value query_mask = mask_of(0), value_mask = mask_of(1),
              scores = scores_of(call, inputs[0], inputs.back());
  Value allowed = value_mask ? expand_dims(value_mask, -2) : Value();
  if (call.config().flag("causal") || is_asked(call, "use_causal_mask"))
    allowed = both(allowed, expand_dims(iota(size_of(scores, -2)), 1) >= iota(size_of(scores, -1)));

  Value weights = softmax(allowed ? where(allowed, scores, kIgnoredScore) : scores);
  if (allowed && call.writer().at_least(3, 16)) weights = where(allowed, weights, 0);
  const Value result = matmul(weights, inputs[1]);
  return with_scores_if_asked(call,
                              {query_mask ? where(expand_dims(query_mask, -1), result, 0) : result,
                               call.writer().is_early_keras_3() ? Value() : query_mask},
                              weights);
}

// Several heads

void prepare_heads(Layer& layer, PartReader&) {
  layer.expect_built_in(layer.class_name == "MultiHeadAttention" ? "key_dim" : "head_dim");
  for (const std::string part : {"query", "key", "gate", "value", "output"}) {
    if (part == "gate" && !layer.config.flag("use_gate")) continue;
    layer.add_weight(part + "_dense/kernel");
    layer.add_weight(part + "_dense/bias", layer.config.flag("use_bias", true));
  }
}

// Sums over the last `count` axes of x and the first of the kernel.
Value project(C call, const std::string& part, Value x, int count = 1) {
  const Value kernel = tf::with_rank_at_least(call.weight(part + "_dense/kernel"), count + 1, "a kernel");
  const Value bias = call.weight(part + "_dense/bias");
  Value product = matmul(tf::merge_axes(x, x.rank() - count, x.rank()),
                         tf::merge_axes(tf::merge_axes(kernel, count, kernel.rank()), 0, count));
  if (bias) product = product + flatten(bias);
  return reshape(product, make_shape({shape_of(x, 0, -count), shape_of(kernel, count, kernel.rank())}));
}

// Between [n, ..., heads, size] and [n, other axes..., heads, attended positions, size].
class HeadLayout {
 public:
  HeadLayout(const Object& attention_axes, int rank)
      : attended_(attention_axes.is_none() ? tf::axis_range(1, rank - 2) : to_axes(attention_axes, rank - 2)),
        order_(tf::axis_range(0, rank - 1)) {
    if (!attention_axes.is_none() && !is_static(attention_axes.integers()))
      unsupported("negative attention_axes are not supported");
    std::erase_if(order_, [&](int axis) { return std::ranges::count(attended_, axis) > 0; });
    batch_rank_ = static_cast<int>(order_.size());
    order_.insert(order_.end(), attended_.begin(), attended_.end());
    order_.push_back(rank - 1);
  }

  int attended_rank() const { return static_cast<int>(attended_.size()); }

  Value to_matrices(Value x) const { return tf::merge_axes(transpose(x, order_), batch_rank_, x.rank() - 1); }

  Value from_matrices(Value y, Value query) const {
    std::vector<int> inverse(order_.size());
    for (size_t i = 0; i < order_.size(); ++i) inverse.at(order_[i]) = static_cast<int>(i);
    return transpose(reshape(y, make_shape({shape_of(y, 0, batch_rank_), sizes(query), size_of(y, -1)})),
                     inverse);
  }

  // With an axis for each attended one, as Keras has them.
  Value unfolded(Value scores, Value query, Value key) const {
    return reshape(scores, make_shape({shape_of(scores, 0, batch_rank_), sizes(query), sizes(key)}));
  }

 private:
  Value sizes(Value x) const {
    Values parts;
    for (const int axis : attended_) parts.push_back(size_of(x, axis));
    return make_shape(parts);
  }

  std::vector<int> attended_;
  std::vector<int> order_;
  int batch_rank_;
};

// [n, query, key], or null if every key counts for every query.
Value allowed_pairs(C call, const Object& query, const Object& value, const Object& key) {
  Value allowed = as_mask(call.argument(call.writer().at_least(3) ? 6 : 3, "attention_mask"));
  if (!call.writer().at_least(2, 10)) return allowed;
  for (const auto& [input, name, axis] :
       {std::tuple(&query, "query_mask", -1), {&value, "value_mask", -2}, {&key, "key_mask", -2}}) {
    const bool heeds_name = input != &query || !call.writer().at_least(3, 8) || call.config().has("head_dim");
    const Value mask =
        heeds_name && !call.keyword(name).is_none() ? as_mask(call.keyword(name)) : input->mask();
    if (mask) allowed = both(allowed, expand_dims(mask, axis));
  }
  const auto behind = [&] { return expand_dims(distances(query.tensor(), value.tensor()), 0); };
  if (is_asked(call, "use_causal_mask")) allowed = both(allowed, behind() >= 0.0);
  if (call.config().has("sliding_window"))
    allowed = both(allowed, abs(behind()) < index(call.config().integer("sliding_window")));
  return allowed;
}

Object multi_head_attention(C call) {
  const Object &given_query = call.argument(0, "query"), &given_value = call.argument(1, "value");
  const Object given_key = call.argument(2, "key").otherwise(given_value);
  const auto head_of = [&](const char* part, const Object& x) {
    return project(call, part, tf::with_rank_at_least(cast(x.tensor(), call.dtype()), 2, part));
  };
  const Value query = head_of("query", given_query);
  Value key = head_of("key", given_key), value = head_of("value", given_value);
  if (call.config().has("num_query_heads") && std::min(key.dim(-2), value.dim(-2)) > 0) {
    for (Value* x : {&key, &value}) *x = repeat_elements(*x, query.dim(-2) / x->dim(-2), x->rank() - 2);
  }

  const HeadLayout layout(call.config()["attention_axes"], query.rank());
  const Value scaled = query * (1 / std::sqrt(static_cast<double>(query.dim(-1))));
  Value scores = matmul(layout.to_matrices(scaled), layout.to_matrices(key), {.transpose_b = true});
  Value allowed = allowed_pairs(call, given_query, given_value, given_key);
  if (allowed) {
    const Value full = layout.unfolded(scores, query, key);
    while (allowed.rank() < full.rank())
      allowed = expand_dims(allowed, std::max(allowed.rank() - 2 * layout.attended_rank(), 0));
    if (layout.attended_rank() != 1) allowed = reshape(broadcast(allowed, shape_of(full)), shape_of(scores));
    scores = where(allowed, scores, kIgnoredScore);
  }
  scores = softmax(scores);
  // A query with no key spreads its weight evenly, except where Keras goes through its Softmax layer.
  const bool uses_softmax_layer =
      call.config().real("dropout", 0) > 0 || query.rank() != 4 || is_asked(call, "return_attention_scores");
  if (allowed && uses_softmax_layer && call.writer().at_least(3, 10)) scores = where(allowed, scores, 0);

  Value heads = layout.from_matrices(matmul(scores, layout.to_matrices(value)), query);
  if (call.config().flag("use_gate")) heads = heads * sigmoid(head_of("gate", given_query));
  const Object result(project(call, "output", heads, 2),
                      call.writer().at_least(2, 10) ? given_query.mask() : Value());
  return with_scores_if_asked(call, result, layout.unfolded(scores, query, key));
}

constexpr LayerType kAttentions[] = {
    {"Attention AdditiveAttention", attention, Masks::Own, prepare_attention},
    {"MultiHeadAttention GroupedQueryAttention GroupQueryAttention", multi_head_attention, Masks::Own,
     prepare_heads},
};

}  // namespace

std::span<const LayerType> attention_layers() { return kAttentions; }

}  // namespace thaw::keras
