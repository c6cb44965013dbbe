#include "sentencepiece/module.h"

#include <sentencepiece_processor.h>

// Its header leaves this out.
namespace sentencepiece::logging {
void SetMinLogLevel(int level);  // NOLINT(readability-identifier-naming)
}

namespace thaw::sentencepiece {
namespace {

namespace library = ::sentencepiece;

std::string error_of(const library::util::Status& status) { return status.ok() ? "" : status.ToString(); }

Pieces pieces_of(const library::ImmutableSentencePieceText& split) {
  Pieces pieces;
  for (const auto& piece : split.pieces())
    pieces.push_back({piece.piece(), static_cast<int32_t>(piece.id()), piece.begin(), piece.end()});
  return pieces;
}

class Processor final : public Model {
  std::string load(std::string_view proto) override {
    return error_of(processor_.LoadFromSerializedProto(proto));
  }

  std::string encode(std::string_view sentence, Choice choice, std::vector<Pieces>& splits) const override {
    if (choice.lists) {
      library::ImmutableNBestSentencePieceText best;
      const auto status = processor_.NBestEncode(sentence, choice.candidates, best.mutable_proto());
      for (const auto& split : best.nbests()) splits.push_back(pieces_of(split));
      return error_of(status);
    }
    library::ImmutableSentencePieceText split;
    const auto status =
        choice.candidates == 0 || choice.candidates == 1
            ? processor_.Encode(sentence, split.mutable_proto())
            : processor_.SampleEncode(sentence, choice.candidates, choice.alpha, split.mutable_proto());
    splits.push_back(pieces_of(split));
    return error_of(status);
  }

  std::string decode(const std::vector<int>& ids, std::string& sentence) const override {
    return error_of(processor_.Decode(ids, &sentence));
  }

  std::string decode(const std::vector<std::string>& pieces, std::string& sentence) const override {
    return error_of(processor_.Decode(pieces, &sentence));
  }

  int size() const override { return processor_.GetPieceSize(); }
  int id_of(std::string_view piece) const override { return processor_.PieceToId(piece); }
  const std::string& piece_of(int id) const override { return processor_.IdToPiece(id); }
  int start_id() const override { return processor_.bos_id(); }
  int end_id() const override { return processor_.eos_id(); }

  library::SentencePieceProcessor processor_;
};

}  // namespace
}  // namespace thaw::sentencepiece

thaw::sentencepiece::Model* thaw_sentencepiece_v1() {
  constexpr int kFatal = 3;
  sentencepiece::logging::SetMinLogLevel(kFatal);
  return new thaw::sentencepiece::Processor;
}
