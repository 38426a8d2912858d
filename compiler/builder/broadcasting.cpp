#include "compiler/builder/broadcasting.h"

#include "compiler/ir/size_cases.h"
#include "compiler/ir/substitution.h"

namespace ingot {
namespace {

bool mayStretch(const Dim& size, const Dim& other) { return mayEqualAlone(size, 1, other); }

/// Walks a function in order, and notes which broadcast sizes equal simpler ones.
class Settler {
 public:
  void visit(mlir::Block& block) {
    const size_t outer = open_.size();
    for (mlir::Operation& op : block) {
      if (auto define = mlir::dyn_cast<ir::DefineOp>(op); define && define.getBroadcastOf())
        add(define, *define.getBroadcastOf());
      if (auto check = mlir::dyn_cast<ir::RequireOp>(op)) learn(check);
      if (mlir::isa<ir::IfOp, ir::WhileOp>(op))
        for (mlir::Region& region : op.getRegions()) visit(region.front());
    }
    open_.resize(outer);
  }

  void apply(mlir::Block& function) {
    ir::Substitution substitution;
    for (const mlir::Value input : function.getArguments())
      for (const Dim& size : ir::shapeOf(input))
        if (!size.isConstant()) substitution.set(size, size);
    bool changed = false;
    for (auto& [symbol, broadcast] : broadcasts_) {
      if (!broadcast.value) continue;
      substitution.set(broadcast.define.getSymbol(), substitution.of(current(*broadcast.value)));
      broadcast.define.erase();
      changed = true;
    }
    if (!changed) return;
    for (mlir::Operation& op : function) substitution.rewrite(&op);
    function.walk([](ir::ViewOp view) { view.setIndices(withoutNeedlessStrides(view)); });
  }

 private:
  struct Broadcast {
    ir::DefineOp define;
    Shape sizes;
    std::optional<Dim> value;
  };

  /// `dim` in the symbols that are not settled.
  Dim current(const Dim& dim) {
    return dim.substitute([&](const Atom& atom) -> std::optional<Dim> {
      auto* found = broadcasts_.find(atom.id);
      if (found == broadcasts_.end() || !found->second.value) return std::nullopt;
      return found->second.value = current(*found->second.value);
    });
  }

  Broadcast* unsettled(const Dim& size) {
    const Atom* atom = size.asAtom();
    auto* found = atom && atom->isLeaf() ? broadcasts_.find(atom->id) : broadcasts_.end();
    return found == broadcasts_.end() || found->second.value ? nullptr : &found->second;
  }

  /// The sizes that were broadcast to make `sizes`, none of them a broadcast itself.
  Shape originsOf(ArrayRef<Dim> sizes) {
    Shape seen, origins, pending(sizes);
    while (!pending.empty()) {
      const Dim size = current(pending.pop_back_val());
      if (llvm::is_contained(seen, size)) continue;
      seen.push_back(size);
      if (const Broadcast* inner = unsettled(size))
        pending.append(inner->sizes);
      else
        origins.push_back(size);
    }
    return origins;
  }

  /// Sizes that were broadcast before give the same size again.
  void add(ir::DefineOp define, ArrayRef<Dim> sizes) {
    const Shape origins = originsOf(sizes);
    std::optional<Dim> value;
    if (origins.size() == 1) value = origins.front();
    for (const Dim& earlier : open_)
      if (!value && unsettled(earlier) && std::ranges::is_permutation(originsOf(earlier), origins))
        value = earlier;
    if (!value) open_.push_back(define.getSymbol());
    broadcasts_[define.getSymbol().asAtom()->id] = {define, Shape(sizes), value};
  }

  /// Two sizes are required to be equal by one check for each sign of their difference.
  void learn(ir::RequireOp check) {
    auto before = mlir::dyn_cast_if_present<ir::RequireOp>(check->getPrevNode());
    if (!before || before.getCondition() != -check.getCondition()) return;
    const Dim difference = current(check.getCondition());
    difference.forEachLeaf([&](const Dim& symbol) {
      for (const Dim& value : {symbol - difference, symbol + difference})
        settle(symbol, value, check->getBlock());
    });
  }

  /// If a broadcast equals one of its origins, that one was stretched at no step on the way.
  void settle(const Dim& size, const Dim& origin, mlir::Block* block) {
    Broadcast* broadcast = unsettled(current(size));
    if (!broadcast || broadcast->define->getBlock() != block ||
        !llvm::is_contained(originsOf(broadcast->sizes), origin))
      return;
    broadcast->value = origin;
    for (const Dim& inner : broadcast->sizes) settle(inner, origin, block);
  }

  static Indices withoutNeedlessStrides(ir::ViewOp view) {
    Indices indices(view.getIndices());
    for (auto [index, size] : llvm::zip(indices, ir::shapeOf(view.getSource())))
      for (auto [axis, wanted] : llvm::zip(axesOf(ir::shapeOf(view)), ir::shapeOf(view)))
        if (wanted == size && index != axis && index == axis * lessThan(1, size)) index = axis;
    return indices;
  }

  /// By the ids of their symbols, in the order of their definitions.
  llvm::MapVector<uint64_t, Broadcast> broadcasts_;
  /// The symbols in scope that were not settled when they were defined.
  Shape open_;
};

}  // namespace

Dim broadcastSize(Builder& builder, const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  const bool first = mayStretch(a, b), second = mayStretch(b, a);
  if (first != second) return first ? b : a;
  if (!first) return builder.requireEqual(a, b, "sizes that are broadcast, unless one is 1");
  const Dim size = Dim::symbol("?");
  mlir::OpBuilder& ops = builder.tensorOps();
  ir::DefineOp::create(ops, builder.location(), size, a + (b - a) * equalTo(a, 1),
                       ir::DimsAttr::get(ops.getContext(), ArrayRef<Dim>{a, b}));
  return size;
}

Dim broadcastIndex(Builder& builder, const Dim& size, const Dim& wanted, const Dim& index) {
  if (size == 1) return 0;
  if (!mayStretch(size, wanted)) {
    builder.requireEqual(size, wanted, "sizes that are broadcast, unless one is 1");
    return index;
  }
  builder.require(max(min(size - wanted, wanted - size), min(size - 1, 1 - size)),
                  "size {} cannot be broadcast to {}", {size, wanted});
  return index * lessThan(1, size);
}

void settleBroadcasts(mlir::Block& function) {
  Settler settler;
  settler.visit(function);
  settler.apply(function);
}

}  // namespace ingot
