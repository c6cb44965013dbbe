#pragma once

// Lowers a outline into the current trace.

#include "frontends/tensorflow/import/context.h"

namespace thaw::tf {

// Returns an item, never a reference, for each of the outline's results.
Items walk(Context& context, const Outline& outline, const Items& feeds);

// Inlines a function. Returns its outputs, of which the unwanted are absent, and then one more item: the
// obstacle, if any, to its effects.
Items call(Context& context, Function& function, const Items& arguments, const std::vector<bool>& wanted);

Function& function_of(const OpNode& node, const FunctionName& name);
Function& function_of(const OpNode& node, std::string_view key);  // The one that an attribute names.

// The lowering of a node that names a function in its `f` attribute or as its op.
Values lower_call(const OpNode& node);

// Which of `count` outputs are used.
std::vector<bool> wanted_outputs(const Scope& scope, size_t count);

// Makes what call() returned the outputs of the node.
Values finish_call(Scope& scope, Items results);

}  // namespace thaw::tf
