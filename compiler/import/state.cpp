// Each tensor of state is a flat global, with the axis that it grows along outermost, so that it
// grows at its end. One more global, with no elements, remembers the dynamic sizes in its shape.
#include "compiler/import/state.h"

#include "compiler/builder/views.h"
#include "compiler/ir/rewriting.h"

namespace ingot {
namespace {

constexpr std::string_view kReset = "reset";

/// What the pattern's `*` stands for in `name`.
std::optional<std::string> match(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == pattern.npos) return name == pattern ? std::optional<std::string>("") : std::nullopt;
  const std::string_view head = pattern.substr(0, star), tail = pattern.substr(star + 1);
  if (name.size() < pattern.size() - 1 || !name.starts_with(head) || !name.ends_with(tail))
    return std::nullopt;
  return std::string(name.substr(head.size(), name.size() - head.size() - tail.size()));
}

/// A port with no name goes by its number.
std::string nameOfPort(const std::vector<std::unique_ptr<format::PortT>>& ports, size_t index) {
  return ports[index]->name.empty() ? std::to_string(index) : ports[index]->name;
}

/// The result of each input that is state, by their numbers.
using Pairs = std::map<size_t, size_t>;

/// Returns whether the pattern matches an input.
bool addPairs(const format::SignatureT& signature, const StatePattern& pattern, Pairs& pairs) {
  bool found = false;
  for (size_t input = 0; input < signature.inputs.size(); ++input) {
    const std::string name = nameOfPort(signature.inputs, input);
    const std::optional<std::string> middle = match(pattern.input, name);
    if (!middle) continue;
    const auto results = llvm::seq(signature.results.size());
    const auto result = llvm::find_if(results, [&](size_t index) {
      return match(pattern.result, nameOfPort(signature.results, index)) == middle;
    });
    if (result == results.end())
      fail("the input `{}` cannot be state: no result matches `{}`", name, pattern.result);
    if (!pairs.try_emplace(input, *result).second) fail("the input `{}` is state twice", name);
    found = true;
  }
  return found;
}

class StateKeeper {
 public:
  StateKeeper(Builder& builder, ir::FunctionOp function, format::SignatureT& signature,
              const Pairs& pairs)
      : builder_(builder),
        body_(function.getBody().front()),
        signature_(signature),
        pairs_(pairs) {}

  /// Returns the new globals.
  std::vector<unsigned> run() {
    if (!signature_.assertions.empty()) fail("a function with assertions cannot have state");
    builder_.setLocation(body_.getParentOp()->getLoc());
    for (auto [input, result] : pairs_) declare(input, result);
    Shape remembered(symbols_.size() + 1, Dim::symbol("size"));
    remembered.push_back(0);
    const unsigned sizes =
        builder_.global(signature_.name + ".sizes", ElementType::Bool, remembered);

    builder_.program().globals[sizes].remembers = Shape(llvm::make_first_range(symbols_));

    builder_.tensorOps().setInsertionPointToStart(&body_);
    recallSizes(builder_.getGlobal(sizes).shape());
    for (State& state : states_) read(state);
    for (const State& state : states_) write(state);
    // The first size says that there has been a call.
    remembered = {1};
    llvm::append_range(remembered, llvm::make_second_range(symbols_));
    remembered.push_back(0);
    builder_.setGlobal(sizes, builder_.full(remembered, ElementType::Bool, 0));
    removePorts();

    std::vector<unsigned> globals = {sizes};
    for (const State& state : states_) globals.push_back(state.global);
    return globals;
  }

 private:
  struct State {
    std::string name;
    mlir::BlockArgument input;
    size_t result;
    unsigned global;
    /// The one that is stored outermost.
    int64_t axis = 0;
    bool grows = false;
    /// The input in the stored order, and in the model's.
    Tensor stored, loaded;
  };

  mlir::Value resultOf(size_t index) const { return body_.getTerminator()->getOperand(index); }

  /// Whether an input that is not state has this size.
  bool isGiven(const Dim& symbol) const {
    return llvm::any_of(body_.getArguments(), [&](mlir::BlockArgument input) {
      return !pairs_.contains(input.getArgNumber()) &&
             llvm::is_contained(ir::shapeOf(input), symbol);
    });
  }

  void declare(size_t input, size_t result) {
    State state{nameOfPort(signature_.inputs, input), body_.getArgument(input), result, 0};
    const ArrayRef<Dim> before = ir::shapeOf(state.input), after = ir::shapeOf(resultOf(result));
    const ElementType type = ir::elementOf(state.input);
    if (type != ir::elementOf(resultOf(result)) || before.size() != after.size())
      fail("the input `{}` cannot be state: it is {} {}, and its result is {} {}", state.name,
           toString(before), nameOf(type), toString(after),
           nameOf(ir::elementOf(resultOf(result))));
    for (auto [axis, size] : llvm::enumerate(before)) {
      if (size.isConstant()) continue;
      if (llvm::none_of(symbols_, [&](const auto& known) { return known.first == size; }))
        symbols_.emplace_back(size, after[axis]);
      if (!isGiven(size) && rangeOf(size).low > 0)
        fail(
            "the input `{}` cannot be state: it starts empty, but its size `{}` must be at least "
            "{}; export it with a minimum of 0",
            state.name, size.str(), rangeOf(size).low);
      if (state.grows || isGiven(size)) continue;
      state.grows = true;
      state.axis = static_cast<int64_t>(axis);
    }
    state.global = builder_.global(state.name, type, product(before));
    builder_.program().globals[state.global].standsFor = {Shape(before), state.axis};
    states_.push_back(std::move(state));
  }

  void recallSizes(ArrayRef<Dim> remembered) {
    const Dim& called = remembered[0];
    for (auto [i, symbol] : llvm::enumerate(llvm::make_first_range(symbols_))) {
      const Dim& old = remembered[i + 1];
      if (!isGiven(symbol)) {
        ir::DefineOp::create(builder_.tensorOps(), builder_.location(), symbol, old, nullptr);
        continue;
      }
      const std::string message =
          fmt::format("`{}` is {{}}, but was {{}} when the state was made; call `{}` first",
                      symbol.str(), kReset);
      for (const Dim& difference : {symbol - old, old - symbol})
        builder_.require(max(difference, -called), message, {symbol, old});
    }
  }

  static Tensor toStored(Tensor x, const State& state) {
    return state.axis == 0 ? x : moveAxis(x, state.axis, 0);
  }
  static Tensor fromStored(Tensor x, const State& state) {
    return state.axis == 0 ? x : moveAxis(x, 0, state.axis);
  }
  template <typename List>
  static List inStoredOrder(List list, const State& state) {
    if (state.axis != 0)
      std::rotate(list.begin(), list.begin() + state.axis, list.begin() + state.axis + 1);
    return list;
  }

  void read(State& state) {
    const Shape shape = inStoredOrder(Shape(ir::shapeOf(state.input)), state);
    Tensor flat = builder_.getGlobal(state.global);
    // Only the first call knows how many zeros it starts from.
    if (!state.grows && !isStatic(shape))
      flat = concat({flat, builder_.full(product(shape) - flat.count(), flat.type(), 0)}, 0);
    state.stored = reshape(flat, shape);
    state.loaded = fromStored(state.stored, state);
    state.input.replaceAllUsesWith(state.loaded.value());
  }

  /// What `op` appends to or writes over, if it does.
  static mlir::Value changedBy(mlir::Operation* op, const State& state) {
    return llvm::TypeSwitch<mlir::Operation*, mlir::Value>(op)
        .Case([&](ir::ConcatOp joined) {
          return joined.getAxis() == state.axis ? joined.getPieces().front() : nullptr;
        })
        .Case([&](ir::ViewOp view) { return isPad(view, state) ? op->getOperand(0) : nullptr; })
        .Case<ir::NestOp, ir::ScatterOp>(
            [&](auto) { return op->getNumResults() == 1 ? op->getOperand(0) : nullptr; })
        .Default(mlir::Value());
  }

  /// The result in the stored order. If ops make it from the input by appending and writing to it,
  /// they are rebuilt in that order, so that they can work in place.
  Tensor nextValue(const State& state) {
    std::vector<mlir::Operation*> chain;
    for (mlir::Value x = resultOf(state.result); x != state.loaded.value();) {
      mlir::Operation* op = chain.emplace_back(x.getDefiningOp());
      x = op ? changedBy(op, state) : nullptr;
      if (!x) return toStored({builder_, resultOf(state.result)}, state);
    }
    const mlir::OpBuilder::InsertionGuard guard(builder_.tensorOps());
    Tensor stored = state.stored;
    for (mlir::Operation* op : llvm::reverse(chain)) {
      builder_.tensorOps().setInsertionPointAfter(op);
      builder_.setLocation(op->getLoc());
      const auto uses = llvm::to_vector(llvm::make_pointer_range(op->getResult(0).getUses()));
      stored = llvm::TypeSwitch<mlir::Operation*, Tensor>(op)
                   .Case<ir::ConcatOp, ir::ViewOp, ir::NestOp, ir::ScatterOp>(
                       [&](auto known) { return rebuild(known, stored, state); });
      const mlir::Value restored = fromStored(stored, state).value();
      for (mlir::OpOperand* use : uses) use->set(restored);
    }
    return stored;
  }

  Tensor rebuild(ir::ConcatOp joined, Tensor stored, const State& state) {
    Tensors pieces = {stored};
    for (const mlir::Value piece : joined.getPieces().drop_front())
      pieces.push_back(toStored({builder_, piece}, state));
    return concat(pieces, 0);
  }

  Tensor rebuild(ir::ViewOp padded, Tensor stored, const State& state) {
    Shape rest(stored.shape());
    rest[0] = ir::shapeOf(padded)[state.axis] - stored.dim(0);
    const Tensor fill = builder_.generate(
        rest, [&](ArrayRef<Dim>) { return builder_.literalBits(stored.type(), padded.getFill()); });
    return concat({stored, fill}, 0);
  }

  /// Whether it only adds elements at the end of the state's axis.
  static bool isPad(ir::ViewOp view, const State& state) {
    const ArrayRef<Dim> from = ir::shapeOf(view.getSource());
    Shape to(ir::shapeOf(view));
    const Indices axes = axesOf(to);
    if (view.getIndices() != ArrayRef(axes) || view.getGuards().size() != 1 ||
        isComplex(ir::elementOf(view)) ||
        view.getGuards()[0] != from[state.axis] - 1 - axes[state.axis] ||
        !isAtLeast(to[state.axis], from[state.axis]))
      return false;
    to[state.axis] = from[state.axis];
    return ArrayRef(to) == from;
  }

  static bool isAtLeast(const Dim& a, const Dim& b) {
    const Atom* atom = a.asAtom();
    return provablyNonNegative(a - b) || (atom && atom->kind == Atom::Kind::Max &&
                                          (isAtLeast(atom->left, b) || isAtLeast(atom->right, b)));
  }

  Tensor rebuild(ir::NestOp nest, Tensor stored, const State& state) {
    mlir::BlockArgument target = nest.getBody().getArgument(0);
    nest->setOperand(0, stored.value());
    nest->getResult(0).setType(stored.value().getType());
    target.setType(stored.value().getType());
    for (mlir::Operation* user : target.getUsers())
      llvm::TypeSwitch<mlir::Operation*>(user).Case<ir::LoadOp, ir::StoreOp>([&](auto access) {
        access.setIndices(inStoredOrder(Indices(access.getIndices()), state));
      });
    return {builder_, nest.getResult(0)};
  }

  Tensor rebuild(ir::ScatterOp scatter, Tensor stored, const State& state) {
    scatter->setOperand(0, stored.value());
    scatter->getResult(0).setType(stored.value().getType());
    scatter.setIndices(inStoredOrder(Indices(scatter.getIndices()), state));
    return {builder_, scatter.getResult(0)};
  }

  void write(const State& state) {
    builder_.tensorOps().setInsertionPoint(body_.getTerminator());
    Tensor next = state.grows ? nextValue(state) : Tensor(builder_, resultOf(state.result));
    builder_.setLocation(body_.getParentOp()->getLoc());
    Shape shape(state.stored.shape());
    for (Dim& size : shape)
      if (const auto found = llvm::find_if(symbols_, [&](auto& s) { return s.first == size; });
          found != symbols_.end())
        size = found->second;
    next = assumeShape(next, shape, fmt::format("the sizes of `{}` and its result", state.name));
    builder_.setGlobal(state.global, reshape(next, next.count()));
  }

  void removePorts() {
    llvm::BitVector inputs(signature_.inputs.size()), results(signature_.results.size());
    for (auto [input, result] : pairs_) {
      inputs.set(input);
      results.set(result);
    }
    body_.eraseArguments(inputs);
    body_.getTerminator()->eraseOperands(results);
    for (auto [ports, removed] :
         {std::pair(&signature_.inputs, &inputs), std::pair(&signature_.results, &results)}) {
      for (const unsigned index : removed->set_bits()) (*ports)[index].reset();
      std::erase(*ports, nullptr);
    }
  }

  Builder& builder_;
  mlir::Block& body_;
  format::SignatureT& signature_;
  const Pairs& pairs_;
  std::vector<State> states_;
  /// The dynamic sizes of the state, and what each is after the call.
  std::vector<std::pair<Dim, Dim>> symbols_;
};

}  // namespace

void keepState(Builder& builder, ArrayRef<StatePattern> patterns) {
  ir::Program& program = builder.program();
  if (program.functions.size() != 1)
    fail("only a model with one function can be given state; this has {}",
         program.functions.size());
  format::SignatureT& signature = program.signatures[0];
  if (signature.name == kReset) fail("a function named `{}` cannot be given state", kReset);
  Pairs pairs;
  for (const StatePattern& pattern : patterns) {
    const auto stars = llvm::count(pattern.input, '*');
    if (stars > 1 || llvm::count(pattern.result, '*') != stars)
      fail("`{}` and `{}` must have one `*` each, or none", pattern.input, pattern.result);
    if (!addPairs(signature, pattern, pairs))
      fail("no input matches `{}`; see `ingot inspect`", pattern.input);
  }

  const std::vector<unsigned> globals =
      StateKeeper(builder, program.functions[0], signature, pairs).run();
  auto clear = [&] {
    for (const unsigned global : globals) {
      const ir::Global& declared = program.globals[global];
      const auto shape = llvm::map_to_vector(
          declared.shape, [](const Dim& size) { return size.isConstant() ? size : 0; });
      builder.setGlobal(global, builder.full(shape, declared.type, 0));
    }
  };
  builder.initialize(clear);
  builder.function(std::string(kReset), {}, [&](ArrayRef<Tensor>) {
    clear();
    return std::vector<Result>();
  });
}

}  // namespace ingot
