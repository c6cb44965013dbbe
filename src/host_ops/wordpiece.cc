#include "host_ops/wordpiece.h"

#include "host_ops/double_array.h"
#include "host_ops/tokens.h"
#include "host_ops/unicode.h"
#include "host_ops/utf8.h"
#include "io/flat_table.h"

namespace thaw::host_ops {
namespace {

// Where each character ends.
Integers character_ends(std::string_view word) {
  Integers ends;
  for (std::string_view rest = word; !rest.empty(); ends.push_back(rest.data() - word.data()))
    take_utf8(rest);
  return ends;
}

// Returns whether the whole word could be cut.
bool cut_by_table(std::string_view word, const Table& vocabulary, const WordpieceOptions& options,
                  Tokens& tokens) {
  const Integers ends = character_ends(word);
  const int64_t count = std::ssize(ends);
  const Tensor absent = convert(Tensor::scalar<int64_t>(-1), vocabulary.definition().value_dtype);
  Tensor key(DType::String, {});
  std::string& piece = *key.data<std::string>();
  for (int64_t first = 0, last = 0; first < count; first = last + 1) {
    const int64_t start = first == 0 ? 0 : ends[first - 1];
    const auto is_known = [&] {
      piece.assign(first == 0 ? "" : options.suffix_mark).append(word, start, ends[last] - start);
      return integer_of(vocabulary.find(key, absent), "a token's id") != -1;
    };
    const int64_t longest = options.most_piece_characters > 0 ? options.most_piece_characters : count;
    last = first + std::min(longest, count - first) - 1;
    bool is_found = is_known();
    for (; !is_found && last > first; is_found = is_known()) --last;
    if (!is_found && !options.splits_unknown) return false;
    if (!is_found && options.unknown)
      piece.assign(first == 0 ? "" : options.suffix_mark).append(*options.unknown);
    tokens.add(piece, start, ends[last]);
  }
  return true;
}

std::string_view model_bytes(const Tensor& model) {
  if (model.dtype() != DType::U8) fail("the tokenizer's model must be uint8");
  return {reinterpret_cast<const char*>(model.bytes()), model.byte_size()};
}

// The model also has failure links, which save going back over a few bytes. The pieces are the same without.
struct FastVocabulary {
  enum Slot {
    kTrie = 0,
    kSuffixRoot = 3,
    kMostBytes,
    kSuffixMark,
    kUnknown,
    kUnknownId,
    kFindsWords = 10,
    kCanJoin,
    kPieces,
    kAreSuffixes
  };

  explicit FastVocabulary(const io::FlatTable& model)
      : trie(model.bytes(kTrie, sizeof(uint32_t))),
        suffix_root(model.scalar<uint32_t>(kSuffixRoot)),
        most_word_bytes(model.scalar<int32_t>(kMostBytes)),
        suffix_mark(model.text(kSuffixMark)),
        unknown(model.text(kUnknown)),
        unknown_id(model.scalar<int32_t>(kUnknownId)),
        finds_words(model.scalar<uint8_t>(kFindsWords)) {}

  // Of the bytes [start, end).
  void cut_word(std::string_view text, int64_t start, int64_t end, Tokens& tokens) const {
    const int64_t before = tokens.size();
    for (int64_t at = start; at < end;) {
      uint32_t node = at == start ? 0 : suffix_root;
      int64_t reach = at, id = 0;
      for (int64_t i = at; i < end && end - start <= most_word_bytes && trie.step(node, text[i]); ++i) {
        if (const auto entry = trie.value(node))
          std::tie(reach, id) = std::pair(i + 1, *entry >> 8 & 0x3FFFFF);
      }
      if (reach == at) {
        tokens.truncate(before);
        return tokens.add(unknown, start, end, unknown_id);
      }
      const std::string piece = std::string(at == start ? "" : suffix_mark).append(text, at, reach - at);
      tokens.add(id == unknown_id ? unknown : piece, at, reach, id);
      at = reach;
    }
  }

  void cut_sentence(std::string_view text, Tokens& tokens) const {
    int64_t start = 0;
    for (std::string_view rest = text; finds_words && !rest.empty();) {
      const int64_t end = rest.data() - text.data();
      const int32_t character = take_utf8(rest);
      const bool is_space = is_whitespace(character);
      if (!is_space && !stands_alone(character)) continue;
      cut_word(text, start, end, tokens);
      start = rest.data() - text.data();
      if (!is_space) cut_word(text, end, start, tokens);
    }
    cut_word(text, start, std::ssize(text), tokens);
  }

  DoubleArray trie;  // A value has a piece's id from its eighth bit on.
  uint32_t suffix_root;
  int64_t most_word_bytes;
  std::string suffix_mark, unknown;
  int64_t unknown_id;
  bool finds_words;
};

}  // namespace

Tensors wordpieces(const Tensor& words, const Table& vocabulary, const WordpieceOptions& options) {
  return tokenize(words, 150, [&](int64_t row, Tokens& tokens) {
    const std::string& word = words.data<std::string>()[row];
    const std::string& substitute = options.unknown ? *options.unknown : word;
    const int64_t before = tokens.size();
    if (std::ssize(word) > options.most_word_bytes) {
      tokens.add(substitute, 0, std::ssize(substitute));  // That is the end that TF Text gives.
    } else if (!cut_by_table(word, vocabulary, options, tokens)) {
      tokens.truncate(before);
      tokens.add(substitute, 0, std::ssize(word));
    }
    tokens.end_row();
  });
}

Tensors fast_wordpieces(const Tensor& text, const Tensor& model) {
  const FastVocabulary vocabulary(io::FlatBuffer(model_bytes(model)).root());
  return tokenize(text, 40, [&](int64_t row, Tokens& tokens) {
    vocabulary.cut_sentence(text.data<std::string>()[row], tokens);
    tokens.end_row();
  });
}

Tensor join_wordpieces(const Tensor& ids, const Tensor& row_splits, const Tensor& model) {
  using enum FastVocabulary::Slot;
  io::FlatBuffer buffer(model_bytes(model));
  const io::FlatTable table = buffer.root();
  if (table.scalar<uint8_t>(kCanJoin) == 0) fail("the tokenizer was made without support_detokenization");
  const std::string_view are_suffixes = table.bytes(kAreSuffixes);
  const Integers given = integers_of(ids, "the ids"), splits = row_splits_of(row_splits, ids.size());
  Strings sentences(splits.size() - 1);
  for (size_t row = 0; row < sentences.size(); ++row) {
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
      if (given[i] < 0 || given[i] >= std::ssize(are_suffixes)) fail("{} is not the id of a piece", given[i]);
      const bool is_first = i == splits[row], is_suffix = are_suffixes[given[i]] != 0;
      if (is_first == is_suffix) sentences[row] += is_first ? table.bytes(kSuffixMark) : " ";
      sentences[row] += table.text_at(kPieces, given[i]);
    }
    claimed(sentences[row]);
  }
  return string_vector(std::move(sentences));
}

Tensors normalize_for_bert(const Tensor& text, const Tensor& model, bool with_offsets) {
  enum Slot { kTrie = 1, kEntryOfZero, kReplacements };
  constexpr uint32_t kIsReplaced = 1 << 30;
  io::FlatBuffer buffer(model_bytes(model));
  const io::FlatTable table = buffer.root();
  const DoubleArray trie(table.bytes(kTrie, sizeof(uint32_t)));
  const std::string_view replacements = table.bytes(kReplacements);
  const auto replacement_of = [&](int32_t character,
                                  std::string_view bytes) -> std::optional<std::string_view> {
    if (character == kNoCharacter) return {};
    const uint32_t entry =
        character == 0 ? table.scalar<uint32_t>(kEntryOfZero) : trie.find(bytes).value_or(0);
    if ((entry & kIsReplaced) == 0) return {};
    return replacements.substr(std::min<size_t>(entry >> 6 & 0xFFFFFF, replacements.size()), entry & 0x3F);
  };

  Tensor results(DType::String, text.shape());
  Integers offsets, splits = {0};
  for (int64_t row = 0; row < text.size(); ++row) {
    const std::string& item = claimed(text.data<std::string>()[row]);
    for (std::string_view rest = item; !rest.empty();) {
      const char* const start = rest.data();
      const int32_t character = take_utf8(rest);
      const std::string_view bytes(start, rest.data());
      const std::optional<std::string_view> replacement = replacement_of(character, bytes);
      results.data<std::string>()[row] += replacement.value_or(bytes);
      for (size_t i = 0; with_offsets && i < replacement.value_or(bytes).size(); ++i)
        offsets.push_back(start - item.data() + static_cast<int64_t>(replacement ? 0 : i));
    }
    if (with_offsets) offsets.push_back(std::ssize(item));
    splits.push_back(std::ssize(offsets));
  }
  return {results, integer_vector(offsets), integer_vector(splits)};
}

}  // namespace thaw::host_ops
