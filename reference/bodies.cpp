// Runs scalar bodies. Each op is turned once into a closure over the cells of its values.
#include <deque>

#include <llvm/ADT/TypeSwitch.h>

#include "reference/rounding_noise.h"
#include "reference/tensor_ops.h"

namespace ingot::reference {
namespace {

using Step = std::function<void()>;
using Steps = std::vector<Step>;
using Cells = std::vector<Cell*>;

void run(const Steps& steps) {
  for (const Step& step : steps) step();
}

void assign(const Cells& targets, const Cells& sources) {
  for (size_t i = 0; i < targets.size(); ++i) *targets[i] = *sources[i];
}

void checkIndex(int64_t index, int64_t size) {
  if (index < 0 || index >= size)
    fail("the index {} is out of range for an axis of size {}", index, size);
}

/// Reads the element that a `view` or a `load` stands for.
class Reader {
 public:
  template <typename Op>
  Reader(Op op, const HostTensor& source, Cursor& cursor)
      : data_(source.bytes.data()),
        size_(byteSize(source.type)),
        address_(source.shape, op.getIndices(), cursor),
        fill_(Encoding(source.type).fromBits(op.getFill())) {
    for (const Dim& guard : op.getGuards()) guards_.emplace_back(guard, cursor);
  }

  Cell operator()() const {
    for (const Formula& guard : guards_)
      if (guard() < 0) return fill_;
    return Cell::read(data_ + address_() * size_, size_);
  }

 private:
  const std::byte* data_;
  size_t size_;
  Address address_;
  Cell fill_;
  std::vector<Formula> guards_;
};

/// For a plain sum, the op that adds each term. Its carried float has one use, which gives only its
/// next value: an addition, or an inner loop that carries it on as a plain sum.
ir::ApplyOp plainSumOf(mlir::BlockArgument carried) {
  if (!isFloat(ir::elementOf(carried)) || !carried.hasOneUse()) return {};
  const mlir::Value next = ir::yieldedBy(*carried.getParentRegion())[carried.getArgNumber()];
  mlir::OpOperand& use = *carried.use_begin();
  if (next.getDefiningOp() != use.getOwner() || !next.hasOneUse()) return {};
  const unsigned position = use.getOperandNumber();
  if (auto inner = mlir::dyn_cast<ir::LoopOp>(use.getOwner()))
    return next == inner.getResult(position) ? plainSumOf(inner.getBody().getArgument(position))
                                             : nullptr;
  auto add = mlir::dyn_cast<ir::ApplyOp>(use.getOwner());
  const bool adds = add && (add.getPrimitive() == Primitive::Add ||
                            (add.getPrimitive() == Primitive::MulAdd && position == 2));
  return adds ? add : nullptr;
}

class Body {
 public:
  /// `outputs` are a nest's results.
  Body(const Environment& environment, Cursor& cursor, ArrayRef<NewTensor> outputs = {})
      : environment_(environment), cursor_(cursor), outputs_(outputs) {}

  Steps prepare(mlir::Region& region) {
    Steps steps;
    for (mlir::Operation& op : region.front().without_terminator())
      steps.push_back(llvm::TypeSwitch<mlir::Operation*, Step>(&op)
                          .Case<ir::LiteralOp, ir::ApplyOp, ir::IndexOp, ir::LetOp, ir::LoadOp,
                                ir::StoreOp, ir::LoopOp, ir::IfOp, ir::WhileOp>(
                              [&](auto scalarOp) { return prepare(scalarOp); })
                          .Default([](mlir::Operation* other) -> Step {
                            fail("internal error: {} is in a body",
                                 other->getName().getStringRef().str());
                          }));
    return steps;
  }

  Cells cellsOf(mlir::ValueRange values) {
    Cells cells;
    for (mlir::Value value : values) cells.push_back(cellOf(value));
    return cells;
  }

 private:
  Cell* cellOf(mlir::Value value) {
    Cell*& cell = cells_[value];
    if (!cell) cell = &storage_.emplace_back();
    return cell;
  }

  /// Null unless `tensor` is one of the nest's results.
  const NewTensor* outputOf(mlir::Value tensor) const {
    auto argument = mlir::dyn_cast<mlir::BlockArgument>(tensor);
    const bool isOutput = argument && mlir::isa<ir::NestOp>(argument.getOwner()->getParentOp());
    return isOutput ? &outputs_[argument.getArgNumber()] : nullptr;
  }

  Step prepare(ir::LiteralOp op) {
    return [result = cellOf(op), value = Encoding(ir::elementOf(op)).fromBits(op.getBits())] {
      *result = value;
    };
  }

  Step prepare(ir::ApplyOp op) {
    if (Terms* terms = sums_.lookup(op)) return prepareTerm(op, *terms);
    Cells inputs = cellsOf(op.getInputs());
    inputs.resize(3, Cells::value_type{inputs[0]});
    const Operation operation{op.getPrimitive(), Encoding(ir::elementOf(op.getInputs()[0])),
                              Encoding(ir::elementOf(op))};
    return [operation, result = cellOf(op), a = inputs[0], b = inputs[1], c = inputs[2],
            noise = environment_.noise] {
      *result = noise ? noise->apply(operation, *a, *b, *c) : operation(*a, *b, *c);
    };
  }

  Step prepareTerm(ir::ApplyOp add, Terms& terms) {
    const Cells inputs = cellsOf(add.getInputs());
    const Encoding type(ir::elementOf(add));
    const Cell* first = inputs[isCarriedInto(add, 0) ? 1 : 0];
    const Cell* second = add.getPrimitive() == Primitive::MulAdd ? inputs[1] : nullptr;
    return [&terms, type, first, second, noise = environment_.noise] {
      const double a = type.toDouble(*first), b = second ? type.toDouble(*second) : 1;
      if (noise)
        terms += noise->product(a, b, type);
      else
        terms.sum += a * b;
    };
  }

  /// Of a plain sum: whether this operand is the sum so far.
  static bool isCarriedInto(ir::ApplyOp add, unsigned operand) {
    mlir::OpOperand& yielded = *add->use_begin();
    return add->getOperand(operand) ==
           yielded.getOwner()->getBlock()->getArgument(yielded.getOperandNumber());
  }

  Step prepare(ir::IndexOp op) {
    return [result = cellOf(op), value = Formula(op.getValue(), cursor_)] {
      *result = {static_cast<uint64_t>(value())};
    };
  }

  Formula extentOf(const Dim& variable) { return {variable.asAtom()->extent(), cursor_}; }

  Step prepare(ir::LetOp op) {
    return [value = cellOf(op.getValue()), extent = extentOf(op.getVariable()),
            &variable = cursor_.declare(op.getVariable())] {
      variable = static_cast<int64_t>(value->low);
      checkIndex(variable, extent());
    };
  }

  Step prepare(ir::LoadOp op) {
    const NewTensor* output = outputOf(op.getSource());
    const HostTensor& source = output ? output->tensor : environment_[op.getSource()];
    return [result = cellOf(op), read = Reader(op, source, cursor_)] { *result = read(); };
  }

  Step prepare(ir::StoreOp op) {
    const NewTensor* output = outputOf(op.getTarget());
    if (!output) fail("internal error: a store's target is no result of its nest");
    return
        [value = cellOf(op.getValue()), data = output->data, size = byteSize(output->tensor.type),
         address = Address(output->tensor.shape, op.getIndices(), cursor_)] {
          value->write(data + address() * size, size);
        };
  }

  Step prepare(ir::LoopOp op) {
    // The order of a plain sum is free, so it is kept with more digits than any order has.
    // The outermost of its loops starts and ends it.
    std::vector<std::tuple<Cell*, Terms*, Encoding>> sums;
    for (auto [carried, result] : llvm::zip(op.getBody().getArguments(), op.getResults()))
      if (const ir::ApplyOp add = plainSumOf(carried); add && !sums_.contains(add))
        sums.emplace_back(cellOf(result), sums_[add] = &sumStorage_.emplace_back(),
                          Encoding(ir::elementOf(result)));
    int64_t& variable = cursor_.declare(op.getVariable());
    return [&variable, sums, extent = extentOf(op.getVariable()), inits = cellsOf(op.getInits()),
            carried = cellsOf(op.getBody().getArguments()), body = prepare(op.getBody()),
            yielded = cellsOf(ir::yieldedBy(op.getBody())), results = cellsOf(op.getResults()),
            noise = environment_.noise] {
      assign(results, inits);
      for (auto [cell, terms, type] : sums) *terms = Terms::from(type.toDouble(*cell));
      const int64_t end = extent();
      for (variable = 0; variable < end; ++variable) {
        assign(carried, results);
        run(body);
        assign(results, yielded);
      }
      for (auto [cell, terms, type] : sums)
        *cell = noise ? noise->total(*terms, type) : type.fromDouble(terms->sum.value());
    };
  }

  Step prepare(ir::IfOp op) {
    return [condition = cellOf(op.getCondition()), results = cellsOf(op.getResults()),
            then = prepare(op.getThenRegion()), otherwise = prepare(op.getElseRegion()),
            thenValues = cellsOf(ir::yieldedBy(op.getThenRegion())),
            otherValues = cellsOf(ir::yieldedBy(op.getElseRegion()))] {
      const bool holds = condition->low != 0;
      run(holds ? then : otherwise);
      assign(results, holds ? thenValues : otherValues);
    };
  }

  Step prepare(ir::WhileOp op) {
    return [inits = cellsOf(op.getInits()), results = cellsOf(op.getResults()),
            tested = cellsOf(op.getCondition().getArguments()), test = prepare(op.getCondition()),
            again = cellOf(ir::yieldedBy(op.getCondition())[0]),
            carried = cellsOf(op.getBody().getArguments()), body = prepare(op.getBody()),
            yielded = cellsOf(ir::yieldedBy(op.getBody()))] {
      for (assign(results, inits);; assign(results, yielded)) {
        assign(tested, results);
        run(test);
        if (again->low == 0) return;
        assign(carried, results);
        run(body);
      }
    };
  }

  const Environment& environment_;
  Cursor& cursor_;
  ArrayRef<NewTensor> outputs_;
  llvm::DenseMap<mlir::Value, Cell*> cells_;
  std::deque<Cell> storage_;
  /// By the op that adds each term.
  llvm::DenseMap<mlir::Operation*, Terms*> sums_;
  std::deque<Terms> sumStorage_;
};

}  // namespace

ScalarFunction functionOf(mlir::Region& region, const Environment& environment, Cursor& cursor) {
  const auto body = std::make_shared<Body>(environment, cursor);
  return [body, arguments = body->cellsOf(region.getArguments()), steps = body->prepare(region),
          yielded = body->cellsOf(ir::yieldedBy(region)),
          results = std::vector<Cell>()](ArrayRef<Cell> given) mutable -> ArrayRef<Cell> {
    for (auto [argument, value] : llvm::zip(arguments, given)) *argument = value;
    run(steps);
    results.clear();
    for (const Cell* cell : yielded) results.push_back(*cell);
    return results;
  };
}

HostTensor evaluate(ir::ViewOp op, const Environment& environment) {
  NewTensor result = environment.allocate(op);
  Cursor cursor(environment.symbols, result.tensor.shape);
  if (cursor.isEmpty()) return result.tensor;
  const Reader read(op, environment[op.getSource()], cursor);
  const size_t size = byteSize(result.tensor.type);
  for (bool more = true; more; more = cursor.advance(), result.data += size)
    read().write(result.data, size);
  return result.tensor;
}

std::vector<HostTensor> evaluate(ir::MapOp op, const Environment& environment) {
  std::vector<NewTensor> results;
  std::vector<size_t> sizes;
  for (mlir::Value result : op.getResults()) {
    results.push_back(environment.allocate(result));
    sizes.push_back(byteSize(ir::elementOf(result)));
  }
  if (results.empty()) return {};
  Cursor cursor(environment.symbols, results[0].tensor.shape);
  if (cursor.isEmpty()) return finish(results);
  Body body(environment, cursor);
  const Steps steps = body.prepare(op.getBody());
  const Cells yielded = body.cellsOf(ir::yieldedBy(op.getBody()));
  for (bool more = true; more; more = cursor.advance()) {
    run(steps);
    for (size_t i = 0; i < results.size(); ++i) {
      yielded[i]->write(results[i].data, sizes[i]);
      results[i].data += sizes[i];
    }
  }
  return finish(results);
}

std::vector<HostTensor> evaluate(ir::NestOp op, const Environment& environment) {
  std::vector<NewTensor> results;
  for (mlir::Value init : op.getInits()) results.push_back(copyOf(environment[init]));
  Cursor cursor(environment.symbols, environment.symbols.evaluate(op.getDomain()));
  if (cursor.isEmpty()) return finish(results);
  Body body(environment, cursor, results);
  const Steps steps = body.prepare(op.getBody());
  for (bool more = true; more; more = cursor.advance()) run(steps);
  return finish(results);
}

std::vector<HostTensor> evaluate(ir::ScatterOp op, const Environment& environment) {
  std::vector<NewTensor> results;
  for (mlir::Value target : op.getTargets()) results.push_back(copyOf(environment[target]));
  Cursor cursor(environment.symbols, environment.symbols.evaluate(op.getDomain()));
  if (cursor.isEmpty()) return finish(results);
  const size_t rank = op.getDomain().size();
  std::vector<int64_t> extents = cursor.domain();
  llvm::append_range(extents, environment.symbols.evaluate(op.getLimits()));
  Cursor place(environment.symbols, extents);
  const Address address(results[0].tensor.shape, op.getIndices(), place);
  const ScalarFunction update = functionOf(op.getUpdate(), environment, cursor),
                       combine = functionOf(op.getCombiner(), environment, cursor);
  for (bool more = true; more; more = cursor.advance()) {
    ArrayRef<Cell> yielded = update({});
    if (yielded.consume_front().low == 0) continue;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      place.axis(axis) =
          axis < rank ? cursor.axis(axis) : static_cast<int64_t>(yielded.consume_front().low);
      checkIndex(place.axis(axis), extents[axis]);
    }
    llvm::SmallVector<Cell> operands;
    for (const NewTensor& result : results) operands.push_back(elementAt(result.tensor, address()));
    llvm::append_range(operands, yielded);
    for (auto [result, element] : llvm::zip(results, combine(operands)))
      result.set(address(), element);
  }
  return finish(results);
}

}  // namespace ingot::reference
