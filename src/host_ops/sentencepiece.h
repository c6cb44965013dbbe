#pragma once

// SentencePiece's tokenizer, on tensors.

#include <memory>

#include "host_ops/operands.h"
#include "sentencepiece/module.h"

namespace thaw::host_ops {

// Thread-safe.
class SentencePiece {
 public:
  struct Framing {
    bool adds_start, adds_end, reverses;
  };

  explicit SentencePiece(std::string_view model_proto);

  // As Tokens::finish() gives them. `candidates` and `alphas` are scalars, or have a value for each sentence.
  // If it `lists` the candidates, each has a row.
  Tensors tokenize(const Tensor& sentences, const Tensor& candidates, const Tensor& alphas, bool lists,
                   Framing framing) const;

  // From ids or pieces.
  Tensor detokenize(const Tensor& tokens, const Tensor& row_splits, bool reverses) const;

  int32_t size() const { return model_->size(); }
  Tensor ids_of(const Tensor& pieces) const;
  Tensor pieces_of(const Tensor& ids) const;

 private:
  const std::string& piece_of(int64_t id) const;

  std::unique_ptr<sentencepiece::Model> model_;
};

}  // namespace thaw::host_ops
