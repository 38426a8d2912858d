// Constants are folded by compiling the ops that make them and running the code, so that packing
// a gigabyte of weights takes a moment, and so that folding cannot disagree with the kernels.
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>

#include "compiler/builder/builder.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/constness.h"
#include "compiler/optimize/equal_values.h"
#include "compiler/optimize/passes.h"

namespace ingot {
namespace {

using Values = llvm::SetVector<mlir::Value>;
using Groups = llvm::MapVector<mlir::Value, llvm::SmallVector<mlir::Value, 1>>;

/// A cheap result that is larger than this and than twice its inputs is not worth storing.
constexpr int64_t kSmallBytes = 64 << 10;
/// A result that is larger than this, and so many times the constants that it comes from, would
/// swell the module. It is computed when the module is loaded.
constexpr int64_t kLargeBytes = 4 << 20, kMostGrowth = 16;

/// Decides which of the tensors that are the same in every call are stored, and from when.
class Storage {
 public:
  /// KnownAt::Call for a tensor that is computed wherever it is needed.
  KnownAt timeOf(mlir::Value tensor) {
    const KnownAt known = constness.of(tensor);
    if (known == KnownAt::Call) return known;
    const Entry& entry = entries_.at(tensor.getDefiningOp());
    if (!entry.isStored) return KnownAt::Call;
    return entry.swells ? KnownAt::Load : known;
  }

  /// Ops must be added in their order.
  void add(mlir::Operation* op) {
    if (op->getNumResults() == 0 || !constness.isFixed(op->getResult(0))) return;
    const int64_t bytes = ir::byteCount(op->getResult(0)).value();
    const bool isData = mlir::isa<ir::ConstantOp, ir::ParameterOp>(op);
    int64_t inputBytes = isData ? bytes : 0, sourceBytes = inputBytes;
    for (const mlir::Value input : ir::inputsOf(op)) {
      const Entry& earlier = entries_.at(input.getDefiningOp());
      inputBytes = std::min(inputBytes + earlier.heldBytes, kMaxSize);
      sourceBytes = std::min(sourceBytes + earlier.sourceBytes, kMaxSize);
    }
    bool isStored = mlir::isa<ir::ConcatOp, ir::NestOp>(op);
    if (auto map = mlir::dyn_cast<ir::MapOp>(op))
      isStored = map.getRole() == ir::MapRole::Packing || ir::hasControl(map) ||
                 ir::hasMathFunction(map) ||
                 (!ir::inputsOf(op).empty() && bytes <= std::max(kSmallBytes, 2 * inputBytes));
    entries_[op] = {isStored, bytes > std::max(kLargeBytes, kMostGrowth * sourceBytes),
                    isStored ? bytes : inputBytes, sourceBytes};
  }

  Constness constness;

 private:
  struct Entry {
    bool isStored, swells;
    /// Of the stored tensors that it is computed from, or its own. And of the model's constants.
    int64_t heldBytes, sourceBytes;
  };
  llvm::DenseMap<mlir::Operation*, Entry> entries_;
};

/// The tensors that are stored from `time` on, and that something later needs.
Values frontier(const ir::Program& program, KnownAt time) {
  Storage storage;
  Values wanted, stored;
  ir::forEachHostBlock(program, [&](mlir::Block& block) {
    if (time == KnownAt::Load && program.initializer->isAncestor(block.getParentOp())) return;
    for (mlir::Operation& op : block) {
      storage.add(&op);
      if (op.getNumResults() > 0 && storage.constness.isFixed(op.getResult(0))) continue;
      if (mlir::isa<ir::IfOp, ir::WhileOp>(op))
        wanted.insert_range(op.getOperands());
      else
        wanted.insert_range(ir::inputsOf(&op));
    }
  });
  for (size_t i = 0; i < wanted.size(); ++i) {
    const mlir::Value value = wanted[i];
    if (!storage.constness.isFixed(value)) continue;
    if (storage.timeOf(value) <= time)
      stored.insert(value);
    else
      wanted.insert_range(ir::inputsOf(value.getDefiningOp()));
  }
  return stored;
}

/// The ops that `values` are made by, in the program's order.
std::vector<mlir::Operation*> sliceOf(const ir::Program& program, Values values) {
  llvm::DenseSet<mlir::Operation*> needed;
  for (size_t i = 0; i < values.size(); ++i)
    if (mlir::Operation* op = values[i].getDefiningOp(); needed.insert(op).second)
      values.insert_range(ir::inputsOf(op));
  std::vector<mlir::Operation*> ops;
  ir::forEachHostBlock(program, [&](mlir::Block& block) {
    for (mlir::Operation& op : block)
      if (needed.contains(&op)) ops.push_back(&op);
  });
  return ops;
}

/// Groups the values that are equal, under the one of each group that is to be computed.
Groups groupEqual(const ir::Program& program, const Values& values) {
  const auto first = findEqualValues(sliceOf(program, values));
  Groups groups;
  for (const mlir::Value value : values) groups[first.at(value)].push_back(value);
  return groups;
}

Values keysOf(const Groups& groups) { return {llvm::from_range, llvm::make_first_range(groups)}; }

void replace(Builder& builder, mlir::Value value, function_ref<Tensor()> replacement) {
  builder.tensorOps().setInsertionPointAfterValue(value);
  builder.setLocation(value.getLoc());
  value.replaceAllUsesWith(replacement().value());
}

void foldNow(ir::Program& program, Evaluator evaluate) {
  const Groups groups = groupEqual(program, frontier(program, KnownAt::Compile));
  const Values values = keysOf(groups);
  if (values.empty()) return;
  // The constants are passed as inputs, which spares copying them into a module.
  const std::vector<mlir::Operation*> ops = sliceOf(program, values);
  std::vector<Input> inputs;
  std::vector<HostTensor> data;
  for (mlir::Operation* op : ops)
    if (auto constant = mlir::dyn_cast<ir::ConstantOp>(op)) {
      inputs.push_back({{}, ir::elementOf(constant), Shape(ir::shapeOf(constant))});
      HostTensor& tensor =
          data.emplace_back(inputs.back().type, std::vector<int64_t>(), constant.getBytes());
      for (const Dim& size : inputs.back().shape) tensor.shape.push_back(size.value());
    }
  ir::Program slice(program.context);
  Builder sliceBuilder(slice);
  sliceBuilder.function("constants", inputs, [&](ArrayRef<Tensor> arguments) {
    mlir::IRMapping copies;
    for (mlir::Operation* op : ops)
      if (mlir::isa<ir::ConstantOp>(op))
        copies.map(op->getResult(0), arguments.consume_front().value());
      else
        sliceBuilder.tensorOps().clone(*op, copies);
    std::vector<Result> results;
    for (const mlir::Value value : values)
      results.push_back({{}, {sliceBuilder, copies.lookup(value)}});
    return results;
  });

  const std::vector<HostTensor> results = evaluate(std::move(slice), data);
  Builder builder(program);
  for (auto [group, result] : llvm::zip(groups, results))
    for (const mlir::Value value : group.second)
      replace(builder, value, [&] { return builder.constant(result); });
  ir::removeDeadCode(program);
}

void foldAtLoad(ir::Program& program) {
  const Groups groups = groupEqual(program, frontier(program, KnownAt::Load));
  Builder builder(program);
  mlir::IRMapping copies;
  for (mlir::Operation* op : sliceOf(program, keysOf(groups)))
    builder.initialize([&] { builder.tensorOps().clone(*op, copies); });
  for (const auto& [value, equals] : groups) {
    const unsigned global =
        builder.global(ir::describe(value.getLoc()), ir::elementOf(value), ir::shapeOf(value));
    builder.initialize([&] { builder.setGlobal(global, {builder, copies.lookup(value)}); });
    for (const mlir::Value equal : equals)
      replace(builder, equal, [&] { return builder.getGlobal(global); });
  }
  ir::removeDeadCode(program);
}

/// A branch that fails whenever it is reached may hold ops whose indices are out of range.
bool hasDoomedBranch(const ir::Program& program) {
  bool doomed = false;
  ir::forEachHostBlock(program, [&](mlir::Block& block) {
    for (auto op : block.getOps<ir::RequireOp>()) doomed |= rangeOf(op.getCondition()).high < 0;
  });
  return doomed;
}

}  // namespace

void foldConstants(ir::Program& program, Evaluator evaluate) {
  if (hasDoomedBranch(program)) return;
  foldNow(program, evaluate);
  foldAtLoad(program);
}

}  // namespace ingot
