// Turns a nest into a Kernel: flattens its indices, simplifies its domain, and numbers its values.
#include "compiler/codegen/kernel.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/memory_order.h"

namespace ingot::codegen {
namespace {

using Kind = Statement::Kind;

/// The same symbol for every kernel, so that like kernels order their terms alike.
Dim numberedSymbol(size_t number, const Atom& like) {
  thread_local std::map<std::tuple<size_t, int64_t, int64_t, std::vector<int64_t>>, Dim> symbols;
  const auto [entry, isNew] =
      symbols.try_emplace({number, like.range.low, like.range.high, like.typical});
  if (isNew) entry->second = Dim::symbol(fmt::format("s{}", number), like.range, like.typical);
  return entry->second;
}

class Extractor : public Arguments {
 public:
  Kernel kernel;

  /// `oldAxes` are those of the nest, in terms of the axes of `domain`.
  Extractor(ir::NestOp nest, ArrayRef<Dim> domain, ArrayRef<Dim> oldAxes) : nest_(nest) {
    for (const Dim& size : domain) kernel.domain.push_back(translate(size));
    kernel.axes = axesOf(kernel.domain);
    oldAxes_ = compose(oldAxes, kernel.axes);
    for (const mlir::Value result : nest.getResults()) bindingOf(result);
    kernel.body = convert(nest.getBody());
  }

 private:
  struct Origin {
    llvm::SmallBitVector uses;
    bool ordered = false;
  };

  Dim translate(const Dim& dim) {
    return recombine(dim.substitute([&](const Atom& atom) {
      if (atom.kind == Atom::Kind::Axis) return oldAxes_[atom.id];
      const auto [entry, isNew] = leaves_.try_emplace(atom.id);
      if (isNew) {
        entry->second = kernel.symbols.emplace_back(numberedSymbol(sizes.size(), atom));
        sizes.push_back(toDim(std::make_shared<Atom>(atom)));
      }
      return entry->second;
    }));
  }

  unsigned bindingOf(mlir::Value tensor) {
    if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(tensor);
        argument && argument.getOwner()->getParentOp() == nest_)
      return argument.getArgNumber();
    const auto [entry, isNew] = bindings_.try_emplace(tensor, tensors.size());
    if (isNew) {
      const bool isScratch = tensor.getDefiningOp<ir::ScratchOp>() != nullptr;
      tensors.push_back(isScratch ? nullptr : tensor);
      kernel.bindings.push_back({ir::elementOf(tensor), translate(product(ir::shapeOf(tensor))),
                                 false, isScratch || tensor.getDefiningOp() == nest_, isScratch});
    }
    return entry->second;
  }

  ValueId define(mlir::Value value) {
    kernel.types.push_back(ir::elementOf(value));
    origins_.emplace_back();
    return values_[value] = kernel.types.size() - 1;
  }

  void bind(Statement& s, const Dim& variable) {
    s.dim = translate(variable.asAtom()->extent());
    s.axis = kernel.axes.size();
    kernel.axes.push_back(Dim::axis(s.axis, s.dim));
    leaves_[variable.asAtom()->id] = kernel.axes.back();
  }

  void address(Statement& s, mlir::Value tensor, ArrayRef<Dim> indices) {
    s.binding = bindingOf(tensor);
    s.dim = translate(linearize(indices, ir::shapeOf(tensor)));
    s.ordered = kernel.bindings[s.binding].written;
  }

  Statement describe(mlir::Operation* op) {
    Statement s{};
    llvm::TypeSwitch<mlir::Operation*>(op)
        .Case([&](ir::LiteralOp literal) { s.kind = Kind::Literal, s.bits = literal.getBits(); })
        .Case([&](ir::ApplyOp apply) {
          s.kind = Kind::Apply;
          s.primitive = apply.getPrimitive();
        })
        .Case([&](ir::AccumulateOp step) {
          s.kind = Kind::Accumulate;
          s.primitive = step.getProduct();
          s.panelWidth = step.getPanelWidth();
          s.smallFactors = step.getSmallFactors();
          s.finiteRhs = step.getFiniteRhs();
          auto rhs = step.getRhs().getDefiningOp<ir::LoadOp>();
          s.freshPanels = rhs && rhs.getSource().getDefiningOp<ir::NestOp>();
        })
        .Case([&](ir::OnlineSoftmaxOp step) {
          s.kind = Kind::OnlineSoftmax;
          for (const Dim& guard : step.getGuards()) s.guards.push_back(translate(guard));
        })
        .Case([&](ir::IndexOp index) { s.kind = Kind::Index, s.dim = translate(index.getValue()); })
        .Case([&](ir::LetOp let) {
          s.kind = Kind::Let;
          bind(s, let.getVariable());
          const std::optional<llvm::StringRef> fault = let.getFault();
          kernel.errors.push_back(ir::describe(let.getLoc()) +
                                  (fault ? ": internal error: " + fault->str()
                                         : ": an index is out of range for an axis of size " +
                                               let.getVariable().asAtom()->extent().str()));
          s.bits = kernel.errors.size();
        })
        .Case([&](ir::LoadOp load) {
          s.kind = Kind::Load;
          address(s, load.getSource(), load.getIndices());
          kernel.bindings[s.binding].read = true;
          for (const Dim& guard : load.getGuards()) s.guards.push_back(translate(guard));
          s.bits = load.getFill();
          s.count = load.getCount();
        })
        .Case([&](ir::StoreOp store) {
          s.kind = Kind::Store;
          address(s, store.getTarget(), store.getIndices());
        })
        .Case([&](ir::LoopOp loop) {
          s.kind = Kind::Loop;
          bind(s, loop.getVariable());
          s.parallel = loop.getParallel();
        })
        .Case([&](ir::IfOp) { s.kind = Kind::If; })
        .Case([&](ir::WhileOp) { s.kind = Kind::While; });
    for (const mlir::Value operand : op->getOperands())
      if (mlir::isa<ir::ScalarType>(operand.getType())) s.inputs.push_back(values_.at(operand));
    return s;
  }

  /// Works out what a statement depends on. Carried values count as depending on all that their
  /// loop does, which is only known here, so the statements within a loop may lack some axes.
  void trace(Statement& s) {
    auto include = [&](const Origin& origin) {
      s.uses |= origin.uses;
      s.ordered |= origin.ordered;
    };
    auto includeAxis = [&](const Dim& leaf) {
      if (!leaf.varies()) return;
      const uint64_t axis = leaf.asAtom()->id;
      s.uses.resize(std::max<size_t>(s.uses.size(), axis + 1));
      s.uses.set(axis);
      include(lets_.lookup(axis));
    };
    s.dim.forEachLeaf(includeAxis);
    for (const Dim& guard : s.guards) guard.forEachLeaf(includeAxis);
    for (const ValueId input : s.inputs) include(origins_[input]);
    for (const Block& block : s.blocks) {
      for (const Statement& inner : block.statements) include({inner.uses, inner.ordered});
      for (const ValueId yielded : block.yields) include(origins_[yielded]);
    }
    for (const ValueId result : s.results) origins_[result] = {s.uses, s.ordered};
    if (s.kind == Kind::Let) lets_[s.axis] = {s.uses, s.ordered};
  }

  Block convert(mlir::Region& region) {
    Block block;
    if (region.getParentOp() != nest_)
      for (const mlir::Value argument : region.getArguments())
        block.arguments.push_back(define(argument));
    for (mlir::Operation& op : region.front().without_terminator()) {
      if (mlir::isa<ir::ScratchOp>(op)) continue;
      Statement s = describe(&op);
      for (mlir::Region& inner : op.getRegions()) s.blocks.push_back(convert(inner));
      for (const mlir::Value result : op.getResults()) s.results.push_back(define(result));
      trace(s);
      block.statements.push_back(std::move(s));
    }
    for (const mlir::Value value : ir::yieldedBy(region)) block.yields.push_back(values_.at(value));
    return block;
  }

  ir::NestOp nest_;
  Indices oldAxes_;
  /// For symbols and variables.
  llvm::DenseMap<uint64_t, Dim> leaves_;
  llvm::DenseMap<mlir::Value, unsigned> bindings_;
  llvm::DenseMap<mlir::Value, ValueId> values_;
  std::vector<Origin> origins_;
  llvm::DenseMap<uint64_t, Origin> lets_;
};

/// Whether a step along `outer` is everywhere the same as a whole run along `inner`.
bool canMerge(const Kernel& kernel, size_t outer, size_t inner) {
  bool alike = true;
  auto inspect = [&](const Dim& dim) {
    const std::optional<Dim> step = strideOf(dim, kernel.axes[inner]);
    alike = alike && step && strideOf(dim, kernel.axes[outer]) == *step * kernel.domain[inner];
  };
  forEachStatement(kernel.body, [&](const Statement& s) {
    inspect(s.dim);
    llvm::for_each(s.guards, inspect);
  });
  return alike;
}

/// Splits an axis along which a load repeats, as a tiled tensor does, if that gives it runs for
/// vectors: within a period of the last axis, or of the one before merged with the last. Returns
/// the old axes in terms of the new `sizes`.
Indices splitAtPeriod(ir::NestOp nest, Shape& sizes) {
  constexpr int64_t kShortRun = 8, kWidestVector = 16;
  const Kernel plain = Extractor(nest, sizes, axesOf(sizes)).kernel;
  const ArrayRef<Statement> all = plain.body.statements;
  if (llvm::any_of(all, [](const Statement& s) { return !s.blocks.empty(); })) return axesOf(sizes);
  for (size_t i = std::max<size_t>(sizes.size(), 2) - 2; i < sizes.size(); ++i)
    for (const Statement& s : all) {
      const int64_t period = divisorOf(s.dim, plain.axes[i]);
      if (period <= 1 || mod(sizes[i], period) != 0) continue;
      Shape apart = sizes;
      const Indices old = splitAxis(apart, i, period);
      if (i + 1 == sizes.size() ? period >= kShortRun && period % kWidestVector != 0
                                : canMerge(Extractor(nest, apart, old).kernel, i + 1, i + 2)) {
        sizes = apart;
        return old;
      }
    }
  return axesOf(sizes);
}

}  // namespace

std::pair<Kernel, Arguments> extractKernel(ir::NestOp nest) {
  Shape sizes(nest.getDomain());
  const Indices old = splitAtPeriod(nest, sizes);
  const Kernel plain = Extractor(nest, sizes, old).kernel;
  Shape domain;
  llvm::SmallVector<size_t> innermost;
  for (auto [i, size] : llvm::enumerate(sizes)) {
    if (size == 1) continue;
    if (!innermost.empty() && canMerge(plain, innermost.back(), i)) {
      domain.back() *= size;
      innermost.back() = i;
    } else {
      domain.push_back(size);
      innermost.push_back(i);
    }
  }
  Indices kept(sizes.size());
  for (auto [axis, i] : llvm::zip(axesOf(domain), innermost)) kept[i] = axis;
  Extractor merged(nest, domain, compose(old, kept));
  return {std::move(merged.kernel), {std::move(merged.tensors), std::move(merged.sizes)}};
}

}  // namespace ingot::codegen
