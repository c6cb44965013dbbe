// A plug-in with one custom op. ZeroOut(int32 x) keeps the element at its attribute preserve_index, by
// default the first, and sets the others to zero.

#include "thaw/plugin.h"

static void infer(thaw_op_call* call) {
  if (call->input_count != 1 || call->inputs[0].dtype != THAW_INT32) {
    call->fail(call, "ZeroOut takes one int32 tensor");
    return;
  }
  call->add_output(call, THAW_INT32, call->inputs[0].rank, call->inputs[0].shape);
}

static void compute(thaw_op_call* call) {
  const thaw_tensor* x = &call->inputs[0];
  const thaw_attribute* attribute = call->attribute(call, "preserve_index");
  const int64_t kept = attribute && attribute->integers ? attribute->integers[0] : 0;
  if (kept < 0 || (size_t)kept >= x->byte_size / sizeof(int32_t)) {
    call->fail(call, "preserve_index is out of range");
    return;
  }
  int32_t* y = call->add_output(call, THAW_INT32, x->rank, x->shape);
  if (y) y[kept] = ((const int32_t*)x->data)[kept];
}

static const thaw_op ops[] = {{.name = "ZeroOut", .infer = infer, .compute = compute}};

const thaw_op_library thaw_plugin = {THAW_PLUGIN_VERSION, sizeof ops / sizeof ops[0], ops};
