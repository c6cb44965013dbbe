#pragma once

// The module that wraps SentencePiece. Debian's library has a copy of protobuf inside, under the same names
// as the one that Thaw links, so it is loaded apart and prefers its own symbols.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace thaw::sentencepiece {

struct Piece {
  std::string text;
  int32_t id;
  int64_t start, end;  // Bytes of the sentence.
};
using Pieces = std::vector<Piece>;

struct Choice {
  int candidates = 0;  // 0 or 1 for the best split, and negative for all of them.
  float alpha = 1;     // Smooths the odds of the candidates.
  bool lists = false;  // Whether to give every candidate, and not to draw one.
};

// Thread-safe once it is loaded. A string that is returned is an error, unless it is empty.
class Model {
 public:
  virtual ~Model() = default;

  virtual std::string load(std::string_view proto) = 0;

  virtual std::string encode(std::string_view sentence, Choice choice, std::vector<Pieces>& splits) const = 0;
  virtual std::string decode(const std::vector<int>& ids, std::string& sentence) const = 0;
  virtual std::string decode(const std::vector<std::string>& pieces, std::string& sentence) const = 0;

  virtual int size() const = 0;
  virtual int id_of(std::string_view piece) const = 0;
  virtual const std::string& piece_of(int id) const = 0;
  virtual int start_id() const = 0;  // Negative if there is none.
  virtual int end_id() const = 0;
};

}  // namespace thaw::sentencepiece

// The caller owns the result.
extern "C" __attribute__((visibility("default"))) thaw::sentencepiece::Model* thaw_sentencepiece_v1();
