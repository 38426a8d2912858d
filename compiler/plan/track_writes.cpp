#include "compiler/plan/track_writes.h"

#include "compiler/builder/views.h"
#include "compiler/ir/rewriting.h"
#include "compiler/plan/memory.h"

namespace ingot {
namespace {

constexpr int64_t kGuardBytes = 256;
constexpr int64_t kPoison = 0xA5;

/// In a body. `writer` is the location of the kernel at fault.
void failUnless(Scalar condition, mlir::Location writer, const std::string& fault) {
  mlir::OpBuilder& ops = condition.builder().scalarOps();
  ir::LetOp::create(ops, writer, cast(~condition, ElementType::I64).value(), Dim::variable(1),
                    ops.getStringAttr(fault));
}

/// A result with a guard is written in place, over the start of a longer tensor of bytes.
class Guards {
 public:
  explicit Guards(Builder& builder) : builder_(builder) {}

  void surround(ir::NestOp nest, mlir::ValueRange results) {
    llvm::SmallVector<mlir::Value> guarded;
    builder_.tensorOps().setInsertionPoint(nest);
    for (auto [init, result] : llvm::zip(nest->getOpOperands(), results)) {
      if (storageOf(init.get()).getDefiningOp<ir::EmptyOp>())
        init.set(alias(poisoned(ir::byteCount(result)), result.getType()));
      else if (!handedOn_.contains(init.get()))
        continue;
      guarded.push_back(result);
      // Any other tensor may be copied before it is written again, and the copy has no guard.
      if (result.hasOneUse() && result.user_begin()->getBlock() == nest->getBlock())
        handedOn_.insert(result);
    }
    builder_.tensorOps().setInsertionPointAfter(nest);
    if (!guarded.empty()) inspect(guarded);
  }

 private:
  /// The same bytes under a type of another size.
  mlir::Value alias(mlir::Value tensor, mlir::Type type) {
    return ir::OpaqueOp::create(builder_.tensorOps(), builder_.location(), type, tensor);
  }

  mlir::Value poisoned(const Dim& size) {
    auto poison = [&](ArrayRef<Tensor> out, ArrayRef<Dim> at) {
      out[0].store(size + at[0], builder_.literal(ElementType::U8, kPoison));
    };
    return builder_
        .nest(builder_.empty(size + kGuardBytes, ElementType::U8), {kGuardBytes}, poison)[0]
        .value();
  }

  void inspect(ArrayRef<mlir::Value> results) {
    builder_.nest({}, {kGuardBytes}, [&](ArrayRef<Tensor>, ArrayRef<Dim> at) {
      for (const mlir::Value result : results) {
        const Dim size = ir::byteCount(result);
        const Tensor bytes(builder_,
                           alias(result, builder_.tensorType(ElementType::U8, size + kGuardBytes)));
        failUnless(eq(bytes(size + at[0]), kPoison), result.getLoc(),
                   fmt::format("its kernel wrote past bytes [0, {}) of a result", size.str()));
      }
    });
  }

  Builder& builder_;
  /// Results with a guard, which one later op alone uses.
  llvm::DenseSet<mlir::Value> handedOn_;
};

class Tracker {
 public:
  explicit Tracker(ir::Program& program) : builder_(program), guards_(builder_) {}

  void visit(mlir::Block& block) {
    for (mlir::Operation* op : ir::snapshot(block)) {
      builder_.tensorOps().setInsertionPoint(op);
      builder_.setLocation(op->getLoc());
      if (auto nest = mlir::dyn_cast<ir::NestOp>(op))
        track(nest);
      else if (!mlir::isa<ir::ViewOp, ir::OpaqueOp>(op))
        for (const mlir::Value operand : op->getOperands()) testWhole(storageOf(operand));
    }
  }

 private:
  /// In a body. Flags are in row-major order, so a view of a tensor has the tensor's flags.
  void test(mlir::Value flags, const Dim& position, ArrayRef<Dim> guards, mlir::Location writer) {
    mlir::OpBuilder& ops = builder_.scalarOps();
    const Scalar flag(
        builder_,
        ir::LoadOp::create(ops, writer, ir::ScalarType::get(ops.getContext(), ElementType::Bool),
                           flags, ArrayRef(position), guards, guards.empty() ? 0 : 1));
    failUnless(flag, writer, "an element of the result was never written");
  }

  void testWhole(mlir::Value tensor) {
    const mlir::Value flags = flags_.lookup(tensor);
    if (!flags) return;
    builder_.nest({}, ir::shapeOf(flags), [&](ArrayRef<Tensor>, ArrayRef<Dim> at) {
      test(flags, at[0], {}, tensor.getLoc());
    });
  }

  Tensor flagsFor(mlir::Value init) {
    if (!storageOf(init).getDefiningOp<ir::EmptyOp>())
      return {builder_, flags_.lookup(storageOf(init))};
    const Dim count = product(ir::shapeOf(init));
    return builder_.nest(builder_.empty(count, ElementType::Bool), count,
                         [&](ArrayRef<Tensor> out, ArrayRef<Dim> at) {
                           out[0].store(at, builder_.literal(ElementType::Bool, 0));
                         })[0];
  }

  void track(ir::NestOp nest) {
    mlir::Block& body = nest.getBody().front();
    llvm::SmallVector<mlir::Value> inits(nest.getInits());
    llvm::SmallVector<size_t> tracked;
    for (auto [i, init] : llvm::enumerate(nest.getInits()))
      if (const Tensor flags = flagsFor(init)) {
        inits.push_back(flags.value());
        tracked.push_back(i);
        flags_[body.getArgument(i)] = body.addArgument(flags.value().getType(), nest.getLoc());
      }
    llvm::SmallVector<ir::StoreOp> stores;
    nest.walk([&](ir::StoreOp store) { stores.push_back(store); });
    for (ir::LoadOp load : ir::loadsOf(nest)) {
      const mlir::Value source = storageOf(load.getSource()), flags = flags_.lookup(source);
      builder_.scalarOps().setInsertionPoint(load);
      for (int64_t i = 0; flags && i < load.getCount(); ++i)
        test(flags, linearize(load.getIndices(), ir::shapeOf(load.getSource())) + i,
             load.getGuards(), source.getLoc());
    }
    for (ir::StoreOp store : stores) {
      builder_.scalarOps().setInsertionPoint(store);
      if (const Tensor flags(builder_, flags_.lookup(store.getTarget())); flags)
        flags.store(linearize(store.getIndices(), ir::shapeOf(store.getTarget())),
                    builder_.literal(ElementType::Bool, 1));
    }

    auto wider = ir::NestOp::create(builder_.tensorOps(), nest.getLoc(),
                                    mlir::ValueRange(inits).getTypes(), inits, nest.getDomain());
    wider.getBody().takeBody(nest.getBody());
    const size_t count = nest.getNumResults();
    for (auto [n, i] : llvm::enumerate(tracked))
      flags_[wider.getResult(i)] = wider.getResult(count + n);
    nest.replaceAllUsesWith(wider.getResults().take_front(count));
    nest.erase();
    guards_.surround(wider, wider.getResults().take_front(count));
  }

  Builder builder_;
  Guards guards_;
  llvm::DenseMap<mlir::Value, mlir::Value> flags_;
};

}  // namespace

void trackWrites(ir::Program& program) {
  Tracker tracker(program);
  ir::forEachHostBlock(program, [&](mlir::Block& block) { tracker.visit(block); });
}

}  // namespace ingot
