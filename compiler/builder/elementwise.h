// Elementwise functions of tensors, with NumPy's broadcasting and no type promotion.
#pragma once

#include "compiler/builder/builder.h"

namespace ingot {

/// The shape that all of `tensors` broadcast to.
Shape broadcastShape(ArrayRef<Tensor> tensors);

/// Any function of scalar.h applies to tensors through these: `map(x, exp)`.
Tensor mapAll(ArrayRef<Tensor> inputs, function_ref<Scalar(ArrayRef<Scalar>)> function);
Tensor map(Tensor x, function_ref<Scalar(Scalar)> function);
Tensor map(Tensor x, Tensor y, function_ref<Scalar(Scalar, Scalar)> function);
Tensor map(Tensor x, Tensor y, Tensor z, function_ref<Scalar(Scalar, Scalar, Scalar)> function);

Tensor cast(Tensor x, ElementType type);
/// The same bytes as another type. A narrower type adds a last axis, least significant part first,
/// and a wider type removes it.
Tensor bitcast(Tensor x, ElementType type);

using TensorOperand = Operand<Tensor>;
Tensor operator+(TensorOperand a, TensorOperand b);
Tensor operator-(TensorOperand a, TensorOperand b);
Tensor operator*(TensorOperand a, TensorOperand b);
Tensor operator/(TensorOperand a, TensorOperand b);
Tensor where(Tensor condition, TensorOperand a, TensorOperand b);

}  // namespace ingot
