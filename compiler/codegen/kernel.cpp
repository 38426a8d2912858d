#include "compiler/codegen/kernel.h"

namespace ingot::codegen {
namespace {

using Kind = Statement::Kind;

void print(const Kernel& kernel, const Block& block, size_t indent, std::string& text) {
  static constexpr std::array kNames = {"literal", "apply",      "index",         "let",
                                        "load",    "store",      "loop",          "if",
                                        "while",   "accumulate", "online_softmax"};
  auto out = std::back_inserter(text);
  for (const Statement& s : block.statements) {
    text.append(indent, ' ');
    for (const ValueId result : s.results)
      fmt::format_to(out, "%{}:{} ", result, nameOf(kernel.types[result]));
    text += s.kind == Kind::Apply ? nameOf(s.primitive) : kNames[static_cast<size_t>(s.kind)];
    if (s.kind == Kind::Accumulate)
      fmt::format_to(out, " {}{}{}", nameOf(s.primitive), s.smallFactors ? " small" : "",
                     s.finiteRhs ? " finite" : "");
    for (const ValueId input : s.inputs) fmt::format_to(out, " %{}", input);
    if (s.panelWidth != 0)
      fmt::format_to(out, " in {}panels of {}", s.freshPanels ? "fresh " : "", s.panelWidth);
    if (s.count != 1) fmt::format_to(out, " {} of", s.count);
    if (s.parallel) text += " parallel";
    if (s.kind == Kind::Index) fmt::format_to(out, " {}", s.dim.str());
    if (s.kind == Kind::Let || s.kind == Kind::Loop)
      fmt::format_to(out, " i{} < {}", s.axis, s.dim.str());
    if (s.isAccess()) fmt::format_to(out, " b{}[{}]", s.binding, s.dim.str());
    if (!s.guards.empty()) fmt::format_to(out, " where {} else", toString(s.guards));
    if (!s.guards.empty() || s.kind == Kind::Literal) fmt::format_to(out, " {:#x}", s.bits);
    text += '\n';
    for (const Block& inner : s.blocks) {
      fmt::format_to(out, "{:{}}from {}\n", "", indent + 2, inner.arguments);
      print(kernel, inner, indent + 2, text);
      fmt::format_to(out, "{:{}}yield {}\n", "", indent + 2, inner.yields);
    }
  }
}

Dim countForRow(const Block& block, unsigned last, const Dim& columns);

Dim countOperations(const Block& block) {
  // Unpacking the operands of a product is not counted.
  if (!block.statements.empty() && block.statements.back().kind == Kind::Accumulate)
    return 2 * productsIn(block.statements.back().primitive);
  Dim count;
  for (const Statement& s : block.statements) {
    if (s.kind == Kind::Apply) count += std::max(2 * productsIn(s.primitive), 1);
    if (s.kind == Kind::OnlineSoftmax) count += 2;
    if (s.kind == Kind::Loop && s.results.empty()) {
      count += countForRow(s.blocks[0], s.axis, upperBound(s.dim));
      continue;
    }
    if (s.isConditional()) continue;
    const Dim trips = s.kind == Kind::Loop ? upperBound(s.dim) : 1;
    for (const Block& inner : s.blocks) count += countOperations(inner) * trips;
  }
  return count;
}

/// What does not change along the last axis is done once for each row.
Dim countForRow(const Block& block, unsigned last, const Dim& columns) {
  Block rows, points;
  Dim count;
  for (const Statement& s : block.statements)
    if (s.kind == Kind::Loop && !s.blocks[0].statements.empty() &&
        s.blocks[0].statements.back().kind == Kind::OnlineSoftmax)
      count += countForRow(s.blocks[0], last, columns) * s.dim;
    else
      (s.dependsOn(last) ? points : rows).statements.push_back(s);
  return count + countOperations(rows) + countOperations(points) * columns;
}

}  // namespace

std::string Kernel::str() const {
  std::string text = fmt::format("domain {}\n", toString(domain));
  for (auto [i, binding] : llvm::enumerate(bindings))
    text += fmt::format("b{}: {} {}{}\n", i, binding.count.str(), nameOf(binding.type),
                        binding.isScratch ? " scratch" : "");
  for (const Dim& symbol : symbols)
    text += fmt::format("{} in {}..{}, typically {}\n", symbol.str(), rangeOf(symbol).low,
                        rangeOf(symbol).high, symbol.asAtom()->typical);
  for (const std::string& error : errors) text += fmt::format("error: {}\n", error);
  print(*this, body, 0, text);
  return text;
}

Kernel Kernel::withSymbols(ArrayRef<Dim> values) const {
  Kernel copy = *this;
  copy.symbols.assign(values.begin(), values.end());
  auto rewrite = [&](Dim& dim) { dim = substitute(dim.at(copy.axes), symbols, values); };
  for (auto [i, axis] : llvm::enumerate(copy.axes)) {
    if (axis == 0) continue;
    Dim extent = axis.asAtom()->extent();
    rewrite(extent);
    axis = Dim::axis(i, extent);
  }
  llvm::for_each(copy.domain, rewrite);
  for (Binding& binding : copy.bindings) rewrite(binding.count);
  changeEachStatement(copy.body, [&](Statement& s) {
    rewrite(s.dim);
    llvm::for_each(s.guards, rewrite);
  });
  return copy;
}

Dim substitute(const Dim& dim, ArrayRef<Dim> symbols, ArrayRef<Dim> values) {
  return dim.substitute([&](const Atom& atom) -> std::optional<Dim> {
    for (auto [symbol, value] : llvm::zip(symbols, values))
      if (!atom.varies && symbol.asAtom()->id == atom.id) return value;
    return std::nullopt;
  });
}

Statements statementsOf(const Block& block) {
  Statements all;
  for (const Statement& s : block.statements) all.push_back(&s);
  return all;
}

const Statement* soleLoopOf(ArrayRef<const Statement*> statements) {
  auto hasBody = [](const Statement* s) { return !s->blocks.empty(); };
  if (llvm::count_if(statements, hasBody) != 1) return nullptr;
  const Statement* found = *llvm::find_if(statements, hasBody);
  return found->kind == Kind::Loop ? found : nullptr;
}

void changeEachStatement(Block& block, function_ref<void(Statement&)> change) {
  for (Statement& statement : block.statements) {
    change(statement);
    for (Block& inner : statement.blocks) changeEachStatement(inner, change);
  }
}

void forEachStatement(const Block& block, function_ref<void(const Statement&)> visit) {
  for (const Statement& statement : block.statements) {
    visit(statement);
    for (const Block& inner : statement.blocks) forEachStatement(inner, visit);
  }
}

Dim countOperations(const Kernel& kernel) {
  if (kernel.domain.empty()) return countOperations(kernel.body);
  return product(ArrayRef(kernel.domain).drop_back()) *
         countForRow(kernel.body, kernel.domain.size() - 1, kernel.domain.back());
}

llvm::SmallVector<Primitive, 2> reductionsOf(const Statement& loop) {
  using enum Primitive;
  const Block& body = loop.blocks[0];
  llvm::SmallDenseMap<ValueId, unsigned> readers;
  for (const Statement& s : body.statements) {
    if (!s.blocks.empty() || s.kind == Kind::Store) return {};
    for (const ValueId input : s.inputs) ++readers[input];
  }
  for (const ValueId yielded : body.yields) ++readers[yielded];

  llvm::SmallVector<Primitive, 2> primitives;
  for (auto [argument, yielded] : llvm::zip(body.arguments, body.yields)) {
    const auto step = llvm::find_if(body.statements, [&](const Statement& s) {
      return llvm::is_contained(s.results, yielded);
    });
    if (step == body.statements.end() ||
        (step->kind != Kind::Apply && step->kind != Kind::Accumulate) || readers[argument] != 1 ||
        readers[yielded] != 1 || !llvm::is_contained(step->inputs, argument))
      return {};
    const bool accumulates = productsIn(step->primitive) > 0 && step->inputs[2] == argument;
    if (!accumulates && !llvm::is_contained({Add, Mul, Min, Max, And, Or, Xor}, step->primitive))
      return {};
    primitives.push_back(accumulates ? Add : step->primitive);
  }
  return primitives;
}

}  // namespace ingot::codegen
