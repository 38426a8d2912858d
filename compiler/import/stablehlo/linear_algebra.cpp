// StableHLO's Fourier transforms and solvers, and the LAPACK calls that JAX writes for a CPU.
#include "compiler/builder/linear_algebra.h"

#include "compiler/builder/elementwise.h"
#include "compiler/builder/reductions.h"
#include "compiler/builder/sequences.h"
#include "compiler/builder/spectra.h"
#include "compiler/import/mlir/custom_ops.h"
#include "compiler/import/stablehlo/quantized.h"
#include "compiler/import/stablehlo/rules.h"

namespace ingot::mlir_import::stablehlo {
namespace {

Values fft(Node& node) {
  node.expectOperands(1);
  Tensor x = node.tensor(0);
  const std::string kind = node.word("fft_type");
  const Axes lengths = node.integers("fft_length");
  if (!llvm::is_contained({"FFT", "IFFT", "RFFT", "IRFFT"}, kind))
    fail("'{}' is not a kind of transform", kind);
  if (lengths.empty() || std::ssize(lengths) > x.rank())
    fail("'fft_length' must have from 1 to {} values", x.rank());
  if (kind == "RFFT" ? !isFloat(x.type()) : !isComplex(x.type()))
    fail("{} is not defined for {}", kind, nameOf(x.type()));

  Shape shape(x.shape().drop_back(lengths.size()));
  llvm::append_range(shape, lengths);
  if (kind == "IRFFT" && lengths.back() != 0) shape.back() = lengths.back() / 2 + 1;
  x = assumeShape(x, shape, "'fft_length' and the last sizes");
  if (x.count() == 0 && isStatic(shape))
    return node.builder().full(node.result().shape(), node.result().type, 0);

  const bool inverse = kind.starts_with('I');
  if (kind != "IRFFT") x = kind == "RFFT" ? realFourier(x, -1) : fourier(x, -1, inverse);
  for (int64_t axis = -std::ssize(lengths); axis < -1; ++axis) x = fourier(x, axis, inverse);
  return kind == "IRFFT" ? inverseRealFourier(x, -1, lengths.back()) : x;
}

Tensor transposed(Tensor a) { return swapAxes(a, -2, -1); }

struct Triangular {
  bool leftSide, lower, unitDiagonal, transpose, conjugate;
};

Tensor solve(const Node& node, const Triangular& system) {
  Tensor a = node.tensor(0);
  if (system.conjugate) a = map(a, conj);
  // x @ a = b is transpose(a) @ transpose(x) = transpose(b).
  const bool flipped = system.transpose == system.leftSide;
  const Tensor x = solveTriangular(flipped ? transposed(a) : a,
                                   system.leftSide ? node.tensor(1) : transposed(node.tensor(1)),
                                   system.lower != flipped, system.unitDiagonal);
  return system.leftSide ? x : transposed(x);
}

Values triangularSolve(Node& node) {
  node.expectOperands(2);
  const std::string form = node.word("transpose_a");
  if (!llvm::is_contained({"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"}, form))
    fail("'{}' is not a kind of transpose", form);
  return solve(node, {node.flag("left_side"), node.flag("lower"), node.flag("unit_diagonal"),
                      form != "NO_TRANSPOSE", form == "ADJOINT"});
}

Tensor choleskyOf(const Node& node, bool lower) {
  return lower ? cholesky(node.tensor(0)) : transposed(cholesky(transposed(node.tensor(0))));
}

/// LAPACK's `info`: the first place on the diagonal where `failed` holds, from 1, or else 0.
Tensor firstFailure(Tensor factors, function_ref<Scalar(Scalar)> failed) {
  Builder& builder = factors.builder();
  return builder.generate(factors.shape().drop_back(2), [&](ArrayRef<Dim> batch) {
    const auto inspect = [&](const Dim& step, ArrayRef<Scalar> info) -> Scalars {
      Indices at(batch);
      at.append({step, step});
      const Scalar place = cast(builder.index(step + 1), ElementType::I32);
      return {select(eq(info[0], 0) & failed(factors(at)), place, info[0])};
    };
    return builder.loop(min(factors.dim(-2), factors.dim(-1)), builder.literal(ElementType::I32, 0),
                        inspect)[0];
  });
}

/// The same for values that may be NaN.
Tensor failureOf(Tensor values) {
  return cast(reduce(map(values, isNaN), Reduction::Max, {-1}), ElementType::I32);
}

/// LAPACK's options are letters, which JAX writes as their codes.
bool hasOption(const Node& node, std::string_view name, char letter) {
  return node.fields("mhlo.backend_config").integer(name) == letter;
}

}  // namespace

// These may have more operands: the shapes of dynamic results, which add nothing.

Values lapackCholesky(Node& node) {
  const Tensor factor = choleskyOf(node, hasOption(node, "uplo", 'L'));
  return {factor, firstFailure(factor, isNaN)};
}

Values lapackFactor(Node& node) {
  const auto [factors, pivots] = factorLU(node.tensor(0));
  return {factors, pivots + 1, firstFailure(factors, [](Scalar x) { return eq(x, 0); })};
}

Values lapackEigen(Node& node) {
  const auto [values, vectors] = hermitianEigen(node.tensor(0), hasOption(node, "uplo", 'L'));
  return {vectors, values, failureOf(values)};
}

Values lapackSingular(Node& node) {
  // Without vectors, JAX declares those results as thin or as square matrices, and ignores them.
  const bool wantsVectors = !hasOption(node, "mode", 'N');
  const auto [left, values, right] = singularFactors(node.tensor(0), hasOption(node, "mode", 'A'));
  auto unused = [&](size_t index) {
    return node.builder().full(declaredShape(node, index), left.type(), 0);
  };
  return {node.tensor(0), values, wantsVectors ? left : unused(2), wantsVectors ? right : unused(3),
          failureOf(values)};
}

Values lapackSolve(Node& node) {
  if (node.size() > 2 && node.tensor(2).rank() == 0) fail("a scale factor is not supported");
  return solve(node, {hasOption(node, "side", 'L'), hasOption(node, "uplo", 'L'),
                      hasOption(node, "diag", 'U'), !hasOption(node, "trans_x", 'N'),
                      hasOption(node, "trans_x", 'C')});
}

OpRules linearAlgebraOps() {
  const auto factor = [](Node& node) -> Values {
    node.expectOperands(1);
    return choleskyOf(node, node.flag("lower"));
  };
  return {
      {"cholesky", onRealValues(factor), "% (? , lower = $lower ?) <attrs> : <signature>"},
      {"fft", fft, "% , type = $fft_type:word , length = $fft_length <attrs> : <signature>"},
      {"triangular_solve", onRealValues(triangularSolve)},
  };
}

}  // namespace ingot::mlir_import::stablehlo
