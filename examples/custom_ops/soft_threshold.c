// A custom op in C: y = sign(x) * max(|x| - threshold, 0), where the threshold is a second input.
//
//   cc -shared -fPIC -Iinclude examples/custom_ops/soft_threshold.c -o soft_threshold.so
//   ingot run examples/custom_ops/model.mlir --custom-ops=./soft_threshold.so --input="3xf32=-2 0
//   3"
#include <ingot/ingot.h>

static const char* soft_threshold(void* context, const ingot_custom_call* call) {
  (void)context;
  if (call->input_count != 2 || call->result_count != 1)
    return "it takes two inputs, and gives one";
  const ingot_tensor *x = &call->inputs[0], *limit = &call->inputs[1], *y = &call->results[0];
  if (x->type != INGOT_F32 || limit->type != INGOT_F32 || y->type != INGOT_F32 ||
      limit->rank != 0 || x->size != y->size)
    return "it takes floats and a threshold, and gives as many floats";
  const float threshold = *(const float*)limit->data;
  for (size_t i = 0; i < x->size / sizeof(float); ++i) {
    const float value = ((const float*)x->data)[i];
    ((float*)y->data)[i] = value > threshold    ? value - threshold
                           : value < -threshold ? value + threshold
                                                : 0;
  }
  return NULL;
}

void ingot_custom_ops(ingot_custom_op_adder add) {
  add("soft_threshold", NULL, soft_threshold, NULL);
}
