#pragma once

// Sizes with identity: a number times some unknowns, such as 12 × batch × length.

#include <optional>
#include <span>
#include <vector>

#include "ir/kinds.h"

namespace thaw::passes {

class SymbolicSize {
 public:
  SymbolicSize(int64_t number) : factor_(number) {}

  static SymbolicSize batch() { return {1, {kBatch}}; }  // At least 1.
  static SymbolicSize unknown(int number) { return {1, {kFirstNamed + number}}; }

  // Some number that the batch has no bearing on. It is not known to equal any other.
  static SymbolicSize opaque() { return {1, {kOpaque}}; }

  // Any other function of the batch's size. Its square will stand for them all.
  static SymbolicSize tainted() { return {1, {kBatch, kBatch, kOpaque}}; }

  std::optional<int64_t> number() const { return symbols_.empty() ? std::optional(factor_) : std::nullopt; }

  // 0 if it does not depend on the batch's size, and 1 if it is a multiple of that.
  int batch_degree() const;

  bool surely_equals(const SymbolicSize& other) const;

  // Whether they are spelled alike.
  bool operator==(const SymbolicSize&) const = default;

  friend SymbolicSize operator*(const SymbolicSize& a, const SymbolicSize& b);

  // Nothing unless the division is exact whatever the unknowns are.
  std::optional<SymbolicSize> divided_by(const SymbolicSize& divisor) const;

  // The result of integer arithmetic, as exactly as it can be told.
  static SymbolicSize of(ir::BinaryFn fn, const SymbolicSize& a, const SymbolicSize& b);
  static SymbolicSize of(ir::CompareFn fn, const SymbolicSize& a, const SymbolicSize& b);

  // Some function of them.
  static SymbolicSize any_of(const SymbolicSize& a, const SymbolicSize& b) {
    return a.batch_degree() + b.batch_degree() > 0 ? tainted() : opaque();
  }

 private:
  enum : uint8_t { kBatch, kOpaque, kFirstNamed };

  SymbolicSize(int64_t factor, std::vector<int> symbols) : factor_(factor), symbols_(std::move(symbols)) {}

  bool is_opaque() const;
  std::optional<int64_t> lower_bound() const;
  bool is_at_least(const SymbolicSize& other, int64_t margin = 0) const;

  int64_t factor_;
  std::vector<int> symbols_;  // Sorted.
};

SymbolicSize product_of(std::span<const SymbolicSize> sizes);

}  // namespace thaw::passes
