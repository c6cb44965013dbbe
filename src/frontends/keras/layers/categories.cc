// Layers that turn words, categories and ranges of numbers into indices, and those into vectors.

#include <algorithm>
#include <numeric>

#include "frontends/keras/layers/call.h"
#include "frontends/keras/python/json.h"
#include "frontends/tensorflow/ops/host_op.h"
#include "host_ops/table.h"

namespace thaw::keras {
namespace {

using namespace ir;
using C = const Call&;

std::string output_mode(C call) {
  const std::string mode = call.config().text("output_mode", "int");
  return mode == "binary" ? "multi_hot" : mode == "tf-idf" ? "tf_idf" : mode;
}

// Indices of `depth` or more are left out.
Value encode(C call, Value ids, int64_t depth, DType dtype) {
  const std::string mode = output_mode(call);
  if (call.config().flag("sparse") || call.config().flag("ragged"))
    unsupported("sparse and ragged results are not supported");
  ids = cast(ids, DType::I64);
  if (mode == "int") return ids;
  if (mode == "one_hot") {
    const bool has_unit_axis = ids.rank() > (call.writer().at_least(3) ? 1 : 0) && ids.dim(-1) == 1;
    return cast(equal(has_unit_axis ? ids : expand_dims(ids, -1), iota(index(depth))), dtype);
  }
  if (mode != "multi_hot" && mode != "count" && mode != "tf_idf") fail("{} is no output_mode", quote(mode));
  const Value counts =
      call.context.ops.apply("DenseBincount", {ids, index(depth), zeros(DType::F32, indices({0}))},
                             {{"binary_output", attribute::flag(mode == "multi_hot")}});
  if (mode != "tf_idf") return cast(counts, dtype);
  const auto weights = call.layer.extras.find("idf_weights");
  if (weights == call.layer.extras.end())
    fail("the file lacks its idf_weights\nsave the model as a .keras file");
  return counts * to_tensor(weights->second);
}

Object category_encoding(C call) {
  if (!call.keyword("count_weights").is_none()) unsupported("count_weights is not supported");
  const int64_t depth = call.config().integer("num_tokens", call.config()["max_tokens"]);
  const Value ids = cast(call.input(), DType::I64);
  if (!call.writer().at_least(3))
    check((ids >= 0.0) & (ids < index(depth)), "each category must be below num_tokens, and not negative");
  const bool keeps_axes = call.writer().is_early_keras_3() && output_mode(call) == "one_hot";
  return encode(call, keeps_axes ? expand_dims(ids, -1) : ids, depth, call.dtype());
}

Object discretization(C call) {
  const Object given = call.config()["bin_boundaries"].otherwise(call.config()["bins"]);
  if (!given.is<List>() && !given.is<Tensor>())
    unsupported(
        "boundaries that Keras 2 adapted are not supported\ngive them to the layer as bin_boundaries");
  const Values pair = with_common_dtype({call.real_input(), given});
  const Value ids = reduce(ReduceFn::Sum, cast(~(expand_dims(pair[0], -1) < pair[1]), DType::I32), {-1});
  const Value result = encode(call, ids, pair[1].dim(0) + 1, call.dtype());
  return call.writer().at_least(3, 12) && output_mode(call) == "int" ? cast(result, DType::I32) : result;
}

Value hash_into(C call, Value x, int64_t bins, const Object& salt) {
  const Value text =
      x.dtype() == DType::String ? x : call.context.ops.apply("AsString", {cast(x, DType::I64)});
  tf::Attributes attributes{{"num_buckets", attribute::integer(bins)}};
  if (salt.is_none()) return call.context.ops.apply("StringToHashBucketFast", {text}, attributes);
  attributes["key"] = attribute::integers(salt.is<List>() ? salt.integers() : Shape(2, salt.integer()));
  return call.context.ops.apply("StringToHashBucketStrong", {text}, attributes);
}

Value is_token(Value x, const Object& token) { return equal(x, with_common_dtype({token, x})[0]); }

Object hashing(C call) {
  const Value x = call.input();
  const int64_t bins = call.config().integer("num_bins");
  const Object &mask = call.config()["mask_value"], &salt = call.config()["salt"];
  const Value ids = mask.is_none() || bins <= 1
                        ? hash_into(call, x, bins, salt)
                        : where(is_token(x, mask), 0, hash_into(call, x, bins - 1, salt) + 1);
  return encode(call, ids, bins, call.dtype());
}

Object hashed_crossing(C call) {
  const int64_t bins = call.config().integer("num_bins");
  Values columns = call.inputs();
  const Value first = columns[0];
  tf::Attribute types;
  for (Value& column : columns) {
    column = reshape(column.dtype() == DType::String ? column : cast(column, DType::I64),
                     make_shape({size_of(column, 0), index(1)}));
    types.types.push_back(attribute::type(column.dtype()).types[0]);
  }
  constexpr int64_t kDefaultKey = 0xDECAFCAFFE;  // tf.sparse.cross_hashed's.
  const Values crossed = call.context.ops.lower({.op = "SparseCross",
                                                 .attributes = {{"N", attribute::integer(0)},
                                                                {"dense_types", types},
                                                                {"hashed_output", attribute::flag(true)},
                                                                {"num_buckets", attribute::integer(bins)},
                                                                {"hash_key", attribute::integer(kDefaultKey)},
                                                                {"out_type", attribute::type(DType::I64)}}},
                                                columns);
  return encode(call, reshape(crossed[1], shape_of(first)), bins, call.dtype());
}

// Indices go to the mask token, if it has one, then to unknown tokens, then to the known ones.
class Vocabulary {
 public:
  Vocabulary(C call, DType dtype, Object mask_token, Object unknown_token)
      : call_(call),
        dtype_(dtype),
        mask_token_(std::move(mask_token)),
        unknown_token_(std::move(unknown_token)),
        first_unknown_(!mask_token_.is_none() && output_mode(call) == "int" ? 1 : 0),
        unknown_count_(call.config().per_axis("num_oov_indices", 1, 1)[0]),
        known_(read_tokens()) {}

  int64_t depth() const {
    return call_.config().flag("pad_to_max_tokens") ? call_.config().integer("max_tokens") : end();
  }

  Value indices_of(Value tokens) const {
    Shape places(known_.size());
    std::iota(places.begin(), places.end(), first_known());
    const auto table = std::make_shared<host_ops::Table>(host_ops::Table::Definition{.key_dtype = dtype_});
    table->assign(known_, Tensor::vector(places));
    const Value keys = dtype_ == DType::String ? tokens : cast(tokens, DType::I64);
    Value ids =
        tf::host_value("LookupTableFind", {keys}, tf::shaped_like(DType::I64, keys),
                       [table](tf::Arguments in) { return table->find(in[0], Tensor::scalar(int64_t{-1})); });
    if (!mask_token_.is_none())
      ids = select(is_token(keys, mask_token_), index(first_unknown_ ? 0 : depth()), ids);
    if (unknown_count_ > 0) return select(ids < 0.0, unknown_index(keys) + index(first_unknown_), ids);
    check(ids >= 0.0, "a token is not in the vocabulary, which has no index for unknown ones");
    return ids;
  }

  Value tokens_at(Value ids) const {
    const Value all = constant(known_), place = cast(ids, DType::I64) - index(first_known());
    const Value is_known = (place >= 0.0) & (place < index(known_.size()));
    const auto token = [&](const Object& special) { return with_common_dtype({special, all})[0]; };
    const Value tokens = select(is_known, gather(all, where(is_known, place, 0)), token(unknown_token_));
    return first_unknown_ ? select(equal(ids, 0.0), token(mask_token_), tokens) : tokens;
  }

 private:
  int64_t first_known() const { return first_unknown_ + unknown_count_; }
  int64_t end() const { return first_known() + known_.size(); }

  Value unknown_index(Value keys) const {
    if (unknown_count_ == 1) return index(0);
    if (dtype_ != DType::String && !call_.config()["oov_method"].equals("farmhash"))
      return floor_mod(keys, index(unknown_count_));
    return hash_into(call_, keys, unknown_count_, call_.config()["salt"]);
  }

  // Either list may start with the special tokens.
  Tensor read_tokens() const {
    const Object& listed = call_.config()["vocabulary"];
    const auto saved = call_.layer.extras.find("vocabulary.txt");
    if (!listed.is<List>() && !listed.is<Tensor>() && saved == call_.layer.extras.end())
      fail(
          "the file does not hold its vocabulary\ngive that to the layer as a list, or save the model as a "
          ".keras file");
    List tokens = listed.is<List>()     ? listed.items()
                  : listed.is<Tensor>() ? Object::of(listed.integers()).items()
                                        : lines_of(saved->second.text());
    const auto equals = [&](const Object& a, const Object& b) {
      return dtype_ == DType::String ? a.equals(b.text()) : a.integer() == b.integer();
    };
    bool has_specials = first_known() <= std::ssize(tokens);
    for (int64_t i = 0; i < first_known() && has_specials; ++i)
      has_specials = equals(tokens[i], i < first_unknown_ ? mask_token_ : unknown_token_);
    if (has_specials) tokens.erase(tokens.begin(), tokens.begin() + first_known());
    if (dtype_ != DType::String) return Tensor::vector(Object(tokens).integers());
    Tensor texts(DType::String, {std::ssize(tokens)});
    std::ranges::transform(tokens, texts.data<std::string>(), &Object::text);
    return texts;
  }

  List lines_of(std::string_view text) const {
    List lines;
    while (!text.empty()) {
      std::string_view line = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(line.size() + 1, text.size()));
      if (line.ends_with('\r')) line.remove_suffix(1);  // Saved on Windows.
      lines.push_back(dtype_ == DType::String ? Object(std::string(line)) : parse_json(line));
    }
    return lines;
  }

  C call_;
  DType dtype_;
  Object mask_token_, unknown_token_;
  int64_t first_unknown_, unknown_count_;
  Tensor known_;
};

Object lookup(C call) {
  const DType dtype = call.layer.class_name == "StringLookup" ? DType::String : DType::I64;
  const Vocabulary vocabulary(call, dtype, call.config()["mask_token"], call.config()["oov_token"]);
  if (call.config().flag("invert")) return vocabulary.tokens_at(call.input());
  return encode(call, vocabulary.indices_of(call.input()), vocabulary.depth(),
                call.writer().at_least(3) ? DType::I64 : call.dtype());
}

Value standardize(C call, Value text) {
  const std::string how = call.config().text("standardize", "");
  if (!how.empty() && how != "lower" && how != "strip_punctuation" && how != "lower_and_strip_punctuation")
    unsupported("the function {} is not supported", quote(how));
  if (how.starts_with("lower")) text = call.context.ops.apply("StringLower", {text});
  if (!how.ends_with("punctuation")) return text;
  return call.context.ops.apply(
      "StaticRegexReplace", {text},
      {{"pattern", attribute::text("[[:punct:]]")}, {"rewrite", attribute::text("")}});
}

// The tokens of all the texts, and where each text's start and the last one's end.
Values split_into_tokens(C call, Value text) {
  tf::SingleOps& ops = call.context.ops;
  const std::string how = call.config().text("split");
  if (how == "character") {
    const Values decoded = ops.lower(
        {.op = "UnicodeDecode", .attributes = {{"input_encoding", attribute::text("UTF-8")}}}, {text});
    return {ops.apply("UnicodeEncode", {decoded[1], iota(size_of(decoded[1]) + 1)},
                      {{"output_encoding", attribute::text("UTF-8")}}),
            decoded[0]};
  }
  if (how != "whitespace") unsupported("the function {} is not supported", quote(how));
  const Values words = ops.lower({.op = "StringSplitV2"}, {text, scalar(DType::String, 0)});
  const Value counts =
      ops.apply("DenseBincount", {take(words[0], 1, 0), size_of(text), zeros(DType::I64, indices({0}))});
  return {words[1], concat({indices({0}), cumulative_sum(counts, 0)}, 0)};
}

Object text_vectorization(C call) {
  const bool gives_indices = output_mode(call) == "int";
  const Vocabulary vocabulary(call, DType::String, gives_indices ? Object("") : Object(), "[UNK]");
  const Value given = call.input(), text = standardize(call, given.rank() > 1 ? squeeze(given, -1) : given);
  Values rows = split_into_tokens(call, tf::with_rank(text, 1, "the texts"));
  if (const Object& widths = call.config()["ngrams"]; !widths.is_none()) {
    Shape all = widths.integers();
    if (constexpr int64_t kWidest = 64; widths.is_number()) {
      if (all[0] < 1 || all[0] > kWidest) unsupported("n-grams of {} words are not supported", all[0]);
      all.resize(all[0]);
      std::iota(all.begin(), all.end(), 1);
    }
    rows = call.context.ops.lower({.op = "StringNGrams",
                                   .attributes = {{"separator", attribute::text(" ")},
                                                  {"ngram_widths", attribute::integers(all)},
                                                  {"left_pad", attribute::text("")},
                                                  {"right_pad", attribute::text("")},
                                                  {"pad_width", attribute::integer(0)},
                                                  {"preserve_short_sequences", attribute::flag(false)}}},
                                  rows);
  }

  // Short rows are filled up from one more index at the end.
  const Value ids =
      concat({vocabulary.indices_of(rows[0]), indices({gives_indices ? 0 : vocabulary.depth()})}, 0);
  const auto bounds = [&](int64_t first) {
    return expand_dims(slice_axis(rows[1], 0, index(first), size_of(text)), 1);
  };
  const Value width = call.config().has("output_sequence_length")
                          ? index(call.config().integer("output_sequence_length"))
                          : maximum(reduce_all(ReduceFn::Max, bounds(1) - bounds(0)), 0);
  const Value places = bounds(0) + iota(width);
  return encode(call, gather(ids, select(places < bounds(1), places, size_of(ids) - 1)), vocabulary.depth(),
                call.writer().at_least(3) ? DType::I64 : call.dtype());
}

void takes_extras(Layer& layer, PartReader&) { layer.takes_extras = true; }

void prepare_text_vectorization(Layer& layer, PartReader& reader) {
  takes_extras(layer, reader);
  if (layer.config["standardize"].is<Dict>() || !layer.config["split"].is<std::string>())
    unsupported("is supported only with the built-in ways to standardise and split");
}

constexpr LayerType kCategoryLayers[] = {
    {"CategoryEncoding", category_encoding},
    {"Discretization", discretization, Masks::Own, takes_extras},
    {"HashedCrossing", hashed_crossing},
    {"Hashing", hashing},
    {"IntegerLookup StringLookup", lookup, Masks::Own, takes_extras},
    {"TextVectorization", text_vectorization, Masks::Own, prepare_text_vectorization},
};

}  // namespace

std::span<const LayerType> category_layers() { return kCategoryLayers; }

}  // namespace thaw::keras
