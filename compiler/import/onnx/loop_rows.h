// For loops on the host that read and fill tensors one row at a time.
#pragma once

#include "compiler/builder/builder.h"

namespace ingot::onnx {

/// Runs `build` for the types that it finds. Its ops are thrown away.
void dryRun(Builder& builder, function_ref<void()> build);
/// rows[step], and `rows` with that replaced. The step must be in range.
Tensor rowAt(Tensor rows, Tensor step);
Tensor withRow(Tensor rows, Tensor step, Tensor row);
/// Zeros, with room for `count` rows of the type and shape of `row`.
Tensor rowsLike(Tensor row, const Dim& count);

}  // namespace ingot::onnx
