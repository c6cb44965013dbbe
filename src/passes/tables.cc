// Quantised ops that are all functions of one 8-bit tensor, as in x * sigmoid(x), become one table.

#include "ir/quantization.h"
#include "passes/rules.h"

namespace thaw::passes {
namespace {

using namespace ir;

bool is_look_up(Value x) {
  return is_composite(*x.node, CompositeFn::LookUp) && x.node->inputs[1].constant();
}

// The operands that are not settings.
std::vector<int> places_of_tensors(const Node& old, const Values& inputs) {
  if (is_composite(old, CompositeFn::QuantizedSum)) return {0, 4};
  if (is_composite(old, CompositeFn::QuantizedProduct)) return {0, 2};
  if (is_composite(old, CompositeFn::LookUp) && is_look_up(inputs[0])) return {0};
  return {};
}

// Afresh, since the old definition may have been simplified for its own shapes.
Value rebuilt(const Node& old, const Values& in) {
  if (is_composite(old, CompositeFn::LookUp)) return look_up(in[0], in[1]);
  if (is_composite(old, CompositeFn::QuantizedProduct))
    return quantized_product(in[0], integer_of(in[1]), in[2], integer_of(in[3]), requantization_of(old));
  Term a = term_of(old, 0), b = term_of(old, 1);
  a.integers = in[0];
  b.integers = in[4];
  return quantized_sum(a, b, requantization_of(old));
}

}  // namespace

Value tabulate(const Node& old, const Values& inputs) {
  const std::vector<int> places = places_of_tensors(old, inputs);
  Value source;
  for (const int place : places) {
    const Value x = inputs[place];
    if (x.constant() && x.constant()->size() == 1) continue;
    const Value own = is_look_up(x) ? x.node->inputs[0] : x;
    if ((source && source != own) || size_of(own.dtype()) != 1 || own.rank() != old.types[0].rank())
      return {};
    source = own;
  }
  if (!source) return {};

  Values operands = inputs;
  for (const int place : places) {
    const Value x = inputs[place];
    if (is_look_up(x)) operands[place] = x.node->inputs[1];
    if (x == source)
      operands[place] = cast(iota(index(256)) + static_cast<double>(range_of(x.dtype()).low), x.dtype());
  }
  return look_up(source, flatten(rebuilt(old, operands)));
}

}  // namespace thaw::passes
