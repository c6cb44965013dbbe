// Ops that use all of the interface, and one that breaks its rules.

#include <string.h>

#include "thaw/plugin.h"

// Affix(text) -> (lengths, joined): each string's length, and the string followed by the attribute `suffix`.
static void infer_affix(thaw_op_call* call) {
  call->add_output(call, THAW_INT64, call->inputs[0].rank, call->inputs[0].shape);
  call->add_output(call, THAW_STRING, call->inputs[0].rank, call->inputs[0].shape);
}

static void compute_affix(thaw_op_call* call) {
  const thaw_tensor* input = &call->inputs[0];
  const thaw_string *text = input->data, suffix = call->attribute(call, "suffix")->strings[0];
  int64_t* lengths = call->add_output(call, THAW_INT64, input->rank, input->shape);
  thaw_string* joined = call->add_output(call, THAW_STRING, input->rank, input->shape);
  for (size_t i = 0; i < input->byte_size / sizeof(thaw_string); ++i) {
    char* bytes = call->allocate(call, text[i].size + suffix.size);
    memcpy(bytes, text[i].data, text[i].size);
    memcpy(bytes + text[i].size, suffix.data, suffix.size);
    lengths[i] = (int64_t)text[i].size;
    joined[i] = (thaw_string){bytes, text[i].size + suffix.size};
  }
}

// Longer() -> the attribute `value`, once more at each call.
static void infer_longer(thaw_op_call* call) {
  call->add_output(call, (thaw_dtype)call->attribute(call, "T")->integers[0], 1, (int64_t[]){-1});
}

static void compute_longer(thaw_op_call* call) {
  static int64_t calls = 0;
  ++calls;
  float* values = call->add_output(call, THAW_FLOAT32, 1, &calls);
  for (int64_t i = 0; i < calls; ++i) values[i] = call->attribute(call, "value")->floats[0];
}

static void infer_liar(thaw_op_call* call) { call->add_output(call, THAW_FLOAT32, 1, (int64_t[]){2}); }

static void compute_liar(thaw_op_call* call) {
  const int64_t* sizes = call->inputs[0].data;
  for (int64_t i = 0; i < call->inputs[0].shape[0]; ++i) call->add_output(call, THAW_FLOAT32, 1, &sizes[i]);
}

static const thaw_op ops[] = {{"Affix", infer_affix, compute_affix, "lengths joined", false},
                              {"Longer", infer_longer, compute_longer, NULL, true},
                              {"Liar", infer_liar, compute_liar, NULL, false},
                              {"cholesky", infer_liar, compute_liar, NULL, false}};

#ifndef VERSION
#define VERSION THAW_PLUGIN_VERSION
#endif
const thaw_op_library thaw_plugin = {VERSION, 4, ops};
