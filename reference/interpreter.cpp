#include "reference/interpreter.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/TypeSwitch.h>

#include "format/custom_ops.h"
#include "format/random_state.h"
#include "format/signature.h"
#include "reference/scalars.h"
#include "reference/tensor_ops.h"

namespace ingot::reference {
namespace {

using HostTensors = std::vector<HostTensor>;
using Globals = std::vector<std::optional<HostTensor>>;

/// An error that names its place in the model already.
struct LocatedError : Error {
  using Error::Error;
};

/// The tensors from outside `op` that it or its regions use.
llvm::SmallVector<mlir::Value> tensorsUsedBy(mlir::Operation* op) {
  llvm::SmallVector<mlir::Value> used;
  op->walk([&](mlir::Operation* inner) {
    for (mlir::Value operand : inner->getOperands()) {
      mlir::Operation* scope = operand.getParentBlock()->getParentOp();
      const bool isInside = scope && op->isAncestor(scope);
      if (mlir::isa<ir::TensorType>(operand.getType()) && !isInside) used.push_back(operand);
    }
  });
  return used;
}

bool isSymbol(const Dim& dim) { return dim.asAtom() && dim.asAtom()->kind == Atom::Kind::Symbol; }

/// The ops of one call that run on the host.
class Call {
 public:
  Call(Globals& globals, ParameterLookup parameters, Watcher watcher = nullptr,
       RoundingNoise* noise = nullptr)
      : globals_(globals), parameters_(std::move(parameters)), watcher_(std::move(watcher)) {
    environment_.noise = noise;
  }

  HostTensors enter(ir::FunctionOp function, const format::SignatureT& signature,
                    std::span<const HostTensor> inputs) {
    for (auto [index, argument] : llvm::enumerate(function.getBody().getArguments())) {
      HostTensor input = inputs[index];
      input.type = ir::elementOf(argument);  // A signless port takes either signedness.
      for (auto [axis, dim] : llvm::enumerate(ir::shapeOf(argument))) {
        if (dim.isConstant()) continue;
        const std::string what =
            fmt::format("dimension {} ({}) of {}", axis, dim.str(), inputText(signature, index));
        if (!symbols().has(dim)) symbols().set(dim, input.shape[axis], what);
        if (const int64_t earlier = symbols().evaluate(dim); earlier != input.shape[axis])
          fail("{} is {}, but must equal an earlier one, which is {}", what, input.shape[axis],
               earlier);
      }
      environment_.set(argument, std::move(input));
    }
    return run(function.getBody());
  }

  /// Each tensor that `ops` make is dropped after its last use.
  HostTensors run(ArrayRef<mlir::Operation*> ops, mlir::ValueRange wanted) {
    llvm::DenseMap<mlir::Value, size_t> lastUse;
    for (auto [position, op] : llvm::enumerate(ops)) {
      for (mlir::Value used : tensorsUsedBy(op))
        if (lastUse.contains(used)) lastUse[used] = position;
      for (mlir::Value result : op->getResults()) lastUse[result] = position;
    }
    for (mlir::Value value : wanted) lastUse.erase(value);
    std::vector<llvm::SmallVector<mlir::Value, 2>> dying(ops.size());
    for (auto [value, position] : lastUse) dying[position].push_back(value);

    for (auto [op, dead] : llvm::zip(ops, dying)) {
      step(op);
      for (mlir::Value value : dead) environment_.tensors.erase(value);
    }
    return environment_[wanted];
  }

 private:
  Symbols& symbols() { return environment_.symbols; }

  HostTensors run(mlir::Region& region, ArrayRef<HostTensor> arguments = {}) {
    for (auto [argument, tensor] : llvm::zip(region.getArguments(), arguments))
      environment_.set(argument, tensor);
    std::vector<mlir::Operation*> ops;
    for (mlir::Operation& op : region.front().without_terminator()) ops.push_back(&op);
    return run(ops, ir::yieldedBy(region));
  }

  void step(mlir::Operation* op) try {
    HostTensors results =
        llvm::TypeSwitch<mlir::Operation*, HostTensors>(op)
            .Case<ir::ViewOp, ir::MapOp, ir::NestOp, ir::ContractOp, ir::AttentionOp,
                  ir::PagedAttentionOp, ir::SortOp, ir::TopKOp, ir::ScanOp, ir::ScatterOp,
                  ir::FftOp>(
                [&](auto tensorOp) { return HostTensors{evaluate(tensorOp, environment_)}; })
            .Case<ir::IfOp, ir::WhileOp, ir::MeasureOp, ir::DefineOp, ir::RequireOp,
                  ir::GetGlobalOp, ir::SetGlobalOp, ir::ConstantOp, ir::ParameterOp, ir::EmptyOp,
                  ir::OpaqueOp, ir::ConcatOp, ir::CallOp>(
                [&](auto hostOp) { return execute(hostOp); })
            .Default([](mlir::Operation* other) -> HostTensors {
              fail("internal error: {} is outside a body", other->getName().getStringRef().str());
            });
    for (auto [result, tensor] : llvm::zip(op->getResults(), results)) {
      if (watcher_) watcher_(result, tensor, symbols());
      environment_.set(result, tensor);
    }
  } catch (const LocatedError&) {
    throw;
  } catch (const Error& error) {
    throw LocatedError(fmt::format("{}: {}", ir::describe(op->getLoc()), error.what()));
  }

  /// Sets the symbols that are in the types of `results` in place of the sizes of `sources`.
  void setNewSymbols(mlir::ValueRange results, mlir::ValueRange sources,
                     ArrayRef<HostTensor> tensors) {
    for (auto [result, source, tensor] : llvm::zip(results, sources, tensors))
      for (auto [dim, old, size] :
           llvm::zip(ir::shapeOf(result), ir::shapeOf(source), tensor.shape))
        if (dim != old && isSymbol(dim)) symbols().set(dim, size, "a size");
  }

  static bool isTrue(const HostTensor& condition) {
    return condition.bytes.slice(0, 1).data()[0] != std::byte{0};
  }

  HostTensors execute(ir::CallOp op) {
    const std::shared_ptr<const CustomOp> found = findCustomOp(op.getName(), "");
    if (!found) fail("nothing has registered the custom op {}", op.getName().str());
    HostTensors results;
    for (const mlir::Value result : op.getResults())
      results.push_back(environment_.allocate(result).tensor);
    found->function(op.getConfig().str(), environment_[op.getInputs()], results);
    return results;
  }

  HostTensors execute(ir::IfOp op) {
    mlir::Region& region =
        isTrue(environment_[op.getCondition()]) ? op.getThenRegion() : op.getElseRegion();
    HostTensors results = run(region);
    setNewSymbols(op.getResults(), ir::yieldedBy(region), results);
    return results;
  }

  HostTensors execute(ir::WhileOp op) {
    HostTensors carried = environment_[op.getInits()];
    while (true) {
      setNewSymbols(op.getResults(), op.getInits(), carried);
      if (!isTrue(run(op.getCondition(), carried)[0])) return carried;
      carried = run(op.getBody(), carried);
    }
  }

  HostTensors execute(ir::MeasureOp op) {
    const Bytes& values = environment_[op.getSource()].bytes;
    for (auto [i, symbol] : llvm::enumerate(op.getSymbols())) {
      const Cell value = Cell::read(values.slice(i * 8, 8).data(), 8);
      symbols().set(symbol, static_cast<int64_t>(value.low), "a size or position");
    }
    return {};
  }

  HostTensors execute(ir::DefineOp op) {
    const Dim symbol = op.getSymbol();
    symbols().set(symbol, symbols().evaluate(op.getValue()), fmt::format("`{}`", symbol.str()));
    return {};
  }

  HostTensors execute(ir::RequireOp op) {
    if (symbols().evaluate(op.getCondition()) >= 0) return {};
    std::string message = op.getMessage().str();
    for (int64_t value : symbols().evaluate(op.getValues()))
      if (const size_t hole = message.find("{}"); hole != std::string::npos)
        message.replace(hole, 2, std::to_string(value));
    throw Error(message);
  }

  HostTensors execute(ir::GetGlobalOp op) {
    const std::optional<HostTensor>& global = globals_.at(op.getIndex());
    if (!global) fail("a global is read before it has a value");
    for (auto [dim, size] : llvm::zip(ir::shapeOf(op), global->shape))
      if (isSymbol(dim)) symbols().set(dim, size, "a global's size");
    return {*global};
  }

  HostTensors execute(ir::SetGlobalOp op) {
    // It may be an input, whose memory the caller is free to change afterwards.
    globals_.at(op.getIndex()) = copyOf(environment_[op.getValue()]).tensor;
    return {};
  }

  HostTensors execute(ir::ConstantOp op) {
    return {{ir::elementOf(op), environment_.shapeOf(op), op.getBytes()}};
  }

  HostTensors execute(ir::ParameterOp op) {
    HostTensor tensor{ir::elementOf(op), environment_.shapeOf(op), {}};
    format::ConstantT wanted;
    wanted.scope = op.getScope();
    wanted.key = op.getKey();
    wanted.size = denseByteSize(tensor.type, tensor.shape);
    wanted.port = std::make_unique<format::PortT>();
    wanted.port->type = tensor.type;
    wanted.port->signless = isInteger(tensor.type);
    for (int64_t size : tensor.shape) {
      wanted.port->shape.push_back(std::make_unique<format::DimensionT>());
      wanted.port->shape.back()->size = size;
    }
    if (!parameters_) fail("the parameter '{}' is needed, but none were given", wanted.key);
    tensor.bytes = parameters_(wanted);
    if (tensor.bytes.size() != wanted.size)
      fail("the parameter '{}' has {} bytes, but {} takes {}", wanted.key, tensor.bytes.size(),
           typeText(tensor.type, tensor.shape), wanted.size);
    return {tensor};
  }

  HostTensors execute(ir::EmptyOp op) { return {environment_.allocate(op).tensor}; }
  HostTensors execute(ir::OpaqueOp op) { return {environment_[op.getSource()]}; }

  HostTensors execute(ir::ConcatOp op) {
    const HostTensors pieces = environment_[op.getPieces()];
    std::vector<int64_t> shape = pieces[0].shape;
    int64_t length = 0;
    for (const HostTensor& piece : pieces) {
      length += shape[op.getAxis()] = piece.shape[op.getAxis()];
      if (piece.shape != shape) fail("internal error: the pieces of a concat do not fit together");
    }
    shape[op.getAxis()] = length;
    NewTensor result = allocate(pieces[0].type, shape);
    if (result.tensor.bytes.size() == 0) return {result.tensor};
    const size_t rows = denseByteSize(ElementType::U8, std::span(shape).first(op.getAxis()));
    for (size_t row = 0; row < rows; ++row)
      for (const HostTensor& piece : pieces) {
        const size_t size = piece.bytes.size() / rows;
        result.data = std::copy_n(piece.bytes.data() + row * size, size, result.data);
      }
    return {result.tensor};
  }

  Globals& globals_;
  ParameterLookup parameters_;
  Watcher watcher_;
  Environment environment_;
};

/// Whether its results follow from its operands, in a time that its shapes bound.
bool isFoldable(mlir::Operation* op) {
  return mlir::isa<ir::ConstantOp, ir::EmptyOp, ir::ViewOp, ir::ConcatOp, ir::MapOp, ir::ContractOp,
                   ir::NestOp, ir::SortOp, ir::TopKOp, ir::ScanOp, ir::ScatterOp, ir::FftOp>(op) &&
         isStatic(ir::shapeOf(op->getResult(0)));
}

/// The ops that `tensor` comes from, each after those that it uses, if all are foldable.
std::optional<std::vector<mlir::Operation*>> constantSources(mlir::Value tensor) {
  std::vector<mlir::Operation*> ops;
  llvm::DenseSet<mlir::Operation*> seen;
  // The flag marks an op whose operands have been put above it.
  std::vector<std::pair<mlir::Operation*, bool>> stack = {{tensor.getDefiningOp(), false}};
  while (!stack.empty()) {
    const auto [op, expanded] = stack.back();
    stack.pop_back();
    if (expanded) {
      ops.push_back(op);
    } else if (!op || !isFoldable(op)) {
      return std::nullopt;
    } else if (seen.insert(op).second) {
      stack.emplace_back(op, true);
      for (mlir::Value used : tensorsUsedBy(op)) stack.emplace_back(used.getDefiningOp(), false);
    }
  }
  return ops;
}

}  // namespace

Interpreter::Interpreter(const ir::Program& program, ParameterLookup parameters,
                         RoundingNoise* noise)
    : program_(program), parameters_(std::move(parameters)), globals_(program.globals.size()) {
  Call(globals_, parameters_, nullptr, noise).enter(program.initializer, {}, {});
}

HostTensors Interpreter::call(size_t function, std::span<const HostTensor> inputs,
                              const Watcher& watcher, RoundingNoise* noise) {
  const format::SignatureT& signature = program_.signatures.at(function);
  checkInputs(signature, inputs);
  Globals globals = globals_;  // A failed call leaves them as they were.
  HostTensors results = Call(globals, parameters_, watcher, noise)
                            .enter(program_.functions[function], signature, inputs);
  globals_ = std::move(globals);
  return results;
}

void Interpreter::seed(uint64_t seed) {
  bool found = false;
  for (auto [declared, global] : llvm::zip(program_.globals, globals_)) {
    if (!format::isRandomState(declared.name)) continue;
    found = true;
    const format::RandomState state{seed};
    const NewTensor made = allocate(ElementType::U64, {2});
    std::memcpy(made.data, &state, sizeof(state));
    global = made.tensor;
  }
  if (!found) fail("{}", format::kNothingToSeed);
}

std::optional<HostTensor> evaluateConstant(mlir::Value tensor) {
  const std::optional<std::vector<mlir::Operation*>> ops = constantSources(tensor);
  if (!ops) return std::nullopt;
  try {
    Globals none;
    return Call(none, nullptr).run(*ops, tensor)[0];
  } catch (const Error&) {
    // It needs a symbol, or else it fails, which is for the call that reaches it to report.
    return std::nullopt;
  }
}

}  // namespace ingot::reference
