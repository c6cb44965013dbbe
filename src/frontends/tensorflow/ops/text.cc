// The ops of TF Text that BERT's preprocessing and the sentence encoders use.

#include "frontends/tensorflow/ops/sparse.h"
#include "frontends/tensorflow/ops/tables.h"
#include "host_ops/sentencepiece.h"
#include "host_ops/strings.h"
#include "host_ops/tokens.h"
#include "host_ops/unicode.h"
#include "host_ops/wordpiece.h"
#include "ir/item_map.h"

namespace thaw::tf {
namespace {

using namespace ir;
using host_ops::NormalForm;

Value map_items(HostId id, Value x, DType dtype, std::function<Tensor(const Tensor&)> map) {
  const auto run = [map = std::move(map)](Arguments in) { return Tensors{map(in[0])}; };
  return apply(Host{std::move(id), ItemMap{x.rank(), {dtype}}, run}, {x});
}

Value normalize(Value text, NormalForm form) {
  return map_items("normalize", text, DType::String,
                   [=](const Tensor& x) { return host_ops::normalize(x, form); });
}

Values lower_normalize(const OpNode& node) {
  constexpr std::string_view kForms[] = {"NFC", "NFD", "NFKC", "NFKD"};
  std::string name = node.text("normalization_form");
  for (char& letter : name) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  const auto* found = std::ranges::find(kForms, name);
  if (found == std::end(kForms)) fail("{} is not a normal form", quote(name));
  return {normalize(node[0], static_cast<NormalForm>(found - kForms))};
}

Values lower_script(const OpNode& node) {
  return {map_items("script", node[0], DType::I32, [](const Tensor& characters) {
    Tensor scripts(DType::I32, characters.shape());
    std::ranges::transform(characters.values<int32_t>(), scripts.data<int32_t>(), host_ops::script_of);
    return scripts;
  })};
}

Values lower_bert_normalize(const OpNode& node) {
  const bool with_offsets = node.flag("get_offsets", false);
  const std::vector<Result> results = {shaped_like(DType::String, node[0]),
                                       {DType::I64, {kUnknown}},
                                       {DType::I64, {Size(size_of(node[0]) + 1)}}};
  return host_values("normalize_for_bert", node.inputs(0, 2), results,
                     [=](Arguments in) { return host_ops::normalize_for_bert(in[0], in[1], with_offsets); });
}

// Tokenizers

struct Tokenized {
  Value texts, ids, starts, ends, row_splits;
};

// There is a row for each string of the first operand, unless `rows` says otherwise.
Tokenized tokenize(HostId id, const Values& operands, std::function<Tensors(Arguments)> run,
                   Effect effect = Effect::None, std::optional<Size> rows = {}) {
  const Result numbers = {DType::I64, {kUnknown}};
  const Result splits = {DType::I64, {rows ? *rows : Size(size_of(operands[0]) + 1)}};
  const Values parts =
      host_values(std::move(id), operands, {{DType::String, {kUnknown}}, numbers, numbers, numbers, splits},
                  std::move(run), effect);
  return {parts[0], parts[1], parts[2], parts[3], parts[4]};
}

Values lower_regex_split(const OpNode& node) {
  const host_ops::Regex separator(node.constant(1).item<std::string>()),
      kept(node.constant(2).item<std::string>());
  const Tokenized t =
      tokenize("regex_split", {node[0]}, [=](Arguments in) { return separator.split(in[0], kept); });
  return {t.texts, t.starts, t.ends, t.row_splits};
}

Values lower_whitespace(const OpNode& node) {
  const Tokenized t = tokenize("split_at_characters", node.inputs(0, 2), [](Arguments in) {
    return host_ops::split_at_characters(in[0], in[1].item<std::string>());
  });
  return {t.texts, t.row_splits, cast(t.starts, DType::I32), cast(t.ends, DType::I32)};
}

Values lower_split_characters(const OpNode& node) {
  const bool by_script = node.op().starts_with("UnicodeScript"), keeps = node.flag("keep_whitespace", false);
  const Result offsets = {DType::I64, {kUnknown}};
  const DType splits = node[1].dtype();
  return host_values(
      "split_characters", node.inputs(0, 2),
      {{DType::I32, {kUnknown}}, {splits, {kUnknown}}, offsets, offsets, shaped_like(splits, node[1])},
      [=](Arguments in) {
        return by_script ? host_ops::split_by_script(in[0], in[1], keeps)
                         : host_ops::split_at_whitespace(in[0], in[1]);
      });
}

Value row_lengths(Value splits) {
  const Value count = size_of(splits, 0) - 1;
  return slice_axis(splits, 0, index(1), count) - slice_axis(splits, 0, index(0), count);
}

Values lower_wordpiece(const OpNode& node) {
  host_ops::WordpieceOptions options = {.suffix_mark = node.text("suffix_indicator"),
                                        .most_word_bytes = node.integer("max_bytes_per_word"),
                                        .most_piece_characters = node.integer("max_chars_per_token", 0),
                                        .splits_unknown = node.flag("split_unknown_characters", false)};
  if (node.flag("use_unknown_token")) options.unknown = node.text("unknown_token");
  const auto run = [options, table = table_of(node, 1)](Arguments in) {
    return host_ops::wordpieces(in[0], *table, options);
  };
  const Tokenized t = tokenize("wordpieces", {node[0]}, run, Effect::Reads);
  const bool gives_splits = choice(node, "output_row_partition_type", {"row_lengths", "row_splits"}) == 1;
  return {t.texts, gives_splits ? t.row_splits : row_lengths(t.row_splits), t.starts, t.ends};
}

Values lower_fast_wordpiece(const OpNode& node) {
  const Tokenized t = tokenize("fast_wordpieces", node.inputs(0, 2),
                               [](Arguments in) { return host_ops::fast_wordpieces(in[0], in[1]); });
  return {t.texts, t.ids, t.row_splits, t.starts, t.ends};
}

Result one_string_a_row(Value row_splits) { return {DType::String, {Size(size_of(row_splits) - 1)}}; }

Values lower_join_wordpieces(const OpNode& node) {
  return {host_value("join_wordpieces", node.inputs(0, 3), one_string_a_row(node[1]),
                     [](Arguments in) { return host_ops::join_wordpieces(in[0], in[1], in[2]); })};
}

// SentencePiece

struct PieceModel : Resource, host_ops::SentencePiece {
  using SentencePiece::SentencePiece;
};

std::shared_ptr<const PieceModel> model_of(const OpNode& node) {
  auto model = std::dynamic_pointer_cast<PieceModel>(node.resource(0));
  if (!model) fail("the first input is not a SentencePiece model");
  return model;
}

Values lower_model(const OpNode& node) {
  node.define_resource([&] { return std::make_shared<PieceModel>(node.text("model", "")); });
  return {};
}

Values lower_sentencepiece(const OpNode& node) {
  const bool lists = node.flag("return_nbest", false);
  const auto run = [lists, model = model_of(node)](Arguments in) {
    return model->tokenize(in[0], in[1], in[2], lists,
                           {in[3].item<bool>(), in[4].item<bool>(), in[5].item<bool>()});
  };
  // Drawing among candidates gives another result each time.
  const Tokenized t = tokenize("sentencepieces", node.inputs(1, 6), run, Effect::Reads,
                               lists ? std::optional<Size>(kUnknown) : std::nullopt);
  return {node.dtype("out_type", DType::I32) == DType::String ? t.texts : cast(t.ids, DType::I32),
          cast(t.row_splits, node.dtype("Tsplits", DType::I64)), t.starts, t.ends};
}

Values lower_detokenize(const OpNode& node) {
  return {host_value("join_sentencepieces", {node[1], node[2], node[5]}, one_string_a_row(node[2]),
                     [model = model_of(node)](Arguments in) {
                       return model->detokenize(in[0], in[1], in[2].item<bool>());
                     })};
}

Values lower_piece_ids(const OpNode& node) {
  return {map_items("piece_ids", node[1], DType::I32,
                    [model = model_of(node)](const Tensor& x) { return model->ids_of(x); })};
}

Values lower_id_pieces(const OpNode& node) {
  return {map_items("id_pieces", node[1], DType::String,
                    [model = model_of(node)](const Tensor& x) { return model->pieces_of(x); })};
}

// Trimming

Values lower_trim(const OpNode& node) {
  const auto count = static_cast<int>(output_count(node, "N", 1));
  const Values values = node.inputs(1, count), splits = node.inputs(1 + count, count);
  std::vector<Result> results;
  for (const Value own : splits) results.push_back(shaped_like(DType::I64, own));
  const Values trimmed = host_values("trim_in_turns", node.inputs(), results, [count](Arguments in) {
    return host_ops::trim_in_turns(in.subspan(1, count), in.subspan(1 + count, count),
                                   host_ops::integer_of(in[0], "the length"));
  });
  Values outputs;
  for (int i = 0; i < count; ++i) {
    const Value rows = row_ids(splits[i], values[i]);
    const Value places = iota(size_of(values[i])) - gather(cast(splits[i], DType::I64), rows);
    const Value is_kept = places < gather(row_lengths(trimmed[i]), rows);
    outputs.push_back(node.op().ends_with("Masks") ? is_kept : gather_nd(values[i], non_zero(is_kept)));
  }
  for (int i = 0; i < count; ++i) outputs.push_back(cast(trimmed[i], splits[i].dtype()));
  return outputs;
}

using N = const OpNode&;

constexpr OpEntry kOps[] = {
    {"CaseFoldUTF8", [](N n) -> Values { return {normalize(n[0], NormalForm::Folded)}; }},
    {"NormalizeUTF8", lower_normalize},
    {"UnicodeScript", lower_script},
    {"FastBertNormalize", lower_bert_normalize, "output_values output_offsets output_row_splits"},
    {"RegexSplitWithOffsets", lower_regex_split, "tokens begin_offsets end_offsets row_splits"},
    {"TFText>WhitespaceTokenizeWithOffsetsV2", lower_whitespace,
     "output_tokens output_row_splits output_start_offsets output_end_offsets"},
    {"WhitespaceTokenizeWithOffsets UnicodeScriptTokenizeWithOffsets", lower_split_characters,
     "output_values output_values_inner_splits output_offset_starts output_offset_limits "
     "output_outer_splits"},
    {"WordpieceTokenizeWithOffsets", lower_wordpiece,
     "output_values output_row_lengths start_values limit_values"},
    {"FastWordpieceTokenizeWithOffsets", lower_fast_wordpiece,
     "output_subwords output_ids output_row_splits start_values end_values"},
    {"TFText>FastWordpieceDetokenize", lower_join_wordpieces},
    {"SentencepieceOp", lower_model},
    {"SentencepieceTokenizeOp", lower_sentencepiece, "output_values output_splits"},
    {"SentencepieceTokenizeWithOffsetsOp", lower_sentencepiece,
     "output_values output_splits output_offset_starts output_offset_limits"},
    {"SentencepieceDetokenizeOp", lower_detokenize},
    {"SentencepieceVocabSizeOp", [](N n) -> Values { return {scalar(DType::I32, model_of(n)->size())}; }},
    {"SentencepieceStringToIdOp", lower_piece_ids},
    {"SentencepieceIdToStringOp", lower_id_pieces},
    {"TFText>RoundRobinTrim", lower_trim, "values*N row_splits*N"},
    {"TFText>RoundRobinGenerateMasks", lower_trim, "masks*N"},
};

}  // namespace

OpTable text_ops() { return kOps; }

}  // namespace thaw::tf
