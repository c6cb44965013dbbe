// Quantised ops that are all functions of one 8-bit tensor, as in x * sigmoid(x), become one table.

#include "ir/quantization.h"
#include "passes/rules.h"

namespace thaw::passes {
namespace {

using namespace ir;

bool is_look_up(Value x) {
  return is_composite(*x.node, CompositeFn::LookUp) && x.node->inputs[1].constant();
}

}  // namespace

Value tabulate(const Node& old, const Values& inputs) {
  const CompositeFn fn = old.op.get<Composite>().fn;
  // The operands that are not settings.
  std::vector<int> places;
  if (fn == CompositeFn::QuantizedSum) places = {0, 4};
  if (fn == CompositeFn::QuantizedProduct) places = {0, 2};
  if (fn == CompositeFn::LookUp && is_look_up(inputs[0])) places = {0};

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
  return look_up(source, flatten(replay(old, operands)[0]));
}

}  // namespace thaw::passes
