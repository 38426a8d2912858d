// Checks a program against the rules of ops.td and primitive.h.
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Support/TimeProfiler.h>

#include "compiler/ir/program.h"
#include "format/error.h"

namespace ingot::ir {
namespace {

using enum Primitive;

bool isLeaf(const Dim& dim, Atom::Kind kind) { return dim.asAtom() && dim.asAtom()->kind == kind; }
bool isTensor(mlir::Value value) { return mlir::isa<TensorType>(value.getType()); }

using ElementTypes = llvm::SmallVector<ElementType>;

ElementTypes elementsOf(mlir::ValueRange values, int times = 1) {
  ElementTypes types;
  while (times-- > 0) llvm::append_range(types, llvm::map_range(values, elementOf));
  return types;
}

class Verifier {
 public:
  Verifier(const Program& program, std::string_view stage) : program_(program), stage_(stage) {}

  void check(FunctionOp function, const format::SignatureT& signature) {
    current_ = function;
    mlir::Region& body = function.getBody();
    const Scope scope(*this);
    expect(body.hasOneBlock(), "it needs one block");
    for (mlir::Value argument : body.getArguments()) {
      expect(isTensor(argument), "its arguments must be tensors");
      for (const Dim& size : shapeOf(argument))
        expect(size.isConstant() || isLeaf(size, Atom::Kind::Symbol),
               "a size of an argument must be a constant or a symbol");
      defineSymbolsOf(argument);
    }
    checkRegion(body);
    checkPorts(body.getArguments(), signature.inputs);
    checkPorts(yieldedBy(body), signature.results);
  }

 private:
  /// What is defined during its life is unknown afterwards.
  class Scope {
   public:
    explicit Scope(Verifier& verifier)
        : verifier_(verifier), leaves_(verifier.leaves_.size()), values_(verifier.values_.size()) {}
    ~Scope() {
      while (verifier_.leaves_.size() > leaves_) verifier_.leaves_.pop_back();
      while (verifier_.values_.size() > values_) verifier_.values_.pop_back();
    }

   private:
    Verifier& verifier_;
    size_t leaves_, values_;
  };

  void expect(bool condition, std::string_view rule) const {
    if (!condition)
      fail("internal error: after {}, the {} for {} is ill-formed: {}; please report this", stage_,
           current_->getName().stripDialect().str(), describe(current_->getLoc()), rule);
  }

  void checkPorts(mlir::ValueRange values,
                  const std::vector<std::unique_ptr<format::PortT>>& ports) const {
    expect(values.size() == ports.size(), "it does not match its signature");
    for (auto [value, port] : llvm::zip(values, ports))
      expect(isTensor(value) && elementOf(value) == port->type &&
                 shapeOf(value).size() == port->shape.size(),
             "it does not match its signature");
  }

  void define(const Dim& leaf, Atom::Kind kind) {
    expect(isLeaf(leaf, kind), "it must define a plain symbol or variable");
    if (kind == Atom::Kind::Variable) checkDims(leaf.asAtom()->extent(), domain_);
    leaves_.insert(leaf.asAtom()->id);
  }

  void defineSymbolsOf(mlir::Value value) {
    if (!isTensor(value)) return;
    for (const Dim& size : shapeOf(value))
      if (isLeaf(size, Atom::Kind::Symbol)) define(size, Atom::Kind::Symbol);
  }

  /// `domain` has the extents of the axes that they may use.
  void checkDims(ArrayRef<Dim> dims, ArrayRef<Dim> domain = {}) const {
    for (const Dim& dim : dims)
      for (const Term& term : dim.terms())
        for (const auto& atom : term.factors) {
          if (!atom->isLeaf()) {
            checkDims({atom->left, atom->right}, domain);
          } else if (atom->kind == Atom::Kind::Axis) {
            expect(atom->id < domain.size(), "it uses an axis that it does not have");
            // In a branch that fails when reached, a negative size has become 0.
            expect(atom->extent() == domain[atom->id] || domain[atom->id] == 0 ||
                       !provablyLess(atom->extent(), domain[atom->id]),
                   "an axis runs further than its extent says");
          } else if (!leaves_.contains(atom->id)) {
            expect(false, fmt::format("`{}` has no value there", toDim(atom).str()));
          }
        }
  }

  void checkIndices(mlir::Value tensor, ArrayRef<Dim> indices, ArrayRef<Dim> domain) const {
    expect(isTensor(tensor) && indices.size() == shapeOf(tensor).size(),
           "it needs one index for each axis");
    checkDims(indices, domain);
  }

  void checkRegion(mlir::Region& region) {
    mlir::Operation* parent = current_;
    const Scope scope(*this);
    expect(region.hasOneBlock() && !region.front().empty() &&
               mlir::isa<YieldOp>(region.front().back()),
           "a region must be one block that ends with a yield");
    values_.insert(region.args_begin(), region.args_end());
    for (mlir::Operation& op : region.front()) {
      current_ = &op;
      for (mlir::Value operand : op.getOperands())
        expect(values_.contains(operand), "an operand is not defined before it");
      if (mlir::isa<YieldOp>(op))
        expect(&op == &region.front().back(), "it must be last");
      else
        checkOp(&op);
      for (mlir::Value result : op.getResults()) {
        expect(isTensor(result) != inBody_ || mlir::isa<ScratchOp>(op),
               "tensors belong on the host, and scalars in bodies");
        if (isTensor(result)) checkDims(shapeOf(result));
        values_.insert(result);
      }
    }
    current_ = parent;
  }

  void checkOp(mlir::Operation* op) {
    auto within = [&](bool body) {
      return [this, body](auto typed) {
        expect(inBody_ == body, body ? "it belongs in a body" : "it belongs on the host");
        check(typed);
      };
    };
    llvm::TypeSwitch<mlir::Operation*>(op)
        .Case<IfOp, WhileOp>(within(inBody_))
        .Case<LiteralOp, ApplyOp, IndexOp, LetOp, LoadOp, StoreOp, LoopOp, ScratchOp, DequantizeOp,
              AccumulateOp, OnlineSoftmaxOp>(within(true))
        .Case<MeasureOp, DefineOp, RequireOp, GetGlobalOp, SetGlobalOp, ConstantOp, ParameterOp,
              EmptyOp, OpaqueOp, ViewOp, ConcatOp, MapOp, NestOp, ContractOp, AttentionOp, SortOp,
              PagedAttentionOp, TopKOp, ScanOp, ScatterOp, FftOp, CallOp>(within(false))
        .Default([&](mlir::Operation*) { expect(false, "it does not belong in a function"); });
  }

  /// Sizes may differ only where `results` has a symbol, which stands for the size of `values`.
  void checkFlow(mlir::ValueRange values, mlir::ValueRange results) const {
    expect(values.size() == results.size(), "the numbers of values do not agree");
    for (auto [value, result] : llvm::zip(values, results)) {
      if (value.getType() == result.getType()) continue;
      expect(isTensor(value) && isTensor(result) && elementOf(value) == elementOf(result) &&
                 shapeOf(value).size() == shapeOf(result).size(),
             "the types of values do not agree");
      for (auto [size, declared] : llvm::zip(shapeOf(value), shapeOf(result)))
        expect(size == declared || isLeaf(declared, Atom::Kind::Symbol),
               "the sizes of values do not agree");
    }
  }

  void checkArguments(mlir::Region& region, mlir::ValueRange like) const {
    expect(llvm::equal(region.getArgumentTypes(), like.getTypes()),
           "a region has the wrong arguments");
  }

  void checkCondition(mlir::ValueRange values) const {
    expect(values.size() == 1 && elementOf(values[0]) == ElementType::Bool &&
               isTensor(values[0]) != inBody_ && (inBody_ || shapeOf(values[0]).empty()),
           "its condition must be one bool");
  }

  void checkBody(mlir::Region& body, ArrayRef<Dim> domain) {
    checkDims(domain);
    inBody_ = true, domain_ = domain;
    checkRegion(body);
    inBody_ = false, domain_ = {};
  }

  /// For a body that takes and yields scalars of these types.
  void checkBody(mlir::Region& body, ArrayRef<Dim> domain, ArrayRef<ElementType> arguments,
                 ArrayRef<ElementType> yielded) {
    checkBody(body, domain);
    expect(elementsOf(body.getArguments()) == arguments && elementsOf(yieldedBy(body)) == yielded,
           "a region takes or yields the wrong types");
  }

  void check(IfOp op) {
    checkCondition(op.getCondition());
    for (mlir::Region& branch : op->getRegions()) {
      checkRegion(branch);
      checkArguments(branch, {});
      checkFlow(yieldedBy(branch), op.getResults());
    }
    for (mlir::Value result : op.getResults()) defineSymbolsOf(result);
  }

  void check(WhileOp op) {
    checkFlow(op.getInits(), op.getResults());
    for (mlir::Value result : op.getResults()) defineSymbolsOf(result);
    for (mlir::Region& region : op->getRegions()) {
      checkRegion(region);
      checkArguments(region, op.getResults());
    }
    checkCondition(yieldedBy(op.getCondition()));
    checkFlow(yieldedBy(op.getBody()), op.getResults());
  }

  void check(MeasureOp op) {
    expect(elementOf(op.getSource()) == ElementType::I64 &&
               product(shapeOf(op.getSource())) == Dim(op.getSymbols().size()),
           "it needs one i64 for each symbol");
    for (const Dim& symbol : op.getSymbols()) define(symbol, Atom::Kind::Symbol);
  }

  void check(DefineOp op) {
    checkDims(op.getValue());
    expect(!op.getBroadcastOf() || op.getBroadcastOf()->size() == 2, "it must broadcast two sizes");
    define(op.getSymbol(), Atom::Kind::Symbol);
  }

  void check(RequireOp op) {
    checkDims(op.getCondition());
    checkDims(op.getValues());
  }

  void checkGlobal(size_t index, mlir::Value value) const {
    expect(index < program_.globals.size(), "there is no such global");
    const Global& global = program_.globals[index];
    expect(global.type == elementOf(value) &&
               llvm::equal(global.shape, shapeOf(value),
                           [](const Dim& a, const Dim& b) { return !a.isConstant() || a == b; }),
           "its type is not the global's");
  }

  void check(GetGlobalOp op) {
    checkGlobal(op.getIndex(), op);
    defineSymbolsOf(op);
  }
  void check(SetGlobalOp op) { checkGlobal(op.getIndex(), op.getValue()); }

  void check(ConstantOp op) {
    expect(product(shapeOf(op)) * Dim(byteSize(elementOf(op))) == Dim(op.getBytes().size()),
           "it has the wrong number of bytes");
  }
  void check(ParameterOp op) { expect(isStatic(shapeOf(op)), "its shape must be static"); }
  void check(EmptyOp) {}
  void check(OpaqueOp op) { expect(op.getType() == op.getSource().getType(), "it changes type"); }

  template <typename Op>
  void checkRead(Op op, ArrayRef<Dim> domain) const {
    checkIndices(op.getSource(), op.getIndices(), domain);
    checkDims(op.getGuards(), domain);
  }

  void check(ViewOp op) {
    checkRead(op, shapeOf(op));
    expect(elementOf(op) == elementOf(op.getSource()), "it changes the element type");
  }

  void check(LoadOp op) {
    checkRead(op, domain_);
    const ElementType stored = elementOf(op.getSource());
    expect(op.getCount() == 1 ? elementOf(op) == stored
                              : elementOf(op) == ElementType::I32 && op.getCount() <= 4 &&
                                    op.getCount() * bitWidth(stored) == 32,
           "it changes the element type");
  }

  void check(ConcatOp op) {
    const size_t axis = op.getAxis();
    expect(axis < shapeOf(op).size() && !op.getPieces().empty(), "it needs an axis and pieces");
    Dim length;
    for (mlir::Value piece : op.getPieces()) {
      Shape shape(shapeOf(piece));
      expect(shape.size() == shapeOf(op).size(), "a piece has another rank");
      length += std::exchange(shape[axis], shapeOf(op)[axis]);
      expect(ArrayRef(shape) == shapeOf(op) && elementOf(piece) == elementOf(op),
             "a piece does not fit");
    }
    // Two formulas for one size need not look alike.
    const Dim surplus = length - shapeOf(op)[axis];
    expect(surplus == 0 || !surplus.isConstant(), "the pieces do not add up to its size");
  }

  void check(MapOp op) {
    expect(op.getNumResults() > 0, "it needs a result");
    checkBody(op.getBody(), shapeOf(op.getResult(0)));
    checkArguments(op.getBody(), {});
    expect(llvm::equal(op.getResults(), yieldedBy(op.getBody()),
                       [&](mlir::Value result, mlir::Value element) {
                         return !isTensor(element) && elementOf(result) == elementOf(element) &&
                                shapeOf(result) == shapeOf(op.getResult(0));
                       }),
           "its results must have one shape, and the types that it yields");
  }

  void check(ContractOp op) {
    Shape domain(shapeOf(op));
    llvm::append_range(domain, op.getReduction());
    checkDims(domain);
    checkIndices(op.getLhs(), op.getLhsIndices(), domain);
    checkIndices(op.getRhs(), op.getRhsIndices(), domain);
    const ElementType type = elementOf(op);
    expect(isNumber(type) && elementOf(op.getLhs()) == type && elementOf(op.getRhs()) == type,
           "it needs one type: f32, f64 or an integer");
  }

  void check(NestOp op) {
    expect(llvm::equal(op.getInits().getTypes(), op.getResultTypes()),
           "its results must have the types of its initial values");
    checkBody(op.getBody(), op.getDomain());
    checkArguments(op.getBody(), op.getResults());
    expect(yieldedBy(op.getBody()).empty(), "it must yield nothing");
    mlir::Block& body = op.getBody().front();
    if (op.getStoresOnce())
      expect(op.getNumResults() == 1 &&
                 llvm::all_of(body.getArgument(0).getUsers(), llvm::IsaPred<StoreOp>),
             "it must have one result, and only store to it");
    if (!body.getOps<ScratchOp>().empty())
      for (mlir::Operation& stage : body.without_terminator())
        if (stage.getNumRegions() > 0 || mlir::isa<StoreOp>(stage)) checkStage(&stage);
  }

  void checkStage(mlir::Operation* stage) const {
    auto loop = mlir::dyn_cast<LoopOp>(stage);
    expect(loop && loop.getParallel(),
           "with scratch tensors, only its parallel loops may store or have a body");
    llvm::SmallDenseSet<mlir::Value> stored;
    stage->walk([&](StoreOp store) { stored.insert(store.getTarget()); });
    stage->walk([&](LoadOp load) {
      expect(!stored.contains(load.getSource()), "a stage loads what it stores");
    });
  }

  void check(AttentionOp op) {
    const ElementType type = elementOf(op);
    const size_t rank = shapeOf(op).size();
    for (const mlir::Value operand : op->getOperands())
      expect(isWideFloat(type) && elementOf(operand) == type && rank >= 2 &&
                 shapeOf(operand).size() == rank &&
                 shapeOf(operand).drop_back(2) == shapeOf(op).drop_back(2),
             "its operands must have its type and its batch");
    const Shape scores = scoreShapeOf(op);
    expect(shapeOf(op.getQuery())[rank - 2] == scores[rank - 2] &&
               shapeOf(op.getQuery()).back() == shapeOf(op.getKey()).back() &&
               shapeOf(op.getValue()).take_back(2) == ArrayRef{scores.back(), shapeOf(op).back()},
           "the sizes of its operands do not agree");
    expect(op.getGuards().empty() || op.getZeroedRows() != ZeroedRows::None,
           "with guards, a row with no keys must give zeros");
    checkDims(op.getGuards(), scores);
    checkBody(op.getScore(), scores, type, type);
  }

  void check(PagedAttentionOp op) {
    const ArrayRef<Dim> query = shapeOf(op.getQuery()), keys = shapeOf(op.getKeys()),
                        table = shapeOf(op.getTable()), result = shapeOf(op);
    expect(query.size() == 5 && keys.size() == 4 && table.size() == 2 && result.size() == 5 &&
               elementOf(op) == ElementType::F32 && elementOf(op.getQuery()) == ElementType::F32,
           "its operands have the wrong ranks or types");
    const Shape places = {keys[0], query[1], keys[3]};
    expect(result.drop_back() == query.drop_back() && keys[1] == query[1] && keys[2] == query[4] &&
               shapeOf(op.getValues()) == ArrayRef(join({places, result.back()})) &&
               table[0] == query[0] && shapeOf(op.getLengths()) == ArrayRef(query[0]),
           "the sizes of its operands do not agree");
    expect(op.getScales().empty() || op.getScales().size() == 2, "it takes two scales or none");
    for (const mlir::Value scales : op.getScales())
      expect(shapeOf(scales) == ArrayRef(places), "it needs a scale for each slot");
    checkBody(op.getScore(), {}, ElementType::F32, ElementType::F32);
  }

  void check(CallOp op) const { expect(!op.getName().empty(), "it needs a name"); }

  void checkAlongAxis(mlir::ValueRange inputs, size_t axis) const {
    expect(!inputs.empty() && axis < shapeOf(inputs[0]).size(), "it needs an input with that axis");
    for (const mlir::Value input : inputs)
      expect(shapeOf(input) == shapeOf(inputs[0]), "its inputs must have one shape");
  }

  void check(SortOp op) {
    checkAlongAxis(op.getInputs(), op.getAxis());
    expect(elementOf(op) == ElementType::I64 && shapeOf(op) == shapeOf(op.getInputs()[0]),
           "it must give an i64 for each element");
    checkBody(op.getPrecedes(), {}, elementsOf(op.getInputs(), 2), ElementType::Bool);
  }

  void check(TopKOp op) {
    checkAlongAxis(op.getInput(), op.getAxis());
    Shape shape(shapeOf(op.getInput()));
    if (shape.size() == shapeOf(op).size()) shape[op.getAxis()] = shapeOf(op)[op.getAxis()];
    expect(elementOf(op) == ElementType::I64 && shapeOf(op) == ArrayRef(shape),
           "it must give some i64 for each line");
  }

  void check(ScanOp op) {
    checkAlongAxis(op.getInputs(), op.getAxis());
    expect(llvm::equal(op.getInputs().getTypes(), op.getResultTypes()), "it changes type");
    checkBody(op.getCombiner(), {}, elementsOf(op.getInputs(), 2), elementsOf(op.getInputs()));
  }

  void check(ScatterOp op) {
    const mlir::ValueRange targets = op.getTargets();
    expect(!targets.empty() && llvm::equal(targets.getTypes(), op.getResultTypes()),
           "its results must have the types of its targets");
    expect(op.getParallelAxes() <= op.getDomain().size(), "it has too many parallel axes");
    Shape extents(op.getDomain());
    llvm::append_range(extents, op.getLimits());
    checkDims(extents);
    for (const mlir::Value target : targets) checkIndices(target, op.getIndices(), extents);
    ElementTypes yielded(1 + op.getLimits().size(), ElementType::I64);
    yielded.front() = ElementType::Bool;
    yielded.append(elementsOf(targets));
    checkBody(op.getUpdate(), op.getDomain(), {}, yielded);
    checkBody(op.getCombiner(), {}, elementsOf(targets, 2), elementsOf(targets));
  }

  void check(FftOp op) {
    expect(
        op.getType() == op.getInput().getType() && isComplex(elementOf(op)) && !shapeOf(op).empty(),
        "it must take and give one complex type, with an axis");
  }

  void check(LiteralOp op) { expect(!isComplex(elementOf(op)), "it cannot be complex"); }

  void check(ApplyOp op) {
    const auto inputs = llvm::map_to_vector(op.getInputs(), elementOf);
    if (llvm::any_of(op.getInputs(), isTensor) ||
        !isWellTyped(op.getPrimitive(), inputs, elementOf(op)))
      expect(false, fmt::format("{} does not give {} from these operands",
                                nameOf(op.getPrimitive()), ingot::nameOf(elementOf(op))));
  }

  void check(IndexOp op) {
    expect(elementOf(op) == ElementType::I64, "it must be i64");
    checkDims(op.getValue(), domain_);
  }

  void check(LetOp op) {
    expect(elementOf(op.getValue()) == ElementType::I64, "it takes an i64");
    define(op.getVariable(), Atom::Kind::Variable);
  }

  void check(StoreOp op) {
    mlir::Value target = op.getTarget();
    expect(mlir::isa<NestOp>(target.getParentBlock()->getParentOp()),
           "its target must be a result of its nest");
    expect(elementOf(target) == elementOf(op.getValue()), "it stores another type");
    checkIndices(target, op.getIndices(), domain_);
  }

  void check(LoopOp op) {
    const Scope scope(*this);
    define(op.getVariable(), Atom::Kind::Variable);
    checkRegion(op.getBody());
    checkArguments(op.getBody(), op.getResults());
    checkFlow(op.getInits(), op.getResults());
    checkFlow(yieldedBy(op.getBody()), op.getResults());
    expect(!op.getParallel() || op.getNumResults() == 0, "a parallel loop can carry nothing");
  }

  void check(ScratchOp op) { expect(mlir::isa<NestOp>(op->getParentOp()), "it belongs in a nest"); }

  void check(DequantizeOp op) {
    expect(elementOf(op) == ElementType::F32 || elementOf(op) == ElementType::I32,
           "it must give an f32 or an i32");
    expect(op.getCode().getDefiningOp<LoadOp>(), "its code must be loaded");
    for (const mlir::Value part : {op.getZero(), op.getScale()})
      expect(mlir::isa_and_present<LoadOp, LiteralOp>(part.getDefiningOp()),
             "its zero point and its scale must be loads or literals");
  }

  void check(AccumulateOp op) {
    const ElementTypes inputs = elementsOf(op->getOperands());
    const ElementType type = elementOf(op);
    const bool isPlain = op.getProduct() == MulAdd;
    const bool widens = type == ElementType::F32
                            ? isSixteenBitFloat(inputs[0])
                            : type == ElementType::I32 && inputs[0] == ElementType::I8;
    expect(isPlain ? isNumber(type) && inputs[2] == type && inputs[0] == inputs[1] &&
                         (inputs[0] == type || widens)
                   : productsIn(op.getProduct()) > 0 && isWellTyped(op.getProduct(), inputs, type),
           "its operands do not suit its product");
    expect(!op.getSmallFactors() || op.getProduct() == Dot4I8, "only bytes can be small factors");
  }

  void check(OnlineSoftmaxOp op) {
    auto loop = mlir::dyn_cast<LoopOp>(op->getParentOp());
    expect(loop && llvm::equal(op->getOperands().drop_front(2), loop.getBody().getArguments()) &&
               llvm::equal(op->getResults(), yieldedBy(loop.getBody())),
           "it must be the whole step of a loop");
    expect(llvm::count(elementsOf(op->getOperands()), ElementType::F32) ==
               (isSixteenBitFloat(elementOf(op.getValue())) ? 4 : 5),
           "it takes f32");
  }

  const Program& program_;
  std::string_view stage_;
  mlir::Operation* current_ = nullptr;
  bool inBody_ = false;
  ArrayRef<Dim> domain_;
  /// The symbols and variables that have a value, and the values that may be used.
  llvm::SetVector<uint64_t> leaves_;
  llvm::SetVector<mlir::Value> values_;
};

}  // namespace

void verify(const Program& program, std::string_view stage) {
  const llvm::TimeTraceScope timed("check program");
  Verifier(program, stage).check(program.initializer, {});
  for (auto [function, signature] : llvm::zip(program.functions, program.signatures))
    Verifier(program, stage).check(function, signature);
}

}  // namespace ingot::ir
