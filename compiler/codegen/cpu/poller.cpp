#include "compiler/codegen/cpu/poller.h"

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include "format/cpu_abi.h"

namespace ingot::cpu {
namespace {

using codegen::Statement;
using Kind = Statement::Kind;

/// A poll takes about 50 ns, and this many trips take 10 us or more.
constexpr int64_t kTripsPerPoll = 1 << 16;

/// Whether the loop's variable moves a load or store by itself, and so is bounded by a tensor's
/// size. An index that is computed from data, or that wraps around, does not count.
bool walksMemory(const Statement& loop) {
  bool walks = false;
  forEachStatement(loop.blocks[0], [&](const Statement& s) {
    if (s.kind != Kind::Load && s.kind != Kind::Store) return;
    for (const Term& term : s.dim.terms())
      for (const auto& factor : term.factors) {
        const Dim part = toDim(factor);
        const Atom* atom = part.asAtom();
        walks |= atom->isLeaf() && atom->varies && atom->id == loop.axis;
      }
  });
  return walks;
}

}  // namespace

Poller::Poller(llvm::IRBuilder<>& ir, Indexing& indexing, const codegen::Kernel& kernel,
               const Schedule& schedule)
    : ir_(ir), indexing_(indexing), schedule_(schedule) {
  // A contraction's task is one pass over its operands, and a call would spill its accumulators.
  if (schedule.rowAxes.empty()) chooseLoops(kernel.body, 1);
}

void Poller::chooseLoops(const codegen::Block& block, double outerTrips) {
  for (const Statement& s : block.statements) {
    double trips = outerTrips;
    if (s.kind == Kind::While) {
      countedByTrip_.insert(&s.blocks[1]);
      trips *= kTripsPerPoll;
    } else if (s.kind == Kind::Loop) {
      const int64_t most = rangeOf(s.dim).high;
      trips *= static_cast<double>(most);
      if (most > kTripsPerPoll && !walksMemory(s))
        countedByTrip_.insert(s.blocks.data());
      else if (trips > kTripsPerPoll && !llvm::is_contained(schedule_.unrolledLoops, s.axis))
        countedAtOnce_.insert(&s);
    }
    for (const codegen::Block& inner : s.blocks) chooseLoops(inner, trips);
  }
}

void Poller::enterLoop(const Statement& loop, const Dim& trips) {
  if (countedAtOnce_.contains(&loop) && !indexing_.isVector(trips))
    count(indexing_.emit(max(trips, 1)));
}

void Poller::enterBody(const codegen::Block& body) {
  if (countedByTrip_.contains(&body)) count(ir_.getInt64(1));
}

void Poller::count(llvm::Value* trips) {
  llvm::Function& function = *ir_.GetInsertBlock()->getParent();
  llvm::LLVMContext& context = ir_.getContext();
  if (!tripsLeft_) {
    llvm::IRBuilder<> entry(&function.front(), function.front().begin());
    tripsLeft_ = entry.CreateAlloca(ir_.getInt64Ty());
    entry.CreateStore(ir_.getInt64(kTripsPerPoll), tripsLeft_);
  }
  llvm::Value* left = ir_.CreateSub(ir_.CreateLoad(ir_.getInt64Ty(), tripsLeft_), trips);
  ir_.CreateStore(left, tripsLeft_);
  auto *poll = llvm::BasicBlock::Create(context, "", &function),
       *next = llvm::BasicBlock::Create(context, "", &function);
  ir_.CreateCondBr(ir_.CreateIsNeg(left), poll, next,
                   llvm::MDBuilder(context).createUnlikelyBranchWeights());

  ir_.SetInsertPoint(poll);
  ir_.CreateStore(ir_.getInt64(kTripsPerPoll), tripsLeft_);
  llvm::Value* status = ir_.CreateCall(
      function.getParent()->getOrInsertFunction(format::kPollImport, ir_.getInt32Ty()));
  indexing_.failIf(ir_.CreateIsNotNull(status), status);
  ir_.CreateBr(next);
  ir_.SetInsertPoint(next);
}

}  // namespace ingot::cpu
