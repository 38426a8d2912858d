// A register or a slot is a local variable, and a slot holds the address of its buffer. Whether a
// buffer is shared is found by comparing the few slots that the arena's plan names.
#include "compiler/package/object/entry_points.h"

#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include "compiler/package/object/dispatcher.h"
#include "format/error.h"
#include "format/file_header.h"

namespace ingot::object {
namespace {

using format::Opcode;
using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

/// Arithmetic operations. A dispatch with fewer is not worth waking the workers for.
constexpr int64_t kLeastSharedWork = 1 << 16;

struct Shared {
  Interface& interface;
  const format::VariantT& variant;
  cpu::ObjectFile& object;
  llvm::Function* dispatcher;
  std::vector<Value*> constants;
  /// For each kernel, what is added to its status.
  std::vector<int32_t> firstErrors;
  int32_t misaligned, beyondBound, overflow;
};

class EntryPoint {
 public:
  EntryPoint(Shared& shared, const Function& function)
      : shared_(shared),
        interface_(shared.interface),
        own_(function),
        code_(*function.code),
        ir_(shared.object.module().getContext()) {}

  void emit() {
    declare();
    enter();
    for (const format::Instruction& each : code_.instructions)
      if (each.opcode() == Opcode::Jump || each.opcode() == Opcode::JumpIfZero)
        labels_.try_emplace(each.a(), newBlock());
    for (size_t index = 0;; ++index) {
      if (const auto label = labels_.find(index); label != labels_.end()) {
        ir_.CreateBr(label->second);
        ir_.SetInsertPoint(label->second);
      }
      if (index == code_.instructions.size()) break;
      emitInstruction(index);
    }
    leave();
    llvm::DominatorTree dominators(*function_);
    llvm::PromoteMemToReg(llvm::to_vector(llvm::concat<llvm::AllocaInst*>(registers_, slots_)),
                          dominators);
  }

 private:
  static bool isDynamic(const format::PortT& port) {
    return llvm::any_of(port.shape, [](const auto& size) { return size->size < 0; });
  }

  void declare() {
    llvm::SmallVector<llvm::Type*> types(2, ir_.getPtrTy());
    types.append(own_.sizes.size(), ir_.getInt64Ty());
    types.append(code_.inputs.size(), ir_.getPtrTy());
    for (const auto& port : own_.signature->results)
      types.append(isDynamic(*port) ? 2 : 1, ir_.getPtrTy());
    function_ = llvm::Function::Create(
        llvm::FunctionType::get(ir_.getInt32Ty(), types, false), llvm::Function::ExternalLinkage,
        interface_.prefix + "_" + own_.name, shared_.object.module());
    function_->setDoesNotThrow();
    function_->addFnAttr(llvm::Attribute::OptimizeForSize);
    ir_.SetInsertPoint(newBlock());
    for (size_t i = 0; i < code_.registers.size(); ++i)
      registers_.push_back(ir_.CreateAlloca(ir_.getInt64Ty()));
    for (size_t i = 0; i < code_.slots + interface_.globals.size(); ++i)
      slots_.push_back(ir_.CreateAlloca(ir_.getPtrTy()));
    size_t bindings = 1, scalars = 1;
    for (const auto& each : code_.dispatches)
      bindings = std::max(bindings, each->bindings.size()),
      scalars = std::max(scalars, each->scalars.size());
    bindings_ = ir_.CreateAlloca(llvm::ArrayType::get(ir_.getPtrTy(), bindings));
    scalars_ = ir_.CreateAlloca(llvm::ArrayType::get(ir_.getInt64Ty(), scalars));
  }

  void enter() {
    for (const auto [index, value] : llvm::enumerate(code_.registers))
      set(index, ir_.getInt64(value));
    for (size_t slot = 0; slot < slots_.size(); ++slot) hold(slot, null());
    Value* address = ir_.CreatePtrToInt(function_->getArg(0), ir_.getInt32Ty());
    failIf(ir_.CreateIsNotNull(ir_.CreateAnd(address, format::kBufferAlignment - 1)),
           shared_.misaligned);
    std::map<std::string, Value*> sizes;
    for (const auto& [name, bound] : own_.sizes) {
      sizes[name] = function_->getArg(nextArgument_++);
      failIf(ir_.CreateICmpUGT(sizes[name], ir_.getInt64(bound)), shared_.beyondBound);
    }
    for (const auto [place, port] : llvm::zip(code_.inputs, own_.signature->inputs)) {
      hold(place->slot, function_->getArg(nextArgument_++));
      for (const auto [target, size] : llvm::zip(place->shape, port->shape))
        set(target, size->size < 0 ? sizes.at(size->text) : ir_.getInt64(size->size));
    }
  }

  /// A result may be the old value of a global, so the globals change last.
  void leave() {
    for (const auto [place, port] : llvm::zip(code_.results, own_.signature->results)) {
      Value *result = function_->getArg(nextArgument_++),
            *bytes = ir_.getInt64(byteSize(port->type));
      Value* shape = isDynamic(*port) ? function_->getArg(nextArgument_++) : nullptr;
      for (const auto [axis, size] : llvm::enumerate(place->shape)) {
        bytes = ir_.CreateMul(bytes, get(size));
        if (shape)
          ir_.CreateStore(get(size), ir_.CreateConstGEP1_64(ir_.getInt64Ty(), shape, axis));
      }
      copy(result, held(place->slot), bytes);
    }
    for (const auto [index, global] : llvm::enumerate(interface_.globals)) {
      Value* staged = held(code_.slots + index);
      onlyIf(ir_.CreateIsNotNull(staged),
             [&] { copy(inArena(global.offset), staged, ir_.getInt64(global.bytes)); });
    }
    ir_.CreateRet(ir_.getInt32(0));
  }

  void emitInstruction(size_t index) {
    const format::Instruction& instruction = code_.instructions[index];
    const uint32_t a = instruction.a(), b = instruction.b(), c = instruction.c();
    switch (const Opcode opcode = instruction.opcode()) {
      case Opcode::Copy:
        return set(a, get(b));
      case Opcode::Add:
      case Opcode::Mul:
        return set(a, addOrMultiply(opcode, get(b), get(c), !isBounded(own_.ranges[a])));
      case Opcode::FloorDiv:
      case Opcode::Mod:
        return set(a, divide(opcode, b, c));
      case Opcode::Min:
      case Opcode::Max:
        return set(
            a, ir_.CreateBinaryIntrinsic(opcode == Opcode::Min ? Intrinsic::smin : Intrinsic::smax,
                                         get(b), get(c)));
      case Opcode::Require:
        if (own_.ranges[a].low < 0)
          failIf(ir_.CreateIsNeg(get(a)), interface_.statusFor(textOf(*code_.messages[b])));
        return;
      case Opcode::Allocate:
        hold(a, null());
        return hold(a, freeCopyOf(own_.plan.sites.at(index)));
      case Opcode::Release:
        return hold(a, null());
      case Opcode::Share:
        return hold(a, held(b));
      case Opcode::Constant:
        return hold(a, shared_.constants[b]);
      case Opcode::Own:
        return own(index, a, get(b));
      case Opcode::GetGlobal:
        for (const auto [axis, size] : llvm::enumerate(interface_.globals[b].shape))
          set(c + axis, ir_.getInt64(size));
        return hold(a,
                    ir_.CreateSelect(ir_.CreateIsNull(held(code_.slots + b)),
                                     inArena(interface_.globals[b].offset), held(code_.slots + b)));
      case Opcode::SetGlobal:
        hold(code_.slots + b, held(a));
        return own(index, code_.slots + b, ir_.getInt64(interface_.globals[b].bytes));
      case Opcode::Dispatch:
        return dispatch(*code_.dispatches[a]);
      case Opcode::Read:
      case Opcode::ReadByte:
        return set(a,
                   ir_.CreateZExt(ir_.CreateAlignedLoad(
                                      opcode == Opcode::Read ? ir_.getInt64Ty() : ir_.getInt8Ty(),
                                      ir_.CreatePtrAdd(held(b), get(c)), llvm::Align()),
                                  ir_.getInt64Ty()));
      case Opcode::Jump:
        return leaveIf(ir_.getTrue(), labels_.at(a));
      case Opcode::JumpIfZero:
        return leaveIf(ir_.CreateIsNull(get(b)), labels_.at(a));
      case Opcode::Extend:
      case Opcode::Update:
      case Opcode::Call:
        fail("internal error: an object has no instruction {}", format::EnumNameOpcode(opcode));
    }
  }

  /// The values are not known yet.
  static std::string textOf(const format::MessageT& message) {
    std::string text = message.text;
    for (size_t place = 0; (place = text.find("{}", place)) != std::string::npos;)
      text.replace(place, 2, "N");
    return text;
  }

  Value* addOrMultiply(Opcode opcode, Value* x, Value* y, bool mayOverflow) {
    if (!mayOverflow) return opcode == Opcode::Add ? ir_.CreateAdd(x, y) : ir_.CreateMul(x, y);
    Value* both = ir_.CreateBinaryIntrinsic(
        opcode == Opcode::Add ? Intrinsic::sadd_with_overflow : Intrinsic::smul_with_overflow, x,
        y);
    failIf(ir_.CreateExtractValue(both, 1), shared_.overflow);
    return ir_.CreateExtractValue(both, 0);
  }

  Value* divide(Opcode opcode, uint32_t dividend, uint32_t divisor) {
    Value *x = get(dividend), *y = get(divisor), *one = ir_.getInt64(1);
    // The machine's division would trap for these two divisors.
    Value* isSpecial = ir_.CreateICmpULE(ir_.CreateAdd(y, one), one);
    Value* safe = ir_.CreateSelect(isSpecial, one, y);
    Value *quotient = ir_.CreateSDiv(x, safe),
          *rest = ir_.CreateSub(x, ir_.CreateMul(quotient, safe));
    Value* roundsUp =
        ir_.CreateAnd(ir_.CreateIsNotNull(rest), ir_.CreateIsNeg(ir_.CreateXor(rest, safe)));
    quotient = ir_.CreateSub(quotient, ir_.CreateZExt(roundsUp, ir_.getInt64Ty()));
    quotient = addOrMultiply(Opcode::Mul, quotient, ir_.CreateSelect(isSpecial, y, one),
                             !isBounded(own_.ranges[dividend]));
    return opcode == Opcode::FloorDiv ? quotient : ir_.CreateSub(x, ir_.CreateMul(quotient, y));
  }

  void dispatch(const format::DispatchT& dispatch) {
    if (own_.ranges[dispatch.tasks].high <= 0) return;
    for (const auto [index, each] : llvm::enumerate(dispatch.bindings)) {
      Value* buffer = each.space() == format::Space::Slot ? held(each.index())
                                                          : shared_.constants[each.index()];
      ir_.CreateStore(ir_.CreatePtrAdd(buffer, get(each.offset())),
                      ir_.CreateConstGEP1_64(ir_.getPtrTy(), bindings_, index));
    }
    for (const auto [index, source] : llvm::enumerate(dispatch.scalars))
      ir_.CreateStore(get(source), ir_.CreateConstGEP1_64(ir_.getInt64Ty(), scalars_, index));
    Value* isSmall = ir_.CreateICmpSLT(get(dispatch.operations), ir_.getInt64(kLeastSharedWork));
    Value* status = ir_.CreateCall(
        shared_.dispatcher,
        {ir_.CreateSelect(isSmall, null(), function_->getArg(1)),
         shared_.object.kernels()[dispatch.kernel], bindings_, scalars_,
         inArena(interface_.globalBytes + interface_.bufferBytes), get(dispatch.tasks)});
    if (!shared_.variant.kernels[dispatch.kernel]->errors.empty())
      failIf(ir_.CreateIsNotNull(status),
             ir_.CreateAdd(status, ir_.getInt32(shared_.firstErrors[dispatch.kernel])));
  }

  Value* isHeldByAny(Value* buffer, ArrayRef<uint32_t> slots) {
    Value* found = ir_.getFalse();
    for (const uint32_t slot : slots)
      found = ir_.CreateOr(ir_.CreateICmpEQ(held(slot), buffer), found);
    return found;
  }

  Value* freeCopyOf(const Site& site) {
    auto copyAt = [&](int64_t i) {
      return inArena(interface_.globalBytes + site.offset + i * site.bytes);
    };
    Value* chosen = copyAt(0);
    for (int64_t i = 1; i < site.copies; ++i)
      chosen = ir_.CreateSelect(isHeldByAny(chosen, site.holders), copyAt(i), chosen);
    return chosen;
  }

  void own(size_t index, uint32_t slot, Value* bytes) {
    const auto found = own_.plan.sites.find(index);
    if (found == own_.plan.sites.end()) return;
    Value* copies = isHeldByAny(held(slot), found->second.sharers);
    if (found->second.mayBeForeign) {
      Value* distance =
          ir_.CreatePtrDiff(ir_.getInt8Ty(), held(slot), inArena(interface_.globalBytes));
      copies = ir_.CreateOr(
          ir_.CreateICmpUGE(distance,
                            llvm::ConstantInt::get(distance->getType(), interface_.bufferBytes)),
          copies);
    }
    onlyIf(copies, [&] {
      Value* room = freeCopyOf(found->second);
      copy(room, held(slot), bytes);
      hold(slot, room);
    });
  }

  Value* get(uint32_t source) {
    const Interval range = own_.ranges[source];
    if (range.low == range.high && isBounded(range)) return ir_.getInt64(range.low);
    return ir_.CreateLoad(ir_.getInt64Ty(), registers_[source]);
  }
  void set(size_t target, Value* value) { ir_.CreateStore(value, registers_[target]); }
  Value* held(size_t slot) { return ir_.CreateLoad(ir_.getPtrTy(), slots_[slot]); }
  void hold(size_t slot, Value* buffer) { ir_.CreateStore(buffer, slots_[slot]); }
  Value* null() { return llvm::ConstantPointerNull::get(ir_.getPtrTy()); }
  Value* inArena(int64_t offset) {
    return ir_.CreatePtrAdd(function_->getArg(0), ir_.getInt64(offset));
  }
  void copy(Value* to, Value* from, Value* bytes) { ir_.CreateMemCpy(to, {}, from, {}, bytes); }

  llvm::BasicBlock* newBlock() { return llvm::BasicBlock::Create(ir_.getContext(), "", function_); }
  void leaveIf(Value* condition, llvm::BasicBlock* target) {
    llvm::BasicBlock* next = newBlock();
    ir_.CreateCondBr(condition, target, next);
    ir_.SetInsertPoint(next);
  }
  void onlyIf(Value* condition, function_ref<void()> body) {
    llvm::BasicBlock* after = newBlock();
    leaveIf(ir_.CreateNot(condition), after);
    body();
    ir_.CreateBr(after);
    ir_.SetInsertPoint(after);
  }
  void failIf(Value* condition, int32_t status) { failIf(condition, ir_.getInt32(status)); }
  void failIf(Value* condition, Value* status) {
    llvm::BasicBlock* failed = newBlock();
    llvm::IRBuilder<>(failed).CreateRet(status);
    leaveIf(condition, failed);
  }

  Shared& shared_;
  Interface& interface_;
  const Function& own_;
  const format::FunctionT& code_;
  llvm::IRBuilder<> ir_;
  llvm::Function* function_ = nullptr;
  unsigned nextArgument_ = 2;
  std::vector<llvm::AllocaInst*> registers_, slots_;
  Value *bindings_ = nullptr, *scalars_ = nullptr;
  std::map<size_t, llvm::BasicBlock*> labels_;
};

}  // namespace

void emitEntryPoints(Interface& interface, const format::VariantT& variant,
                     ArrayRef<Bytes> constants, cpu::ObjectFile& object) {
  llvm::Module& module = object.module();
  Shared shared{interface, variant, object, emitDispatcher(module, interface.scratchBytes)};
  shared.misaligned = interface.statusFor("the arena is not aligned to 64 bytes");
  shared.beyondBound = interface.statusFor("a size is negative or beyond its limit");
  shared.overflow = interface.statusFor("a size is too large: it overflows 64 bits");
  for (const auto& kernel : variant.kernels) {
    shared.firstErrors.push_back(static_cast<int32_t>(interface.errors.size()));
    llvm::append_range(interface.errors, kernel->errors);
  }
  for (const Bytes& bytes : constants) {
    llvm::Constant* data =
        llvm::ConstantDataArray::getString(module.getContext(), bytes.text(), false);
    auto* global = new llvm::GlobalVariable(module, data->getType(), true,
                                            llvm::GlobalValue::PrivateLinkage, data, "weights");
    global->setAlignment(llvm::Align(format::kBufferAlignment));
    shared.constants.push_back(global);
  }
  for (const Function& function : interface.functions) EntryPoint(shared, function).emit();
}

}  // namespace ingot::object
