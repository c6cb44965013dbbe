#include "passes/symbolic_size.h"

#include <algorithm>

namespace thaw::passes {

int SymbolicSize::batch_degree() const { return static_cast<int>(std::ranges::count(symbols_, kBatch)); }

bool SymbolicSize::is_opaque() const { return std::ranges::count(symbols_, kOpaque) > 0; }

bool SymbolicSize::surely_equals(const SymbolicSize& other) const { return *this == other && !is_opaque(); }

std::optional<int64_t> SymbolicSize::lower_bound() const {
  if (symbols_.empty()) return factor_;
  if (is_opaque() || factor_ < 0) return {};
  return batch_degree() == std::ssize(symbols_) ? factor_ : 0;
}

// No tensor has a size beyond the largest int32, which is how models spell "to the end".
bool SymbolicSize::is_at_least(const SymbolicSize& other, int64_t margin) const {
  if (surely_equals(other)) return margin == 0;
  if (!other.number()) return number() >= INT32_MAX && !other.is_opaque();
  const std::optional<int64_t> least = lower_bound();
  return least && (margin == 0 ? *least >= other.factor_ : *least > other.factor_);
}

SymbolicSize operator*(const SymbolicSize& a, const SymbolicSize& b) {
  SymbolicSize product(0);
  if (__builtin_mul_overflow(a.factor_, b.factor_, &product.factor_)) return SymbolicSize::any_of(a, b);
  // Repeated squaring must not fill the memory.
  constexpr size_t kMostSymbols = 32;
  if (a.symbols_.size() + b.symbols_.size() > kMostSymbols) return SymbolicSize::any_of(a, b);
  if (product.factor_ != 0) std::ranges::merge(a.symbols_, b.symbols_, std::back_inserter(product.symbols_));
  return product;
}

std::optional<SymbolicSize> SymbolicSize::divided_by(const SymbolicSize& divisor) const {
  if (divisor.is_opaque() || divisor.factor_ <= 0 || factor_ % divisor.factor_ != 0 || batch_degree() > 1 ||
      !std::ranges::includes(symbols_, divisor.symbols_))
    return {};
  SymbolicSize quotient(factor_ / divisor.factor_);
  std::ranges::set_difference(symbols_, divisor.symbols_, std::back_inserter(quotient.symbols_));
  return quotient;
}

SymbolicSize SymbolicSize::of(ir::BinaryFn fn, const SymbolicSize& a, const SymbolicSize& b) {
  using enum ir::BinaryFn;
  if (fn == Mul) return a * b;
  if (is_additive(fn) && b == 0) return a;
  if (fn == Add && a == 0) return b;
  if (int64_t sum; is_additive(fn) && a.symbols_ == b.symbols_ && !a.is_opaque() &&
                   !(fn == Add ? __builtin_add_overflow(a.factor_, b.factor_, &sum)
                               : __builtin_sub_overflow(a.factor_, b.factor_, &sum)))
    return SymbolicSize(sum) * SymbolicSize(1, a.symbols_);
  if (fn == Div || fn == FloorDiv) return a.divided_by(b).value_or(any_of(a, b));
  if (fn == Min || fn == Max) {
    if (a.is_at_least(b)) return fn == Max ? a : b;
    if (b.is_at_least(a)) return fn == Max ? b : a;
  }
  return any_of(a, b);
}

SymbolicSize SymbolicSize::of(ir::CompareFn fn, const SymbolicSize& a, const SymbolicSize& b) {
  using enum ir::CompareFn;
  if (is_equality(fn)) {
    const bool differ = a.is_at_least(b, 1) || b.is_at_least(a, 1);
    return differ || a.surely_equals(b) ? SymbolicSize(differ == (fn == NotEqual)) : any_of(a, b);
  }
  const bool is_less = fn == Less || fn == LessEqual, is_strict = fn == Less || fn == Greater;
  const SymbolicSize &low = is_less ? a : b, &high = is_less ? b : a;
  if (high.is_at_least(low, is_strict)) return 1;
  return low.is_at_least(high, !is_strict) ? 0 : any_of(a, b);
}

SymbolicSize product_of(std::span<const SymbolicSize> sizes) {
  SymbolicSize product = 1;
  for (const SymbolicSize& size : sizes) product = product * size;
  return product;
}

}  // namespace thaw::passes
