#include "compiler/codegen/kernel.h"

namespace ingot::codegen {
namespace {

using Kind = Statement::Kind;

void print(const Kernel& kernel, const Block& block, size_t indent, std::string& text) {
  static constexpr std::array kNames = {"literal", "apply", "index", "let",  "load",
                                        "store",   "loop",  "if",    "while"};
  auto out = std::back_inserter(text);
  for (const Statement& s : block.statements) {
    text.append(indent, ' ');
    for (const ValueId result : s.results)
      fmt::format_to(out, "%{}:{} ", result, nameOf(kernel.types[result]));
    text += s.kind == Kind::Apply ? nameOf(s.primitive) : kNames[static_cast<size_t>(s.kind)];
    for (const ValueId input : s.inputs) fmt::format_to(out, " %{}", input);
    if (s.kind == Kind::Index) fmt::format_to(out, " {}", s.dim.str());
    if (s.kind == Kind::Let || s.kind == Kind::Loop)
      fmt::format_to(out, " i{} < {}", s.axis, s.dim.str());
    if (s.kind == Kind::Load || s.kind == Kind::Store)
      fmt::format_to(out, " b{}[{}]", s.binding, s.dim.str());
    if (!s.guards.empty()) fmt::format_to(out, " where {} else", toString(s.guards));
    if (!s.guards.empty() || s.kind == Kind::Literal || (s.kind == Kind::Apply && s.bits != 0))
      fmt::format_to(out, " {:#x}", s.bits);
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
  if (!block.arguments.empty() && !block.statements.empty())
    if (const int products = productsIn(block.statements.back().primitive);
        products > 0 && llvm::all_of(block.statements, [](auto& s) { return s.blocks.empty(); }))
      return 2 * products;
  Dim count;
  for (const Statement& s : block.statements) {
    if (s.kind == Kind::Apply) count += std::max(2 * productsIn(s.primitive), 1);
    if (s.kind == Kind::Loop && s.results.empty()) {
      count += countForRow(s.blocks[0], s.axis, upperBound(s.dim));
      continue;
    }
    if (s.isConditional()) continue;
    const Dim trips = s.kind == Kind::Loop && !s.dim.varies() ? s.dim : 1;
    for (const Block& inner : s.blocks) count += countOperations(inner) * trips;
  }
  return count;
}

/// What does not change along the last axis is done once for each row.
Dim countForRow(const Block& block, unsigned last, const Dim& columns) {
  Block rows, points;
  Dim count;
  for (const Statement& s : block.statements)
    if (s.attends())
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
                        binding.local ? " local" : "");
  for (const Dim& symbol : symbols)
    text += fmt::format("{} in {}..{}\n", symbol.str(), rangeOf(symbol).low, rangeOf(symbol).high);
  for (const std::string& error : errors) text += fmt::format("error: {}\n", error);
  print(*this, body, 0, text);
  return text;
}

Dim KernelCall::inModel(const Dim& dim) const {
  return dim.substitute([&](const Atom& atom) {
    auto isIt = [&](const Dim& symbol) { return symbol.asAtom()->id == atom.id; };
    return sizes[llvm::find_if(kernel.symbols, isIt) - kernel.symbols.begin()];
  });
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
  if (loop.ordered) return {};
  llvm::SmallDenseMap<ValueId, unsigned> readers;
  for (const Statement& s : body.statements) {
    if (!s.blocks.empty()) return {};
    for (const ValueId input : s.inputs) ++readers[input];
  }
  for (const ValueId yielded : body.yields) ++readers[yielded];

  llvm::SmallVector<Primitive, 2> primitives;
  for (auto [argument, yielded] : llvm::zip(body.arguments, body.yields)) {
    const auto step = llvm::find_if(body.statements, [&](const Statement& s) {
      return llvm::is_contained(s.results, yielded);
    });
    if (step == body.statements.end() || step->kind != Kind::Apply || readers[argument] != 1 ||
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
