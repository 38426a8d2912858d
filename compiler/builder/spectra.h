// Eigenvalues and singular values of batches of matrices, which are the last two axes. They take
// floats and complex numbers. A matrix with an infinity or a NaN gives only NaNs.
#pragma once

#include "compiler/builder/builder.h"

namespace ingot {

/// The real eigenvalues of a Hermitian matrix in ascending order, and an eigenvector for each as a
/// column. Only one triangle of `a` is read.
std::pair<Tensor, Tensor> hermitianEigen(Tensor a, bool lower);

/// a = left @ diagonal(values) @ adjointRight, with the real values in descending order.
struct SingularFactors {
  Tensor left, values, adjointRight;
};
/// With `square`, both factors are completed to square unitary matrices.
SingularFactors singularFactors(Tensor a, bool square);

}  // namespace ingot
