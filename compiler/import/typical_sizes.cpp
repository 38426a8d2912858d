#include "compiler/import/typical_sizes.h"

#include "compiler/ir/substitution.h"
#include "format/error.h"

namespace ingot {
namespace {

Dim withTypical(const Dim& symbol, std::vector<int64_t> values) {
  llvm::sort(values);
  return Dim::symbol(symbol.asAtom()->name, rangeOf(symbol), std::move(values));
}

}  // namespace

void setTypicalSizes(ir::Program& program,
                     const std::map<std::string, std::vector<int64_t>>& sizes) {
  std::set<std::string> used;
  for (ir::FunctionOp function : program.functions) {
    ir::Substitution substitution;
    for (const mlir::Value input : function.getBody().getArguments())
      for (const Dim& size : ir::shapeOf(input))
        if (const auto found = sizes.find(size.str()); found != sizes.end() && !size.isConstant()) {
          substitution.set(size, withTypical(size, found->second));
          used.insert(found->first);
        }
    function.walk([&](ir::DefineOp define) {
      substitution.set(
          define.getSymbol(),
          withTypical(define.getSymbol(), typicalValues(substitution.of(define.getValue()))));
    });
    substitution.rewrite(function);
  }
  for (const auto& [name, values] : sizes)
    if (!used.contains(name)) fail("no input has a dynamic dimension \"{}\" to tune for", name);
}

}  // namespace ingot
