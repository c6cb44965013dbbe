// Ops on strings.

#include "host_ops/strings.h"

#include "frontends/tensorflow/ops/host_op.h"
#include "host_ops/encodings.h"
#include "host_ops/hashing.h"
#include "host_ops/text_values.h"
#include "ir/item_map.h"

namespace thaw::tf {
namespace {

using namespace ir;

// One result for each element of the first operand.
Values for_each_string(HostId id, const Values& operands, DType dtype, std::function<Tensor(Arguments)> run) {
  const auto run_one = [run = std::move(run)](Arguments in) { return Tensors{run(in)}; };
  return emit(Host{std::move(id), ItemMap{operands.at(0).rank(), {dtype}}, run_one}, operands);
}

host_ops::TextUnit unit_of(const OpNode& node) {
  return choice(node, "unit", {"BYTE", "UTF8_CHAR"}) == 0 ? host_ops::TextUnit::Byte
                                                          : host_ops::TextUnit::Utf8Character;
}

Values lower_as_string(const OpNode& node) {
  const bool scientific = node.flag("scientific", false);
  const bool shortest = node.flag("shortest", false);
  if (scientific && shortest) fail("numbers cannot be both scientific and shortest");
  const host_ops::NumberFormat format = {.width = node.integer("width", -1),
                                         .precision = node.integer("precision", -1),
                                         .notation = scientific ? 'e'
                                                     : shortest ? 'g'
                                                                : 'f',
                                         .flag = node.text("fill", "")};
  const bool is_decimal = is_integer(node[0].dtype()) && format.width < 0 && format.flag.empty();
  return for_each_string(is_decimal ? HostId(HostFn::ToDecimal) : "to_text", {node[0]}, DType::String,
                         [=](Arguments in) { return host_ops::to_text(in[0], format); });
}

Values lower_to_number(const OpNode& node) {
  const DType dtype = node.dtype("out_type", DType::F32);
  return for_each_string(HostFn::ParseNumbers, {node[0]}, dtype,
                         [=](Arguments in) { return host_ops::parse_numbers(in[0], dtype); });
}

Values lower_format(const OpNode& node) {
  const std::string pattern = node.text("template", "%s");
  const std::string placeholder = node.text("placeholder", "%s");
  host_ops::Strings pieces;
  for (size_t start = 0; start <= pattern.size();) {
    const size_t end =
        placeholder.empty() ? pattern.size() : std::min(pattern.find(placeholder, start), pattern.size());
    pieces.push_back(pattern.substr(start, end - start));
    start = end + std::max<size_t>(placeholder.size(), 1);
  }
  if (std::ssize(pieces) != node.input_count() + 1) {
    fail("the template has {} placeholder(s) for {} input(s)", pieces.size() - 1, node.input_count());
  }
  const int64_t edge = node.integer("summarize", 3);
  return {host_value("format", node.inputs(), {DType::String}, [=](Arguments in) {
    std::string text = pieces[0];
    for (size_t i = 0; i < in.size(); ++i) text += host_ops::summarize(in[i], edge) + pieces[i + 1];
    return Tensor::scalar(text);
  })};
}

Values lower_length(const OpNode& node) {
  const host_ops::TextUnit unit = unit_of(node);
  return for_each_string("string_lengths", {node[0]}, DType::I32,
                         [=](Arguments in) { return host_ops::lengths(in[0], unit); });
}

Values lower_strip(const OpNode& node) {
  return for_each_string("strip", {node[0]}, DType::String,
                         [](Arguments in) { return host_ops::strip(in[0]); });
}

Values lower_change_case(const OpNode& node) {
  const auto wanted = node.op() == "StringLower" ? host_ops::LetterCase::Lower : host_ops::LetterCase::Upper;
  const bool utf8 = choice(node, "encoding", {"", "utf-8"}) == 1;
  return for_each_string("change_case", {node[0]}, DType::String,
                         [=](Arguments in) { return host_ops::change_case(in[0], wanted, utf8); });
}

Values lower_substr(const OpNode& node) {
  require_same_shape(node[1], node[2], "the positions and the lengths");
  const host_ops::TextUnit unit = unit_of(node);
  return for_each_string("substrings", broadcast_together(node.inputs()), DType::String,
                         [=](Arguments in) { return host_ops::substrings(in[0], in[1], in[2], unit); });
}

Value join_last_axis(const OpNode& node, Value text) {
  return host_value(
      "join", {text}, leading_axes(DType::String, text, -1),
      [separator = node.text("separator", "")](Arguments in) { return host_ops::join(in[0], separator); });
}

Values lower_join(const OpNode& node) {
  Values parts = node.inputs();
  Value largest = node[0];
  for (const Value part : parts) largest = part.rank() > largest.rank() ? part : largest;
  for (Value& part : parts) part = part.rank() == 0 ? broadcast(part, shape_of(largest)) : part;
  return {join_last_axis(node, stack(parts, -1))};
}

// The axis that is listed first varies fastest within a result.
Values lower_reduce_join(const OpNode& node) {
  const Value text = node[0];
  std::vector<int> joined;
  Values kept_sizes = sizes_of(text);
  for (const int64_t axis : node.constant_integers(1)) {
    joined.insert(joined.begin(), normalize_axis(axis, text.rank()));
    kept_sizes[joined.front()] = index(1);
  }
  std::vector<int> order = axis_range(0, text.rank());
  std::erase_if(order,
                [&](int axis) { return std::find(joined.begin(), joined.end(), axis) != joined.end(); });
  const auto kept = static_cast<int>(order.size());
  order.insert(order.end(), joined.begin(), joined.end());
  const Value result = join_last_axis(node, merge_axes(transpose(text, order), kept, text.rank()));
  return {node.flag("keep_dims", false) ? reshape(result, make_shape(kept_sizes)) : result};
}

Values lower_segment_join(const OpNode& node) {
  const int leading = node[1].rank();
  const Value text = with_rank_at_least(node[0], leading, "the strings");
  for (int axis = 0; axis < leading; ++axis)
    require_same_size(text, axis, node[1], axis, "the strings' and ids' sizes");
  const Value rows = reshape(text, make_shape({size_of(node[1]), count_of(text, leading, text.rank())}));
  const Value count = as_index(node[2]);
  const Value joined =
      host_value("join_segments", {rows, flatten(node[1]), count}, {DType::String, {Size(count), {rows, 1}}},
                 [separator = node.text("separator", "")](Arguments in) {
                   return host_ops::join_segments(in[0], in[1], in[2].item<int64_t>(), separator);
                 });
  return {reshape(joined, make_shape({count, shape_of(text, leading, text.rank())}))};
}

Values lower_split(const OpNode& node) {
  const bool at_bytes = node.op() == "StringSplit";
  const bool skip_empty = node.flag("skip_empty", true);
  const int64_t limit = node.integer("maxsplit", -1);
  return host_values("split", {node[0], node[1]}, sparse_results(DType::String, 2), [=](Arguments in) {
    const auto& separator = in[1].item<std::string>();
    return at_bytes ? host_ops::split_at_bytes(in[0], separator, skip_empty)
                    : host_ops::split_at_separator(in[0], separator, limit);
  });
}

Values lower_ngrams(const OpNode& node) {
  const host_ops::NgramOptions options = {.widths = node.list("ngram_widths").integers,
                                          .separator = node.text("separator"),
                                          .left_pad = node.text("left_pad"),
                                          .right_pad = node.text("right_pad"),
                                          .pad_width = node.integer("pad_width"),
                                          .keep_short = node.flag("preserve_short_sequences")};
  return host_values("ngrams", {node[0], node[1]},
                     {{DType::String, {kUnknown}}, shaped_like(node[1].dtype(), node[1])},
                     [=](Arguments in) { return host_ops::ngrams(in[0], in[1], options); });
}

// The pattern is an attribute, or else the second input. It is compiled once if it is known before the run.
class Pattern {
 public:
  explicit Pattern(const OpNode& node) {
    if (node.op().starts_with("Static")) {
      compiled_.emplace(node.text("pattern"));
    } else if (const Tensor* pattern = node[1].constant()) {
      compiled_.emplace(pattern->item<std::string>());
    }
  }

  host_ops::Regex get(Arguments in) const {
    return compiled_ ? *compiled_ : host_ops::Regex(in[1].item<std::string>());
  }

 private:
  std::optional<host_ops::Regex> compiled_;
};

Values lower_regex_match(const OpNode& node) {
  return for_each_string(
      "regex_match", node.inputs(0, node.op().starts_with("Static") ? 1 : 2), DType::Bool,
      [pattern = Pattern(node)](Arguments in) { return pattern.get(in).full_match(in[0]); });
}

Values lower_regex_replace(const OpNode& node) {
  const bool is_static = node.op().starts_with("Static");
  const Values operands =
      is_static ? Values{node[0], constant(Tensor::scalar(node.text("rewrite")))} : node.inputs(0, 3);
  const bool everywhere = node.flag("replace_global", true);
  return for_each_string("regex_replace", operands, DType::String,
                         [=, pattern = Pattern(node)](Arguments in) {
                           return pattern.get(in).replace(in[0], in.back().item<std::string>(), everywhere);
                         });
}

Values lower_hash_bucket(const OpNode& node) {
  host_ops::StringHash hash;
  if (node.op() == "StringToHashBucket") hash.function = host_ops::StringHash::Function::Murmur;
  if (node.op() == "StringToHashBucketStrong") {
    const std::vector<int64_t>& key = node.list("key").integers;
    if (key.size() != 2) fail("the key must have 2 parts, not {}", key.size());
    hash = {host_ops::StringHash::Function::Sip,
            {static_cast<uint64_t>(key[0]), static_cast<uint64_t>(key[1])}};
  }
  const int64_t count = node.integer("num_buckets");
  return for_each_string("hash_buckets", {node[0]}, DType::I64,
                         [=](Arguments in) { return host_ops::hash_buckets(in[0], hash, count); });
}

Values lower_fingerprint(const OpNode& node) {
  return {host_value("fingerprint", {node[0], node[1]}, leading_axes(DType::U8, node[0], 1, {8}),
                     [](Arguments in) {
                       const auto& method = in[1].item<std::string>();
                       if (method != "farmhash64") fail("{} is not a fingerprint method", quote(method));
                       return host_ops::fingerprint_rows(in[0]);
                     })};
}

host_ops::BadCharacters bad_characters_of(const OpNode& node) {
  const int64_t replacement = node.integer("replacement_char", 0xFFFD);
  if (replacement < 0 || replacement > 0x10FFFF) fail("the replacement, {}, is not a character", replacement);
  return {
      static_cast<host_ops::BadCharacters::Action>(choice(node, "errors", {"replace", "ignore", "strict"})),
      static_cast<int32_t>(replacement), node.flag("replace_control_characters", false)};
}

// (row splits, code points, offsets).
Values decode_characters(const OpNode& node) {
  const std::vector<Result> results = {
      {DType::I64, {Size(size_of(node[0]) + 1)}}, {DType::I32, {kUnknown}}, {DType::I64, {kUnknown}}};
  return host_values("decode_characters", {node[0]}, results,
                     [encoding = node.text("input_encoding"), bad = bad_characters_of(node)](Arguments in) {
                       return host_ops::decode_characters(in[0], encoding, bad);
                     });
}

Value encode_characters(const OpNode& node, Value code_points, Value splits) {
  const Size rows(size_of(with_rank(splits, 1, "the row splits"), 0) - 1);
  return host_value("encode_characters", {code_points, splits}, {DType::String, {rows}},
                    [encoding = node.text("output_encoding"), bad = bad_characters_of(node)](Arguments in) {
                      return host_ops::encode_characters(in[0], in[1], encoding, bad);
                    });
}

Values lower_unicode_decode(const OpNode& node) {
  Values results = decode_characters(node);
  results[0] = cast(results[0], node.dtype("Tsplits", DType::I64));
  if (node.op() == "UnicodeDecode") results.pop_back();
  return results;
}

Values lower_unicode_transcode(const OpNode& node) {
  const Values decoded = decode_characters(node);
  return {reshape(encode_characters(node, decoded[1], decoded[0]), shape_of(node[0]))};
}

Values lower_encode_base64(const OpNode& node) {
  return for_each_string(
      "encode_base64", {node[0]}, DType::String,
      [pad = node.flag("pad", false)](Arguments in) { return host_ops::encode_base64(in[0], pad); });
}

Values lower_decode_base64(const OpNode& node) {
  return for_each_string("decode_base64", {node[0]}, DType::String,
                         [](Arguments in) { return host_ops::decode_base64(in[0]); });
}

Values lower_decode_raw(const OpNode& node) {
  const DType dtype = node.dtype("out_type");
  const bool little_endian = node.flag("little_endian", true);
  const bool is_padded = node.op() == "DecodePaddedRaw";
  const Size count = is_padded ? Size(as_index(node[1]) / static_cast<double>(size_of(dtype))) : kUnknown;
  return {host_value("decode_raw", node.inputs(), shaped_like(dtype, node[0], {count}), [=](Arguments in) {
    const auto length = is_padded ? std::optional(host_ops::integer_of(in[1], "the length")) : std::nullopt;
    return host_ops::decode_raw(in[0], dtype, little_endian, length);
  })};
}

Values lower_decode_csv(const OpNode& node) {
  const std::string delimiter = node.text("field_delim", ",");
  if (delimiter.size() != 1) fail("the delimiter must be one byte, not {}", quote(delimiter));
  const host_ops::CsvOptions options = {delimiter[0], node.flag("use_quote_delim", true),
                                        node.text("na_value", ""), node.list("select_cols").integers};
  const Value records = node[0];
  std::vector<Result> columns;
  for (const Value fallback : node.inputs(1)) columns.push_back(shaped_like(fallback.dtype(), records));
  return host_values("parse_csv", node.inputs(), columns,
                     [=](Arguments in) { return host_ops::parse_csv(in[0], in.subspan(1), options); });
}

constexpr OpEntry kOps[] = {
    {"AsString", lower_as_string},
    {"StringToNumber", lower_to_number},
    {"StringFormat", lower_format},
    {"StringLength", lower_length},
    {"StringStrip", lower_strip},
    {"StringLower StringUpper", lower_change_case},
    {"Substr", lower_substr},
    {"StringJoin", lower_join},
    {"ReduceJoin", lower_reduce_join},
    {"UnsortedSegmentJoin", lower_segment_join},
    {"StringSplit StringSplitV2", lower_split, "indices values shape"},
    {"StringNGrams", lower_ngrams, "ngrams ngrams_splits"},
    {"RegexFullMatch StaticRegexFullMatch", lower_regex_match},
    {"RegexReplace StaticRegexReplace", lower_regex_replace},
    {"StringToHashBucket StringToHashBucketFast StringToHashBucketStrong", lower_hash_bucket},
    {"Fingerprint", lower_fingerprint},
    {"UnicodeDecode", lower_unicode_decode, "row_splits char_values"},
    {"UnicodeDecodeWithOffsets", lower_unicode_decode, "row_splits char_values char_to_byte_starts"},
    {"UnicodeEncode",
     [](const OpNode& node) -> Values { return {encode_characters(node, node[0], node[1])}; }},
    {"UnicodeTranscode", lower_unicode_transcode},
    {"EncodeBase64", lower_encode_base64},
    {"DecodeBase64", lower_decode_base64},
    {"DecodeRaw DecodePaddedRaw", lower_decode_raw},
    {"DecodeCSV", lower_decode_csv},
};

}  // namespace

OpTable string_ops() { return kOps; }

}  // namespace thaw::tf
