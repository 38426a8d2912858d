// Linear systems, inverses, determinants and factors.
// A singular matrix gives infinities or NaNs.
#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/linear_algebra.h"
#include "compiler/builder/reductions.h"
#include "compiler/builder/spectra.h"
#include "compiler/import/torch/op_table.h"

namespace ingot::torch_import {
namespace {

Tensor transposed(Tensor x) { return swapAxes(x, -1, -2); }
Tensor adjoint(Tensor x) { return map(transposed(x), conj); }

Tensor matrices(Call& call, size_t index) {
  const Tensor x = call.tensorOfRank(index, 2, kMaxRank);
  return cast(x, computeType(x.type()));
}

Tensor identityLike(Tensor x) { return identityMatrices(x.builder(), x.shape(), x.type()); }

/// Calls `solver` with the batch axes of both broadcast.
Tensor solveBatched(Call& call, Tensor a, Tensor b, function_ref<Tensor(Tensor, Tensor)> solver) {
  const std::vector<Shape> shapes = call.batchedShapes({a, b}, 2);
  return solver(call.broadcast(a, shapes[0]), call.broadcast(b, shapes[1]));
}

Tensor solveGeneral(Tensor a, Tensor b) {
  Builder& builder = a.builder();
  auto [factors, pivots] = factorLU(a);
  Shape shape(a.shape());
  shape.back() = b.dim(-1);
  b = transposed(assumeShape(b, shape, "the numbers of equations"));
  const Tensor swapped =
      builder.nest(b, b.shape().drop_back(), [&](ArrayRef<Tensor> rows, ArrayRef<Dim> at) {
        builder.loop(a.dim(-1), {}, [&](const Dim& step, ArrayRef<Scalar>) {
          Indices own(at), other(at), pivot(at);
          pivot.back() = step;
          own.push_back(step);
          other.push_back(builder.checkedIndex(pivots(pivot), a.dim(-1)));
          const Scalar first = rows[0](own), second = rows[0](other);
          rows[0].store(own, second);
          rows[0].store(other, first);
          return Scalars();
        });
      })[0];
  return solveTriangular(factors, solveTriangular(factors, transposed(swapped), true, true), false,
                         false);
}

Tensor inverse(Tensor x) { return solveGeneral(x, identityLike(x)); }

Tensor solve(Call& call) {
  const Tensor a = matrices(call, 0), b = call.widened(1);
  if (b.rank() == 1 || b.shape() == a.shape().drop_back())
    return squeeze(solveBatched(call, a, unsqueeze(b, -1), solveGeneral), -1);
  if (call.flag(2, true)) return solveBatched(call, a, matrices(call, 1), solveGeneral);
  return transposed(solveBatched(call, transposed(a), transposed(b), solveGeneral));
}

Tensor solveWithTriangle(Call& call) {
  const bool isLeft = call.flag(3, true);
  auto turned = [&](Tensor x) { return isLeft ? x : transposed(x); };
  return turned(solveBatched(call, turned(matrices(call, 0)), turned(matrices(call, 1)),
                             [&](Tensor a, Tensor b) {
                               return solveTriangular(a, b, call.flag(2) != isLeft, call.flag(4));
                             }));
}

Tensor choleskyFactor(Call& call) {
  const Tensor x = matrices(call, 0);
  return call.flag(1) ? adjoint(cholesky(adjoint(x))) : cholesky(x);
}

/// An argument is a Cholesky factor, and the next says whether it is the upper one.
Tensor solveWithCholesky(Call& call, size_t factorAt, Tensor right) {
  const Tensor factor = matrices(call, factorAt);
  return solveBatched(call, call.flag(factorAt + 1) ? adjoint(factor) : factor, right,
                      [](Tensor lower, Tensor b) {
                        return solveTriangular(
                            adjoint(lower), solveTriangular(lower, b, true, false), false, false);
                      });
}

/// Numbers whose product is the determinant.
Tensor determinantFactors(Call& call) {
  auto [factors, pivots] = factorLU(matrices(call, 0));
  return map(diagonalOf(factors, 0), pivots,
             call.builder.iota(pivots.shape(), pivots.rank() - 1, pivots.type()),
             [](Scalar x, Scalar pivot, Scalar row) { return select(eq(pivot, row), x, -x); });
}

std::pair<Tensor, Tensor> signAndLogarithm(Call& call) {
  const Tensor factors = determinantFactors(call);
  return {reduce(map(factors, sign), Reduction::Product, -1),
          reduce(map(factors, [](Scalar x) { return log(abs(x)); }), Reduction::Sum, -1)};
}

Tensor logDeterminant(Call& call) {
  auto [signs, logarithms] = signAndLogarithm(call);
  return map(signs, log) + cast(logarithms, signs.type());
}

Tensor matrixPower(Call& call) {
  const int64_t exponent = call.integer(1);
  Tensor square = exponent < 0 ? inverse(matrices(call, 0)) : matrices(call, 0);
  Tensor result;
  for (int64_t rest = exponent; rest != 0; rest /= 2, square = matmul(square, square))
    if (rest % 2 != 0) result = result ? matmul(result, square) : square;
  return result ? result : identityLike(square);
}

std::pair<Tensor, Tensor> eigenpairs(Call& call) {
  return hermitianEigen(matrices(call, 0), call.choice(1, {"L", "U"}) == 0);
}

Values singular(Call& call) {
  const auto [left, values, right] = singularFactors(matrices(call, 0), call.flag(1, true));
  return {left, values, right};
}

/// These two may be asked for no vectors, which they then give as empty tensors.
Values optionalEigenvectors(Call& call) {
  const auto [values, vectors] = eigenpairs(call);
  return {values, call.flag(2, true) ? vectors : call.builder.full({0}, vectors.type(), 0)};
}

Values optionalSingularVectors(Call& call) {
  const auto [left, values, right] = singularFactors(matrices(call, 0), call.flag(1));
  const Tensor none = call.builder.full({0}, left.type(), 0);
  return call.flag(2, true) ? Values{left, values, right} : Values{none, values, none};
}

/// Singular values up to max(atol, rtol * the largest) count as zero.
Tensor pseudoInverse(Call& call) {
  Builder& builder = call.builder;
  const Tensor x = matrices(call, 0);
  const ElementType type = realType(x.type());
  auto [left, values, right] = singularFactors(x, false);
  if (call.flag(3)) {
    std::tie(values, left) = hermitianEigen(x, true);
    right = adjoint(left);
  }
  const Tensor sizes = map(values, [](Scalar value) { return abs(value); });
  const Tensor absolute = call.given(1) ? call.tensor(1, type) : builder.full({}, type, 0);
  const Tensor usual = cast(builder.fromDim(max(x.dim(-1), x.dim(-2))), type) *
                       (type == ElementType::F64 ? 0x1p-52 : 0x1p-23);
  const Tensor relative =
      call.given(2) ? call.tensor(2, type)
                    : where(map(absolute, [](Scalar each) { return each > 0; }), 0, usual);
  const Tensor limit = map(absolute, relative * reduce(sizes, Reduction::Max, -1), maximum);
  const Tensor inverses = map(values, unsqueeze(limit, -1), [](Scalar value, Scalar least) {
    return select(abs(value) <= least, 0, 1 / value);
  });
  return matmul(adjoint(right) * cast(unsqueeze(inverses, -2), x.type()), adjoint(left));
}

Values orthogonalFactors(Call& call) {
  Builder& builder = call.builder;
  const size_t mode = call.choice(1, {"reduced", "complete", "r"});
  const auto [packed, scales] = factorQR(matrices(call, 0));
  const Dim count = mode == 1 ? packed.dim(-2) : scales.dim(-1);
  const Tensor top = slice(packed, -2, 0, count);
  const Tensor upper = builder.generate(top.shape(), [&](ArrayRef<Dim> at) {
    return select(builder.index(at.back() - at[at.size() - 2]) >= 0, top(at), 0);
  });
  if (mode == 2) return {builder.full({0}, packed.type(), 0), upper};
  std::vector<Padding> padding(packed.rank());
  padding.back().high = count - packed.dim(-1);
  return {multiplyReflectors(pad(packed, padding, builder.full({}, packed.type(), 0)), scales),
          upper};
}

}  // namespace

Ops solverOps() {
  return {
      {"linalg_solve", solve},
      {"linalg_solve_triangular", solveWithTriangle},
      {"inverse linalg_inv", [](Call& c) { return inverse(matrices(c, 0)); }},
      {"matrix_power linalg_matrix_power", matrixPower},
      {"cholesky linalg_cholesky", choleskyFactor},
      {"cholesky_solve", [](Call& c) { return solveWithCholesky(c, 1, matrices(c, 0)); }},
      {"cholesky_inverse",
       [](Call& c) { return solveWithCholesky(c, 0, identityLike(matrices(c, 0))); }},
      {"det linalg_det",
       [](Call& c) { return reduce(determinantFactors(c), Reduction::Product, -1); }},
      {"_linalg_eigh linalg_eigh", optionalEigenvectors},
      {"linalg_eigvalsh", [](Call& c) { return eigenpairs(c).first; }},
      {"linalg_svd", singular},
      {"_linalg_svd", optionalSingularVectors},
      {"linalg_svdvals", [](Call& c) { return singularFactors(matrices(c, 0), false).values; }},
      {"linalg_pinv.atol_rtol_tensor linalg_pinv.atol_rtol_float", pseudoInverse},
      {"linalg_qr", orthogonalFactors},
      {"linalg_householder_product",
       [](Call& c) { return multiplyReflectors(matrices(c, 0), c.widened(1)); }},
      {"logdet", logDeterminant},
      {"slogdet linalg_slogdet",
       [](Call& c) -> Values {
         auto [signs, logarithms] = signAndLogarithm(c);
         return {signs, logarithms};
       }},
  };
}

}  // namespace ingot::torch_import
