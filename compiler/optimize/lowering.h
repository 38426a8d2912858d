// What the steps that lower contractions share while a pass runs.
#pragma once

#include "compiler/optimize/access.h"
#include "compiler/optimize/constness.h"
#include "compiler/optimize/passes.h"

namespace ingot {

/// Codes of a few bits, and the words that a contraction has packed them into.
struct PackedFields {
  /// The two accesses and the shift are written in its axes.
  Shape domain;
  Access codes, words;
  Dim shift;
  /// Of a field, and the code that a field of 0 stands for.
  int64_t bits, least;
};

class Lowering {
 public:
  Lowering(ir::Program& program, const Target& target, Precision precision = Precision::Model)
      : builder(program), target(target), precision(precision) {}

  /// Makes the ops that follow stand before `op`, and come from its place in the model.
  void moveTo(mlir::Operation* op) {
    builder.tensorOps().setInsertionPoint(op);
    builder.setLocation(op->getLoc());
  }

  /// What `make` returns, which is a map that prepares `source` as an operand. Contractions of one
  /// block that give the same `recipe` share one. They must be lowered in their order.
  Tensor prepared(mlir::Value source, mlir::Attribute recipe, function_ref<Tensor()> make) {
    const auto [entry, isNew] =
        prepared_.try_emplace({builder.tensorOps().getInsertionBlock(), source, recipe});
    if (isNew) {
      entry->second = make().value();
      auto map = entry->second.getDefiningOp<ir::MapOp>();
      if (map.getRole() == ir::MapRole::Model) map.setRole(ir::MapRole::Operand);
    }
    return {builder, entry->second};
  }

  /// As Builder::define, but the ops of one block share a symbol for one value. Formulas that take
  /// the largest of their tensors' sizes would otherwise grow with the number of layers.
  Dim symbolFor(const char* name, const Dim& value, Interval range, std::vector<int64_t> typical) {
    const auto [entry, isNew] =
        symbols_[builder.tensorOps().getInsertionBlock()].try_emplace(value);
    if (isNew) entry->second = builder.define(name, value, range, std::move(typical));
    return entry->second;
  }

  bool isFixed(const Access& access) { return constness.isFixed(access.source); }
  /// Whether a result may be less accurate than its own terms allow.
  bool tradesAccuracy() const { return precision != Precision::Model; }
  bool roundsToBf16() const {
    return precision == Precision::Bf16 && target.hasDot(Primitive::Dot2Bf16);
  }

  Builder builder;
  Constness constness;
  const Target& target;
  const Precision precision;
  std::vector<PackedFields> packedFields;

 private:
  std::map<mlir::Block*, std::unordered_map<Dim, Dim>> symbols_;
  llvm::DenseMap<std::tuple<mlir::Block*, mlir::Value, mlir::Attribute>, mlir::Value> prepared_;
};

}  // namespace ingot
