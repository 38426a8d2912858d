#include "compiler/package/host_program.h"

#include "compiler/ir/rewriting.h"
#include "compiler/package/registers.h"
#include "format/file_header.h"
#include "format/signature.h"

namespace ingot {
namespace {

bool takesCondition(mlir::Operation* op) {
  auto loop = mlir::dyn_cast<ir::WhileOp>(op->getParentOp());
  return mlir::isa<ir::IfOp>(op) || (loop && op == loop.getCondition().front().getTerminator());
}

/// The size that a tensor stands for, if it is only the condition of an `if` or a loop that this is
/// not 0. The host then branches by itself, and does not wait for a kernel.
std::optional<Dim> sizeTestedBy(mlir::Value tensor) {
  auto nest = tensor.getDefiningOp<ir::NestOp>();
  if (!nest || nest.getNumResults() != 1 || !tensor.hasOneUse() ||
      !takesCondition(*tensor.user_begin()))
    return std::nullopt;
  mlir::Block& body = nest.getBody().front();
  auto store = mlir::dyn_cast_if_present<ir::StoreOp>(body.getTerminator()->getPrevNode());
  auto test = store ? store.getValue().getDefiningOp<ir::ApplyOp>() : ir::ApplyOp();
  if (!test || test.getPrimitive() != Primitive::Convert || body.getOperations().size() != 4)
    return std::nullopt;
  auto size = test->getOperand(0).getDefiningOp<ir::IndexOp>();
  return size ? std::optional(size.getValue()) : std::nullopt;
}

using format::Opcode;
using Slots = std::vector<uint32_t>;

std::vector<std::string> sourcesOf(mlir::Location location) {
  auto fused = mlir::dyn_cast<mlir::FusedLoc>(location);
  if (!fused) return {ir::describe(location)};
  std::vector<std::string> sources;
  for (const mlir::Location part : fused.getLocations()) sources.push_back(ir::describe(part));
  return sources;
}

class HostWriter {
 public:
  HostWriter(format::FunctionT& out, const MemoryPlan& plan, const Launches& launches,
             ConstantPool& constants)
      : out_(out), plan_(plan), launches_(launches), constants_(constants), r_(out) {}

  void write(mlir::Block& body, const format::SignatureT& signature) {
    for (const mlir::BlockArgument input : body.getArguments()) enter(input, signature);
    const Slots results = newSlots(body.getTerminator()->getNumOperands());
    writeBlock(body, [&](mlir::ValueRange values) {
      for (auto [value, slot] : llvm::zip(values, results)) {
        share(slot, value);
        out_.results.push_back(placeOf(slot, value));
      }
    });
    out_.arena = largestArena_.str();
  }

 private:
  Slots newSlots(size_t count) {
    Slots slots(count);
    for (uint32_t& slot : slots) slot = out_.slots++;
    return slots;
  }

  std::unique_ptr<format::PlaceT> placeOf(uint32_t slot, mlir::Value tensor) {
    auto place = std::make_unique<format::PlaceT>();
    place->slot = slot;
    place->shape = r_.of(ir::shapeOf(tensor));
    return place;
  }

  void enter(mlir::BlockArgument input, const format::SignatureT& signature) {
    format::PlaceT& place = *out_.inputs.emplace_back(std::make_unique<format::PlaceT>());
    place.slot = slots_[input] = out_.slots++;
    for (auto [axis, size] : llvm::enumerate(ir::shapeOf(input))) {
      place.shape.push_back(r_.fresh());
      if (size.isConstant()) continue;
      const std::string what =
          fmt::format("dimension {} of {}", axis, inputText(signature, input.getArgNumber()));
      if (!r_.isBound(size)) {
        r_.bindChecked(size, place.shape.back(), what);
        continue;
      }
      const Dim given = Dim::symbol("given");
      r_.bind(given, place.shape.back());
      for (const Dim& condition : {given - size, size - given})
        r_.require(condition,
                   fmt::format("{} is {{}}, but `{}` is {{}} elsewhere", what, size.str()),
                   {given, size});
    }
  }

  void share(uint32_t slot, mlir::Value tensor) {
    tensor = storageOf(tensor);
    if (const std::optional<uint32_t> constant = constants_.numberOf(tensor))
      r_.emit(Opcode::Constant, slot, *constant);
    else
      r_.emit(Opcode::Share, slot, slots_.at(tensor));
  }

  /// Lets go of a tensor that `op` is the last to use, so that it can be written in place.
  void releaseAfter(mlir::Operation* op, mlir::Value tensor) {
    tensor = storageOf(tensor);
    if (plan_.lastUse.lookup(tensor) != op || !slots_.contains(tensor)) return;
    // The condition of a loop only looks at the carried values.
    auto loop = mlir::dyn_cast<ir::WhileOp>(op->getParentOp());
    if (loop && mlir::isa<mlir::BlockArgument>(tensor) &&
        op->getParentRegion() == &loop.getCondition())
      return;
    r_.emit(Opcode::Release, slots_[tensor]);
    slots_.erase(tensor);
  }

  /// The same for the operands that `op` has taken over, and that its regions do not use.
  void releaseOperands(mlir::Operation* op) {
    llvm::DenseSet<mlir::Value> captured;
    for (mlir::Region& region : op->getRegions())
      region.walk([&](mlir::Operation* user) {
        for (const mlir::Value value : user->getOperands()) captured.insert(storageOf(value));
      });
    for (const mlir::Value value : op->getOperands())
      if (!captured.contains(storageOf(value))) releaseAfter(op, value);
  }

  void writeBlock(mlir::Block& block, function_ref<void(mlir::ValueRange)> yield) {
    for (const Segment& segment : plan_.segments.at(&block)) {
      // These come first, since sizes depend on them.
      for (mlir::Operation* op : segment.ops) writeSizes(op);
      allocateArena(segment);
      for (mlir::Operation* op : segment.ops) {
        if (op == segment.ops.back() && !segment.cells.empty()) r_.emit(Opcode::Release, arena_);
        llvm::TypeSwitch<mlir::Operation*>(op)
            .Case<ir::NestOp, ir::EmptyOp, ir::IfOp, ir::WhileOp, ir::MeasureOp, ir::GetGlobalOp,
                  ir::SetGlobalOp, ir::CallOp>([&](auto known) { write(known); })
            .Case([&](ir::YieldOp end) { yield(end.getValues()); });
        for (const mlir::Value input : ir::inputsOf(op)) releaseAfter(op, input);
        for (const mlir::Value result : op->getResults()) releaseAfter(op, result);
      }
    }
  }

  void writeSizes(mlir::Operation* op) {
    if (auto check = mlir::dyn_cast<ir::RequireOp>(op))
      r_.require(check.getCondition(), ir::describe(op->getLoc()) + ": " + check.getMessage().str(),
                 check.getValues());
    if (auto define = mlir::dyn_cast<ir::DefineOp>(op))
      r_.bindChecked(define.getSymbol(), r_.of(define.getValue()),
                     ir::describe(op->getLoc()) + ": a size");
  }

  void allocateArena(const Segment& segment) {
    if (segment.cells.empty()) return;
    constexpr int64_t kAlignment = format::kBufferAlignment;
    Dim total;
    cellOffsets_.clear();
    for (const Shape& sizes : segment.cells) {
      Dim bytes = sizes.front();
      for (const Dim& size : sizes) bytes = max(bytes, size);
      cellOffsets_.push_back(r_.of(total));
      total += ceilDiv(bytes, kAlignment) * kAlignment;
    }
    arena_ = out_.slots++;
    r_.emit(Opcode::Allocate, arena_, r_.of(total));
    if (estimate(total) > estimate(largestArena_)) largestArena_ = total;
  }

  format::Binding bindingOf(mlir::Value tensor, format::Access access) {
    const uint32_t length = r_.of(ir::byteCount(tensor));
    tensor = storageOf(tensor);
    if (const auto cell = plan_.cellOf.find(tensor); cell != plan_.cellOf.end())
      return {format::Space::Slot, access, arena_, cellOffsets_[cell->second], length};
    if (const std::optional<uint32_t> constant = constants_.numberOf(tensor))
      return {format::Space::Constant, access, *constant, r_.of(0), length};
    return {format::Space::Slot, access, slots_.at(tensor), r_.of(0), length};
  }

  /// Gives each result a buffer that the kernel may write.
  void prepareResults(ir::NestOp nest) {
    llvm::SmallVector<mlir::Value> inherited;
    for (auto [init, result] : llvm::zip(nest.getInits(), nest.getResults())) {
      if (plan_.cellOf.contains(result)) continue;
      const uint32_t slot = slots_[result] = out_.slots++;
      if (storageOf(init).getDefiningOp<ir::EmptyOp>()) {
        r_.emit(Opcode::Allocate, slot, r_.of(ir::byteCount(result)));
      } else {
        share(slot, init);
        inherited.push_back(result);
      }
    }
    releaseOperands(nest);
    if (plan_.inPlace.appends.contains(nest)) return;
    for (const mlir::Value result : inherited)
      r_.emit(Opcode::Own, slots_[result], r_.of(ir::byteCount(result)));
  }

  /// The same for a kernel whose results are a global's next value and the journal.
  void prepareUpdate(ir::NestOp nest, unsigned global) {
    for (const mlir::Value result : nest.getResults()) slots_[result] = out_.slots++;
    const mlir::Value target = nest.getResult(0);
    share(slots_[target], nest.getInits()[0]);
    releaseOperands(nest);
    r_.emit(Opcode::Update, slots_[target],
            inARow({ir::byteCount(target), static_cast<int64_t>(byteSize(ir::elementOf(target))),
                    product(ir::shapeOf(nest.getResult(1)))}),
            global);
  }

  /// Takes the place of the kernel.
  void extend(ir::NestOp nest, mlir::Value source) {
    const mlir::Value result = nest.getResult(0);
    const uint32_t slot = slots_[result] = out_.slots++;
    share(slot, source);
    const uint32_t kept =
        r_.of(product(nest.getDomain()) * static_cast<int64_t>(byteSize(ir::elementOf(result))));
    r_.emit(Opcode::Extend, slot, kept, r_.of(ir::byteCount(result)));
    owesBarrier_ |= plan_.barriers.contains(nest);
  }

  /// The first of the registers that get the values.
  uint32_t inARow(ArrayRef<Dim> values) {
    const std::vector<uint32_t> sources = r_.of(values);
    const uint32_t first = r_.fresh(sources.size());
    for (auto [i, source] : llvm::enumerate(sources)) r_.emit(Opcode::Copy, first + i, source);
    return first;
  }

  void write(ir::NestOp nest) {
    if (nest.getNumResults() == 1 && sizeTestedBy(nest.getResult(0))) {
      owesBarrier_ |= plan_.barriers.contains(nest);
      return;
    }
    if (const mlir::Value source = plan_.inPlace.extensions.lookup(nest))
      return extend(nest, source);
    if (const auto found = plan_.inPlace.updates.find(nest); found != plan_.inPlace.updates.end())
      prepareUpdate(nest, found->second);
    else
      prepareResults(nest);

    const bool waits = std::exchange(owesBarrier_, false) || plan_.barriers.contains(nest);
    for (const Launch& launch : launches_.at(nest)) {
      if (launch.applies == 1) return dispatch(nest, launch, waits);
      const uint32_t skip = r_.emit(Opcode::JumpIfZero, 0, r_.of(launch.applies));
      r_.scoped([&] { dispatch(nest, launch, waits); });
      r_.land(skip);
    }
  }

  void dispatch(ir::NestOp nest, const Launch& launch, bool waits) {
    auto dispatch = std::make_unique<format::DispatchT>();
    dispatch->kernel = launch.kernel;
    for (const auto& [tensor, access] : launch.bindings)
      dispatch->bindings.push_back(bindingOf(tensor, access));
    dispatch->scalars = r_.of(launch.scalars);
    dispatch->tasks = r_.of(launch.tasks);
    dispatch->scratch = r_.of(launch.scratch);
    dispatch->operations = r_.of(launch.operations);
    dispatch->barrier = waits;
    dispatch->sources = sourcesOf(nest.getLoc());
    r_.emit(Opcode::Dispatch, out_.dispatches.size());
    out_.dispatches.push_back(std::move(dispatch));
  }

  /// A nest makes the room for its own results.
  void write(ir::EmptyOp empty) {
    if (llvm::all_of(empty->getUsers(), llvm::IsaPred<ir::NestOp>)) return;
    r_.emit(Opcode::Allocate, slots_[empty] = out_.slots++, r_.of(ir::byteCount(empty)));
  }

  uint32_t read(Opcode opcode, mlir::Value tensor, int64_t offset) {
    const uint32_t slot = out_.slots++, value = r_.fresh();
    share(slot, tensor);
    r_.emit(opcode, value, slot, r_.of(offset));
    r_.emit(Opcode::Release, slot);
    return value;
  }

  void write(ir::MeasureOp measure) {
    for (auto [i, symbol] : llvm::enumerate(measure.getSymbols()))
      r_.bindChecked(
          symbol,
          read(Opcode::Read, measure.getSource(), static_cast<int64_t>(i * sizeof(int64_t))),
          ir::describe(measure.getLoc()) + ": a value");
  }

  void write(ir::GetGlobalOp get) {
    const ArrayRef<Dim> shape = ir::shapeOf(get);
    const uint32_t first = r_.fresh(shape.size());
    r_.emit(Opcode::GetGlobal, slots_[get] = out_.slots++, get.getIndex(), first);
    for (auto [axis, size] : llvm::enumerate(shape))
      if (!size.isConstant()) r_.bind(size, first + axis);
  }

  void write(ir::SetGlobalOp set) {
    const uint32_t first = inARow(ir::shapeOf(set.getValue())), slot = out_.slots++;
    share(slot, set.getValue());
    r_.emit(Opcode::SetGlobal, slot, set.getIndex(), first);
    r_.emit(Opcode::Release, slot);
  }

  void write(ir::CallOp op) {
    auto call = std::make_unique<format::CallT>();
    call->name = op.getName();
    call->config = op.getConfig();
    const Slots inputs = newSlots(op.getNumOperands());
    for (auto [input, slot] : llvm::zip(op.getInputs(), inputs)) {
      share(slot, input);
      call->inputs.push_back(placeOf(slot, input));
      call->types.push_back(ir::elementOf(input));
    }
    for (const mlir::Value result : op.getResults()) {
      r_.emit(Opcode::Allocate, slots_[result] = out_.slots++, r_.of(ir::byteCount(result)));
      call->results.push_back(placeOf(slots_[result], result));
      call->types.push_back(ir::elementOf(result));
    }
    r_.emit(Opcode::Call, out_.calls.size());
    out_.calls.push_back(std::move(call));
    for (const uint32_t slot : inputs) r_.emit(Opcode::Release, slot);
  }

  /// The slots of the results of control flow, and the registers of the sizes that it decides.
  struct Junction {
    Slots slots;
    /// The result, its axis, and the register.
    std::vector<std::tuple<size_t, size_t, uint32_t>> sizes;
  };

  /// A size is new when it is a symbol that has no value yet.
  Junction join(mlir::Operation* op) {
    Junction junction{newSlots(op->getNumResults()), {}};
    for (auto [i, result] : llvm::enumerate(op->getResults())) {
      slots_[result] = junction.slots[i];
      for (auto [axis, size] : llvm::enumerate(ir::shapeOf(result))) {
        if (!size.asAtom() || !size.asAtom()->isLeaf() || r_.isBound(size)) continue;
        junction.sizes.emplace_back(i, axis, r_.fresh());
        r_.bind(size, std::get<2>(junction.sizes.back()));
      }
    }
    return junction;
  }

  /// All sizes are read before any is written, since a loop may permute them.
  void pass(mlir::ValueRange values, const Junction& to) {
    const uint32_t first = r_.fresh(to.sizes.size());
    for (auto [slot, value] : llvm::zip(to.slots, values)) share(slot, value);
    for (auto [i, size] : llvm::enumerate(to.sizes))
      r_.emit(Opcode::Copy, first + i,
              r_.of(ir::shapeOf(values[std::get<0>(size)])[std::get<1>(size)]));
    for (auto [i, size] : llvm::enumerate(to.sizes))
      r_.emit(Opcode::Copy, std::get<2>(size), first + i);
  }

  /// A register that is not 0 if `condition` holds.
  uint32_t test(mlir::Value condition) {
    const std::optional<Dim> size = sizeTestedBy(condition);
    return size ? r_.of(*size) : read(Opcode::ReadByte, condition, 0);
  }

  void write(ir::IfOp branch) {
    const uint32_t skip = r_.emit(Opcode::JumpIfZero, 0, test(branch.getCondition()));
    const Junction results = join(branch);
    auto writeRegion = [&](mlir::Region& region) {
      r_.scoped([&] {
        writeBlock(region.front(), [&](mlir::ValueRange values) { pass(values, results); });
      });
    };
    writeRegion(branch.getThenRegion());
    const uint32_t done = r_.emit(Opcode::Jump, 0);
    r_.land(skip);
    writeRegion(branch.getElseRegion());
    r_.land(done);
  }

  void write(ir::WhileOp loop) {
    const Junction carried = join(loop);
    pass(loop.getInits(), carried);
    releaseOperands(loop);
    auto writeRegion = [&](mlir::Region& region, function_ref<void(mlir::ValueRange)> yield) {
      for (auto [argument, slot] : llvm::zip(region.getArguments(), carried.slots))
        slots_[argument] = slot;
      r_.scoped([&] { writeBlock(region.front(), yield); });
    };
    const auto top = static_cast<uint32_t>(out_.instructions.size());
    uint32_t goesOn = 0;
    writeRegion(loop.getCondition(), [&](mlir::ValueRange values) { goesOn = test(values[0]); });
    const uint32_t exit = r_.emit(Opcode::JumpIfZero, 0, goesOn);
    // The next values wait in other slots while the body lets go of the old ones.
    Junction next = carried;
    next.slots = newSlots(carried.slots.size());
    writeRegion(loop.getBody(), [&](mlir::ValueRange values) { pass(values, next); });
    for (auto [slot, target] : llvm::zip(next.slots, carried.slots)) {
      r_.emit(Opcode::Share, target, slot);
      r_.emit(Opcode::Release, slot);
    }
    r_.emit(Opcode::Jump, top);
    r_.land(exit);
  }

  format::FunctionT& out_;
  const MemoryPlan& plan_;
  const Launches& launches_;
  ConstantPool& constants_;
  Registers r_;
  /// For the counted buffers that are held.
  llvm::DenseMap<mlir::Value, uint32_t> slots_;
  uint32_t arena_ = 0;
  std::vector<uint32_t> cellOffsets_;
  Dim largestArena_;
  /// Whether a kernel that was left out had to wait for earlier ones.
  bool owesBarrier_ = false;
};

}  // namespace

std::unique_ptr<format::FunctionT> writeHostProgram(ir::FunctionOp function,
                                                    const format::SignatureT& signature,
                                                    const MemoryPlan& plan,
                                                    const Launches& launches,
                                                    ConstantPool& constants) {
  auto out = std::make_unique<format::FunctionT>();
  HostWriter(*out, plan, launches, constants).write(function.getBody().front(), signature);
  return out;
}

}  // namespace ingot
