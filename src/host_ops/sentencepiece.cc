#include "host_ops/sentencepiece.h"

#include "base/module.h"
#include "host_ops/double_array.h"
#include "host_ops/tokens.h"
#include "io/wire.h"

namespace thaw::host_ops {
namespace {

sentencepiece::Model* new_model() {
  static const ModuleEntry entry =
      load_module("libthaw_sentencepiece.so", "thaw_sentencepiece_v1", Binding::OwnFirst);
  if (!entry.address) unsupported("SentencePiece cannot be loaded: {}", entry.failure);
  return reinterpret_cast<decltype(&thaw_sentencepiece_v1)>(entry.address)();
}

void expect_no_error(const std::string& error) {
  if (!error.empty()) fail("SentencePiece failed: {}", quote(error));
}

// The library trusts the maps of its normaliser and denormaliser: the size of a trie, the trie, and the
// strings that its values point into.
void expect_sound_maps(std::string_view model) {
  for (const int spec : {3, 5}) {
    for (const std::string_view normalizer : io::repeated_field(model, spec)) {
      for (std::string_view map : io::repeated_field(normalizer, 2)) {
        if (map.empty()) continue;
        const uint32_t size = io::take_fixed32(map);
        const DoubleArray trie(io::take_bytes(map, size));
        if (!trie.is_sound(map.size())) fail("the SentencePiece model's map of characters is damaged");
      }
    }
  }
}

}  // namespace

SentencePiece::SentencePiece(std::string_view model_proto) : model_(new_model()) {
  expect_sound_maps(model_proto);
  expect_no_error(model_->load(model_proto));
}

Tensors SentencePiece::tokenize(const Tensor& sentences, const Tensor& candidates, const Tensor& alphas,
                                bool lists, Framing framing) const {
  for (const Tensor* setting : {&candidates, &alphas}) {
    if (setting->rank() > 0) expect_shape(*setting, {sentences.size()}, "nbest_size or alpha");
  }
  return host_ops::tokenize(sentences, 200, [&](int64_t row, Tokens& tokens) {
    const std::string& sentence = sentences.data<std::string>()[row];
    const sentencepiece::Choice choice = {candidates.data<int32_t>()[row * candidates.rank()],
                                          alphas.data<float>()[row * alphas.rank()], lists};
    std::vector<sentencepiece::Pieces> splits;
    expect_no_error(model_->encode(sentence, choice, splits));
    for (sentencepiece::Pieces& pieces : splits) {
      const auto mark = [&](int id) { return sentencepiece::Piece{piece_of(id), id, 0, 0}; };
      if (framing.adds_start) pieces.insert(pieces.begin(), mark(model_->start_id()));
      if (framing.adds_end) pieces.push_back(mark(model_->end_id()));
      if (framing.reverses) std::ranges::reverse(pieces);
      for (auto& piece : pieces) tokens.add(std::move(piece.text), piece.start, piece.end, piece.id);
      tokens.end_row();
    }
  });
}

Tensor SentencePiece::detokenize(const Tensor& tokens, const Tensor& row_splits, bool reverses) const {
  const Integers splits = row_splits_of(row_splits, tokens.size());
  Strings sentences(splits.size() - 1);
  const auto decode = [&]<class Token>(std::span<const Token> all) {
    for (size_t row = 0; row < sentences.size(); ++row) {
      std::vector<Token> own(all.begin() + splits[row], all.begin() + splits[row + 1]);
      if (reverses) std::ranges::reverse(own);
      expect_no_error(model_->decode(own, sentences[row]));
    }
  };
  if (tokens.dtype() == DType::String) {
    decode(tokens.values<std::string>());
  } else {
    for (const int32_t id : tokens.values<int32_t>()) claimed(piece_of(id));
    decode(tokens.values<int32_t>());
  }
  return string_vector(std::move(sentences));
}

Tensor SentencePiece::ids_of(const Tensor& pieces) const {
  return map_strings<int32_t>(pieces, [&](const std::string& piece) { return model_->id_of(piece); });
}

Tensor SentencePiece::pieces_of(const Tensor& ids) const {
  Strings pieces;
  for (const int64_t id : to_integers(ids)) pieces.push_back(claimed(piece_of(id)));
  return string_vector(std::move(pieces)).reshaped(ids.shape());
}

const std::string& SentencePiece::piece_of(int64_t id) const {
  if (id < 0 || id >= size())
    fail("the SentencePiece model has {} pieces, and none with the id {}", size(), id);
  return model_->piece_of(static_cast<int>(id));
}

}  // namespace thaw::host_ops
