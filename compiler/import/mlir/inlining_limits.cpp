#include "compiler/import/mlir/inlining_limits.h"

#include "compiler/import/mlir/parsed_model.h"

namespace ingot::mlir_import {
namespace {

/// Of what lies inside an op, or is called by it.
struct Inlined {
  size_t ops = 0;
  unsigned depth = 0;
};

std::optional<std::string> calleeOf(mlir::Operation* op) {
  if (op->getName().stripDialect() == "call") return Attributes(op).word("callee");
  if (op->getName().stripDialect() == "composite") return Attributes(op).word("decomposition");
  return std::nullopt;
}

class InliningCounter {
 public:
  explicit InliningCounter(Translator& translator) : translator_(translator) {}

  /// `depth` is that of the regions and calls around the op.
  Inlined measure(mlir::Operation* op, unsigned depth) {
    Inlined whole;
    translator_.model().blame(op, [&] {
      const std::optional<std::string> callee = calleeOf(op);
      whole = callee ? measureCall(op, *callee, depth) : measureRegions(op, depth);
      if (whole.ops > kMaxInlinedOps) failAsTooManyOps();
      if (depth + whole.depth > kMaxNesting) failAsTooDeep();
    });
    return whole;
  }

 private:
  Inlined measureRegions(mlir::Operation* op, unsigned depth) {
    if (depth > kMaxNesting) failAsTooDeep();
    Inlined whole;
    for (mlir::Region& region : op->getRegions()) {
      for (mlir::Operation& inner : region.getOps()) {
        const Inlined part = measure(&inner, depth + 1);
        // The last op of a block is its terminator, which is not run.
        whole.ops += part.ops + (inner.getNextNode() ? 1 : 0);
        whole.depth = std::max(whole.depth, part.depth + 1);
      }
    }
    return whole;
  }

  Inlined measureCall(mlir::Operation* op, const std::string& name, unsigned depth) {
    mlir::Operation* function = translator_.symbol(op, name);
    const auto [entry, isNew] = functions_.try_emplace(function);
    if (isNew) entry->second = measureRegions(function, depth);
    if (!entry->second) fail("@{} calls itself, which is not supported", name);
    return *entry->second;
  }

  Translator& translator_;
  /// Empty while the function is being measured.
  std::map<mlir::Operation*, std::optional<Inlined>> functions_;
};

}  // namespace

void failAsTooManyOps() {
  fail("with its calls inlined, the model has more than {} ops", kMaxInlinedOps);
}

void failAsTooDeep() { fail("regions and calls are nested more than {} deep", kMaxNesting); }

void checkInliningLimits(Translator& translator, ArrayRef<mlir::Operation*> roots) {
  InliningCounter counter(translator);
  size_t ops = 0;
  for (mlir::Operation* root : roots)
    if ((ops += counter.measure(root, 0).ops) > kMaxInlinedOps)
      translator.model().blame(root, failAsTooManyOps);
}

}  // namespace ingot::mlir_import
