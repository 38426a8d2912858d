// The targets of `stablehlo.custom_call`: those that JAX writes in place of an op, the assertions
// of StableHLO's tests, and users' custom ops.
#include "compiler/builder/linear_algebra.h"
#include "compiler/import/mlir/custom_ops.h"
#include "compiler/import/stablehlo/rules.h"

namespace ingot::mlir_import::stablehlo {
namespace {

Handler expect(format::Comparison comparison) {
  return [comparison](Node& node) {
    node.expectOperands(2);
    format::AssertionT assertion;
    assertion.comparison = comparison;
    if (comparison == format::Comparison::Near) assertion.atol = node.real("tolerance", 1e-3);
    if (comparison == format::Comparison::Ulps)
      assertion.ulps = node.integer("max_ulp_difference", 3);
    node.builder().check(assertion, node.tensor(0), node.tensor(1));
    return Values();
  };
}

Values reflectors(Node& node) {
  const auto [packed, scales] = factorQR(node.tensor(0));
  return {packed, scales};
}

Values reflectorProduct(Node& node) { return multiplyReflectors(node.tensor(0), node.tensor(1)); }

const std::map<std::string, Handler>& targets() {
  static const auto kTargets = [] {
    std::map<std::string, Handler> all = {
        {"ApproxTopK", approximateTopK},
        {"LayoutConstraint", forwardOperands},
        {"ProductOfElementaryHouseholderReflectors", reflectorProduct},
        {"Qr", reflectors},
        {"Sharding", forwardOperands},
        {"annotate_device_placement", forwardOperands},
        {"check.expect_almost_eq", expect(format::Comparison::Near)},
        {"check.expect_close", expect(format::Comparison::Ulps)},
        {"check.expect_eq", expect(format::Comparison::Equal)},
        {"mhlo.erf", unary(erf)},
        {"mhlo.tan", unary(tan)},
        {"mhlo.topk", topK},
        {"shape_assertion", assertShape},
        {"stablehlo.dynamic_approx_top_k", approximateTopK},
        {"stablehlo.dynamic_reduce_window", dynamicReduceWindow},
        {"stablehlo.dynamic_rng_bit_generator", dynamicRandomBits},
        {"stablehlo.dynamic_top_k", topK},
    };
    for (const char type : {'s', 'd', 'c', 'z'}) {
      const bool real = type == 's' || type == 'd';
      all[fmt::format("lapack_{}{}gqr_ffi", type, real ? "or" : "un")] = reflectorProduct;
      all[fmt::format("lapack_{}{}evd_ffi", type, real ? "sy" : "he")] = lapackEigen;
      all[fmt::format("lapack_{}gesdd_ffi", type)] = lapackSingular;
      all[fmt::format("lapack_{}gesvd_ffi", type)] = lapackSingular;
      all[fmt::format("lapack_{}geqrf_ffi", type)] = reflectors;
      all[fmt::format("lapack_{}getrf_ffi", type)] = lapackFactor;
      all[fmt::format("lapack_{}potrf_ffi", type)] = lapackCholesky;
      all[fmt::format("lapack_{}trsm_ffi", type)] = lapackSolve;
    }
    return all;
  }();
  return kTargets;
}

/// No user would register these: they are XLA's own, or JAX's kernels and callbacks.
bool isReserved(llvm::StringRef target) {
  return llvm::any_of(std::array{"lapack_", "blas_", "cusolver_", "cusparse_", "cu_", "hipsolver_",
                                 "hipsparse_", "hip_", "xla_", "xla.", "mhlo.", "stablehlo.",
                                 "check.", "SPMD", "__", "tpu_", "mosaic_", "triton_"},
                      [&](const char* prefix) { return target.starts_with(prefix); });
}

/// The axes of an operand or a result in the order of the memory that the function expects.
Axes orderInMemory(const Node& node, const char* list, size_t index, int64_t rank) {
  const auto layouts = mlir::dyn_cast_if_present<mlir::ArrayAttr>(node.find(list));
  const auto own = layouts && index < layouts.size()
                       ? mlir::dyn_cast<mlir::DenseIntElementsAttr>(layouts[index])
                       : nullptr;
  if (!own) return axisRange(0, rank);
  if (own.size() != rank) fail("'{}' does not fit the ranks", list);
  Axes order;
  for (const llvm::APInt& axis : own) order.insert(order.begin(), axis.trySExtValue().value_or(-1));
  return checkAxes(order, rank, list);
}

Values callUsersOp(Node& node, const std::string& target) {
  // With dynamic sizes, the last operands are the shapes of the results.
  const Axes shapes = node.integers("indices_of_shape_operands", Axes());
  Tensors inputs;
  for (size_t index = 0; index < node.size(); ++index) {
    if (llvm::is_contained(shapes, index) || node.value(index).isNothing()) continue;
    const Tensor x = node.tensor(index);
    inputs.push_back(transpose(x, orderInMemory(node, "operand_layouts", index, x.rank())));
  }
  auto storedShape = [&](size_t index) {
    const Shape shape =
        index < shapes.size() ? node.dims(shapes[index]) : declaredShape(node, index);
    return llvm::map_to_vector<4>(orderInMemory(node, "result_layouts", index, std::ssize(shape)),
                                  [&](int64_t axis) { return shape[axis]; });
  };
  const mlir::Attribute typed = node.find("mhlo.backend_config");
  Values results =
      callCustomOp(node, target, configurationOf(typed ? typed : node.find("backend_config")),
                   inputs, storedShape, node.flag("has_side_effect"));
  for (auto [index, result] : llvm::enumerate(results))
    if (const auto* stored = result.as<Tensor>()) {
      const Axes order = orderInMemory(node, "result_layouts", index, stored->rank());
      Axes back(order.size());
      for (const auto [position, axis] : llvm::enumerate(order))
        back[axis] = static_cast<int64_t>(position);
      result = transpose(*stored, back);
    }
  return results;
}

}  // namespace

Values customCall(Node& node) {
  const std::string target = node.word("call_target_name");
  const auto found = targets().find(target);
  return found == targets().end() ? callUsersOp(node, target) : found->second(node);
}

std::optional<std::string> unsupportedCustomCall(mlir::Operation* op) {
  if (op->getName().stripDialect() != "custom_call") return std::nullopt;
  const std::string target = Attributes(op).word("call_target_name");
  if (targets().contains(target) || !isReserved(target)) return std::nullopt;
  return fmt::format("stablehlo.custom_call @{}", target);
}

}  // namespace ingot::mlir_import::stablehlo
