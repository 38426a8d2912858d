#include "compiler/codegen/cpu/indexing.h"

#include <llvm/Analysis/VectorUtils.h>

namespace ingot::cpu {

using llvm::BasicBlock;
using llvm::Value;

unsigned lanesOf(Value* value) {
  auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector ? vector->getNumElements() : 0;
}

Value* truncated(llvm::IRBuilder<>& ir, Value* x, unsigned bits) {
  // Bounds the work where a value is used twice.
  int steps = 8;
  auto narrow = [&](auto& self, Value* wide) -> Value* {
    if (lanesOf(wide) > 0 && --steps >= 0) {
      if (Value* scalar = llvm::getSplatValue(wide))
        return ir.CreateVectorSplat(lanesOf(wide), self(self, scalar));
      auto* op = llvm::dyn_cast<llvm::BinaryOperator>(wide);
      if (op && llvm::is_contained({op->Add, op->Sub, op->Mul}, op->getOpcode())) {
        Value* left = self(self, op->getOperand(0));
        return ir.CreateBinOp(op->getOpcode(), left, self(self, op->getOperand(1)));
      }
    }
    return ir.CreateTrunc(wide, wide->getType()->getWithNewBitWidth(bits));
  };
  return narrow(narrow, x);
}

void unifyLanes(llvm::IRBuilder<>& ir, llvm::MutableArrayRef<Value*> values) {
  unsigned lanes = 0;
  for (Value* value : values) lanes = std::max(lanes, lanesOf(value));
  for (Value*& value : values)
    if (lanesOf(value) < lanes) value = ir.CreateVectorSplat(lanes, value);
}

Value* stackArray(llvm::IRBuilder<>& ir, llvm::Type* element, int64_t count) {
  BasicBlock& entry = ir.GetInsertBlock()->getParent()->front();
  llvm::AllocaInst* array =
      llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(element, ir.getInt64(count));
  array->setAlignment(llvm::Align(64));
  return array;
}

Dim Indexing::bind(Value* value, const Dim& extent) {
  if (auto* known = llvm::dyn_cast<llvm::ConstantInt>(value); known && lanesOf(value) == 0)
    return known->getSExtValue();
  variables_.push_back({value, scopes_.size() - 1});
  return Dim::axis(variables_.size() - 1, extent);
}

bool Indexing::isVector(const Dim& dim) const {
  bool vector = false;
  dim.forEachLeaf([&](const Dim& leaf) {
    vector = vector || (leaf.varies() && lanesOf(variables_[leaf.asAtom()->id].value) > 0);
  });
  return vector;
}

size_t Indexing::depthOf(const Dim& dim) const {
  size_t depth = 0;
  dim.forEachLeaf([&](const Dim& leaf) {
    if (leaf.varies()) depth = std::max(depth, variables_[leaf.asAtom()->id].depth);
  });
  return depth;
}

Dim Indexing::outerPart(const Dim& dim, size_t depth) const {
  Dim part;
  for (const Term& term : dim.terms())
    if (const Dim own = toDim(term); depthOf(own) <= depth && !isVector(own)) part += own;
  return part;
}

Value* Indexing::at(size_t depth, function_ref<Value*()> make) {
  if (depth + 1 == scopes_.size()) return make();
  const llvm::IRBuilderBase::InsertPointGuard guard(ir_);
  ir_.SetInsertPoint(scopes_[depth].tail->getTerminator());
  return make();
}

Value* Indexing::emit(const Dim& dim) {
  if (dim.isConstant()) return ir_.getInt64(dim.offset());
  const size_t depth = depthOf(dim);
  if (const auto found = scopes_[depth].values.find(dim); found != scopes_[depth].values.end())
    return found->second;
  Value* value = at(depth, [&] { return compute(dim); });
  return scopes_[depth].values[dim] = value;
}

Value* Indexing::compute(const Dim& dim) {
  auto binary = [&](llvm::Instruction::BinaryOps op, const Dim& a, const Dim& b) {
    std::array<Value*, 2> operands = {emit(a), emit(b)};
    unifyLanes(ir_, operands);
    return ir_.CreateBinOp(op, operands[0], operands[1]);
  };
  if (const Atom* atom = dim.asAtom()) return compute(*atom);
  if (dim.offset() != 0) return binary(llvm::Instruction::Add, dim - dim.offset(), dim.offset());
  auto innerness = [&](const auto& part) {
    return std::pair(isVector(toDim(part)), depthOf(toDim(part)));
  };
  const ArrayRef<Term> terms = dim.terms();
  Term last = *std::ranges::max_element(terms, {}, innerness);
  if (dim.terms().size() > 1) return binary(llvm::Instruction::Add, dim - toDim(last), toDim(last));
  auto* innermost = std::ranges::max_element(last.factors, {}, innerness);
  const Dim factor = toDim(*innermost);
  last.factors.erase(innermost);
  return binary(llvm::Instruction::Mul, factor, toDim(last));
}

Value* Indexing::compute(const Atom& atom) {
  if (atom.isLeaf()) return atom.varies ? variables_[atom.id].value : symbols_.at(atom.id);
  if (Value* result = divideNeighbours(atom)) return result;
  std::array<Value*, 2> operands = {emit(atom.left), emit(atom.right)};
  unifyLanes(ir_, operands);
  const auto [a, b] = operands;
  if (atom.kind == Atom::Kind::Min) return ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, a, b);
  if (atom.kind == Atom::Kind::Max) return ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, a, b);
  return divide(atom, a, b);
}

/// Vectors have no integer division. What the lanes have in common is divided once, and the few
/// bits that each adds to the quotient are found by long division.
Value* Indexing::divideNeighbours(const Atom& atom) {
  constexpr int64_t kWidestSpread = 64;
  const bool wantsQuotient = atom.kind == Atom::Kind::FloorDiv;
  if ((!wantsQuotient && atom.kind != Atom::Kind::Mod) || !isVector(atom.left) ||
      atom.right.isConstant() || isVector(atom.right) || rangeOf(atom.right).low < 0)
    return nullptr;
  const Dim shared = outerPart(atom.left, depthOf(atom.left)) + atom.left.offset();
  const Interval spread = rangeOf(atom.left - shared);
  if (spread.low < 0 || spread.high >= kWidestSpread) return nullptr;
  std::array<Value*, 3> parts = {emit(mod(shared, atom.right) + atom.left - shared),
                                 emit(wantsQuotient ? floorDiv(shared, atom.right) : 0),
                                 emit(atom.right)};
  unifyLanes(ir_, parts);
  auto [rest, quotient, divisor] = parts;
  for (uint64_t bit = std::bit_width<uint64_t>(spread.high); bit-- > 0;) {
    Value* fits = ir_.CreateICmpSGE(ir_.CreateAShr(rest, bit), divisor);
    Value* step = llvm::ConstantInt::get(rest->getType(), uint64_t{1} << bit);
    rest = ir_.CreateSelect(fits, ir_.CreateSub(rest, ir_.CreateShl(divisor, bit)), rest);
    quotient = ir_.CreateSelect(fits, ir_.CreateAdd(quotient, step), quotient);
  }
  return wantsQuotient ? quotient : rest;
}

/// It may be computed before the test that makes it meaningful, so it must never trap.
Value* Indexing::divide(const Atom& atom, Value* a, Value* b) {
  auto number = [&](int64_t value) { return llvm::ConstantInt::getSigned(a->getType(), value); };
  const bool wantsQuotient = atom.kind == Atom::Kind::FloorDiv;
  const std::optional<int64_t> known = atom.right.constant();
  if (known && *known > 0 && llvm::isPowerOf2_64(*known))
    return wantsQuotient ? ir_.CreateAShr(a, llvm::Log2_64(*known)) : ir_.CreateAnd(a, *known - 1);

  Value* byZero = ir_.CreateICmpEQ(b, number(0));
  Value* quotient = nullptr;
  const Interval range = rangeOf(atom.left);
  if (range.low >= 0 && rangeOf(atom.right).low >= 0) {
    Value* divisor = ir_.CreateSelect(byZero, number(1), b);
    llvm::Type* type = a->getType();
    if (range.high <= INT32_MAX && rangeOf(atom.right).high <= INT32_MAX)
      type = type->getWithNewBitWidth(32);
    quotient = ir_.CreateZExt(
        ir_.CreateUDiv(ir_.CreateTrunc(a, type), ir_.CreateTrunc(divisor, type)), a->getType());
  } else {
    Value* negates = ir_.CreateICmpEQ(b, number(-1));
    Value* divisor = ir_.CreateSelect(ir_.CreateOr(byZero, negates), number(1), b);
    Value* rest = ir_.CreateSRem(a, divisor);
    Value* borrows =
        ir_.CreateAnd(ir_.CreateIsNotNull(rest), ir_.CreateIsNeg(ir_.CreateXor(rest, b)));
    quotient = ir_.CreateAdd(ir_.CreateSDiv(a, divisor), ir_.CreateSExt(borrows, a->getType()));
    if (!known) quotient = ir_.CreateSelect(negates, ir_.CreateNeg(a), quotient);
  }
  if (!wantsQuotient) return ir_.CreateSub(a, ir_.CreateMul(quotient, b));
  return known ? quotient : ir_.CreateSelect(byZero, number(0), quotient);
}

Value* Indexing::address(llvm::Type* element, Value* base, const Dim& position) {
  Dim done;
  for (size_t depth = 0, last = depthOf(position); depth <= last; ++depth) {
    const Dim part = outerPart(position, depth);
    if (part == done) continue;
    Value* step = emit(part - std::exchange(done, part));
    base = at(depth, [&] { return ir_.CreateGEP(element, base, step); });
  }
  return position.offset() == 0 ? base
                                : ir_.CreateGEP(element, base, ir_.getInt64(position.offset()));
}

Value* Indexing::holds(ArrayRef<Dim> guards) {
  auto sorted = llvm::to_vector(guards);
  std::ranges::sort(sorted, [&](const Dim& a, const Dim& b) { return depthOf(a) < depthOf(b); });
  Value* all = nullptr;
  for (const Dim& guard : sorted) {
    Value* value = emit(guard);
    all = at(depthOf(guard), [&] {
      if (const Interval range = rangeOf(guard);
          lanesOf(value) > 0 && range.low >= INT32_MIN && range.high <= INT32_MAX)
        value = truncated(ir_, value, 32);
      if (!all) return ir_.CreateIsNotNeg(value);
      std::array<Value*, 2> both = {all, ir_.CreateIsNotNeg(value)};
      unifyLanes(ir_, both);
      return ir_.CreateAnd(both[0], both[1]);
    });
  }
  return all ? all : ir_.getTrue();
}

BasicBlock* Indexing::newBlock() {
  return BasicBlock::Create(ir_.getContext(), "", ir_.GetInsertBlock()->getParent());
}

void Indexing::inScope(BasicBlock* tail, BasicBlock* first, function_ref<void()> body) {
  scopes_.back().tail = tail;
  scopes_.emplace_back();
  ir_.SetInsertPoint(first);
  body();
  scopes_.pop_back();
}

Values Indexing::phis(const Values& incoming, BasicBlock* from) {
  Values all;
  for (Value* value : incoming) all.push_back(ir_.CreatePHI(value->getType(), 2));
  addIncoming(all, incoming, from);
  return all;
}

void Indexing::addIncoming(const Values& phis, const Values& incoming, BasicBlock* from) {
  for (auto [phi, value] : llvm::zip(phis, incoming))
    llvm::cast<llvm::PHINode>(phi)->addIncoming(value, from);
}

void Indexing::loop(const Dim& begin, const Dim& end, const Dim& extent, Values& carried,
                    function_ref<void(const Dim&)> body) {
  if (rangeOf(end - begin).high <= 0) return;
  if (end - begin == 1) return body(begin);
  when(end - begin - 1, carried, [&] {
    if (rangeOf(end - begin).high == 1) return body(begin);
    Value *first = emit(begin), *limit = emit(end);
    BasicBlock *before = ir_.GetInsertBlock(), *top = newBlock();
    ir_.CreateBr(top);
    inScope(before, top, [&] {
      const Values index = phis({first}, before), state = carried = phis(carried, before);
      body(bind(index[0], extent));
      Value* next = ir_.CreateAdd(index[0], ir_.getInt64(1), "", true, true);
      addIncoming(index, {next}, ir_.GetInsertBlock());
      addIncoming(state, carried, ir_.GetInsertBlock());
      BasicBlock* after = newBlock();
      ir_.CreateCondBr(ir_.CreateICmpNE(next, limit), top, after);
      ir_.SetInsertPoint(after);
    });
  });
}

void Indexing::branch(Value* condition, Values& carried, function_ref<void()> then,
                      function_ref<void()> otherwise) {
  BasicBlock *before = ir_.GetInsertBlock(), *first = newBlock(), *second = newBlock();
  ir_.CreateCondBr(condition, first, second);
  Values other = carried;
  inScope(before, first, then);
  first = ir_.GetInsertBlock();
  std::swap(carried, other);
  inScope(before, second, otherwise);
  second = ir_.GetInsertBlock();
  BasicBlock* after = newBlock();
  for (BasicBlock* end : {first, second}) llvm::BranchInst::Create(after, end);
  ir_.SetInsertPoint(after);
  carried = phis(carried, second);
  addIncoming(carried, other, first);
}

void Indexing::when(const Dim& guard, Values& carried, function_ref<void()> body) {
  if (provablyNonNegative(guard)) return body();
  if (provablyLess(guard, 0)) return;
  facts_.push_back(guard);
  branch(holds(guard), carried, body, [] {});
  facts_.pop_back();
}

void Indexing::failIf(Value* condition, Value* status) {
  BasicBlock *failed = newBlock(), *next = newBlock();
  ir_.CreateCondBr(lanesOf(condition) > 0 ? ir_.CreateOrReduce(condition) : condition, failed,
                   next);
  llvm::ReturnInst::Create(ir_.getContext(), status, failed);
  ir_.SetInsertPoint(next);
}

void Indexing::repeat(Values& carried, function_ref<Value*()> condition,
                      function_ref<void()> body) {
  BasicBlock *before = ir_.GetInsertBlock(), *top = newBlock(), *step = newBlock(),
             *after = newBlock();
  ir_.CreateBr(top);
  inScope(before, top, [&] {
    const Values state = carried = phis(carried, before);
    ir_.CreateCondBr(condition(), step, after);
    ir_.SetInsertPoint(step);
    body();
    addIncoming(state, carried, ir_.GetInsertBlock());
    ir_.CreateBr(top);
    carried = state;
  });
  ir_.SetInsertPoint(after);
}

}  // namespace ingot::cpu
