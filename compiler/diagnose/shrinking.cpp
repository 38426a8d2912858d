#include "compiler/diagnose/shrinking.h"

#include <llvm/ADT/DenseSet.h>

#include "compiler/builder/views.h"
#include "compiler/ir/rewriting.h"
#include "reference/formula.h"

namespace ingot {
namespace {

using Ops = std::vector<mlir::Operation*>;

/// Weights, and views of them. These come along with the ops that use them, since a constant is
/// compiled otherwise than an input.
bool isData(mlir::Operation* op) {
  if (auto view = mlir::dyn_cast_or_null<ir::ViewOp>(op))
    return isData(view.getSource().getDefiningOp());
  if (auto map = mlir::dyn_cast_or_null<ir::MapOp>(op))
    return llvm::all_of(map.getBody().front().without_terminator(), llvm::IsaPred<ir::LiteralOp>);
  return mlir::isa_and_present<ir::ConstantOp, ir::ParameterOp, ir::EmptyOp>(op);
}

bool isSymbol(const Dim& dim) { return dim.asAtom() && dim.asAtom()->kind == Atom::Kind::Symbol; }

/// A function's ops, and all that the reference computed in them.
struct Recording {
  Recording(const Case& recorded, const ParameterLookup& parameters)
      : program(recorded.program), body(ir::FunctionOp(program.functions[0]).getBody().front()) {
    for (auto [argument, input] : llvm::zip(body.getArguments(), recorded.inputs))
      values[argument] = {ir::elementOf(argument), input.shape, input.bytes};
    auto record = [&](mlir::Value value, const HostTensor& tensor, const reference::Symbols& now) {
      if (value.getParentBlock() == &body) values[value] = tensor, symbols = now;
    };
    reference::Interpreter(program, parameters).call(0, recorded.inputs, record);
  }

  Ops computingOps() const {
    Ops ops;
    for (mlir::Operation& op : body)
      if (op.getNumResults() > 0 && !isData(&op) && !mlir::isa<ir::GetGlobalOp>(op))
        ops.push_back(&op);
    return ops;
  }

  const ir::Program& program;
  mlir::Block& body;
  llvm::DenseMap<mlir::Value, HostTensor> values;
  reference::Symbols symbols;
};

/// Makes a case of some of a recording's ops. What they use from the others becomes an input, and
/// what the others use from them a result.
class Excerpt {
 public:
  Excerpt(const Recording& recording, const Ops& kept)
      : recording_(recording), kept_(kept.begin(), kept.end()) {
    for (mlir::Operation* op : kept) collect(op);
    // A symbol that is no size of an input comes from an input of its own.
    for (const Dim& symbol : symbols_)
      if (!llvm::is_contained(givenSymbols_, symbol)) measured_.push_back(symbol);
  }

  Case build() const {
    Case excerpt{copyFunction(recording_.program, 0), {}};
    ir::Program& program = excerpt.program;
    program.functions[0].erase();
    program.functions.clear();
    program.signatures.clear();
    if (!usesGlobals_) program = ir::Program(program.context);

    std::vector<Input> ports;
    for (mlir::Value value : inputs_) {
      ports.push_back({{}, ir::elementOf(value), Shape(ir::shapeOf(value))});
      for (Dim& size : ports.back().shape)
        if (!size.isConstant() && !isSymbol(size)) size = Dim::symbol("?");
      excerpt.inputs.push_back(recording_.values.at(value));
    }
    if (!measured_.empty()) {
      const int64_t count = std::ssize(measured_);
      ports.push_back({{"sizes"}, ElementType::I64, {count}});
      excerpt.inputs.push_back(
          {ElementType::I64, {count}, Bytes::holding(recording_.symbols.evaluate(measured_))});
    }
    Builder builder(program);
    builder.function("main", ports,
                     [&](ArrayRef<Tensor> given) { return copyOps(builder, given); });
    return excerpt;
  }

 private:
  void collect(mlir::Operation* root) {
    if (!needed_.insert(root).second) return;
    for (mlir::Value used : ir::inputsOf(root)) {
      if (isData(used.getDefiningOp())) {
        collect(used.getDefiningOp());
      } else if (!kept_.contains(used.getDefiningOp()) && !llvm::is_contained(inputs_, used)) {
        inputs_.push_back(used);
        noteSymbols(ir::shapeOf(used));
        llvm::append_range(givenSymbols_, ir::shapeOf(used));
      }
    }
    root->walk([&](mlir::Operation* op) { noteSymbolsOf(op); });
  }

  void noteSymbols(ArrayRef<Dim> dims) {
    for (const Dim& dim : dims)
      dim.forEachLeaf([&](const Dim& leaf) {
        if (!isSymbol(leaf))
          noteSymbols(leaf.asAtom()->extent());
        else if (!llvm::is_contained(symbols_, leaf) && recording_.symbols.has(leaf))
          symbols_.push_back(leaf);
      });
  }

  /// Control flow sets the symbols that are new in it once more, which does no harm.
  void noteSymbolsOf(mlir::Operation* op) {
    usesGlobals_ |= mlir::isa<ir::GetGlobalOp, ir::SetGlobalOp>(op);
    for (mlir::Value result : op->getResults())
      if (mlir::isa<ir::TensorType>(result.getType())) noteSymbols(ir::shapeOf(result));
    for (const mlir::NamedAttribute attribute : op->getAttrDictionary()) {
      if (auto dims = mlir::dyn_cast<ir::DimsAttr>(attribute.getValue()))
        noteSymbols(dims.getValue());
      if (auto dim = mlir::dyn_cast<ir::DimAttr>(attribute.getValue())) noteSymbols(dim.getValue());
    }
  }

  std::vector<Result> copyOps(Builder& builder, ArrayRef<Tensor> given) const {
    if (!measured_.empty())
      ir::MeasureOp::create(builder.tensorOps(), builder.location(), given.back().value(),
                            measured_);
    mlir::IRMapping copies;
    for (auto [value, input] : llvm::zip(inputs_, given))
      copies.map(value, assumeShape(input, ir::shapeOf(value)).value());
    std::vector<Result> results;
    for (mlir::Operation& op : recording_.body) {
      if (!needed_.contains(&op)) continue;
      if (auto parameter = mlir::dyn_cast<ir::ParameterOp>(op))
        copies.map(parameter.getResult(),
                   builder.constant(recording_.values.at(parameter)).value());
      else
        builder.tensorOps().clone(op, copies);
      auto isOutside = [&](mlir::Operation* user) {
        return !kept_.contains(recording_.body.findAncestorOpInBlock(*user));
      };
      for (mlir::Value value : op.getResults())
        if (kept_.contains(&op) && llvm::any_of(value.getUsers(), isOutside))
          results.push_back({{}, Tensor(builder, copies.lookup(value))});
    }
    return results;
  }

  const Recording& recording_;
  llvm::DenseSet<mlir::Operation*> kept_, needed_;
  std::vector<mlir::Value> inputs_;
  Shape symbols_, givenSymbols_, measured_;
  bool usesGlobals_ = false;
};

}  // namespace

ShrunkCase shrinkOps(const Case& failing, const Finding& finding, const Judge& judge) {
  const Recording recording(failing, judge.parameters);
  Ops kept = recording.computingOps();
  std::optional<Finding> shrunk;
  // Leaves out ever shorter stretches, the later ones first.
  for (size_t length = std::bit_ceil(kept.size()) / 2; length > 0; length /= 2)
    for (size_t end = kept.size(); end > 0 && kept.size() > 1; end -= std::min(end, length)) {
      Ops fewer = kept;
      fewer.erase(fewer.begin() + (end - std::min(end, length)), fewer.begin() + end);
      if (fewer.empty()) continue;
      if (const Finding now = judge(Excerpt(recording, fewer).build()); now.kind == finding.kind)
        kept = std::move(fewer), shrunk = now;
    }

  ShrunkCase result{shrunk ? Excerpt(recording, kept).build()
                           : Case{copyFunction(failing.program, 0), failing.inputs},
                    shrunk.value_or(finding),
                    {}};
  for (mlir::Operation* op : kept)
    if (const std::string source = ir::describe(op->getLoc());
        !llvm::is_contained(result.sources, source))
      result.sources.push_back(source);
  return result;
}

}  // namespace ingot
