#include "compiler/diagnose/judge.h"

#include "compiler/diagnose/comparison.h"
#include "compiler/diagnose/isolation.h"

namespace ingot {
namespace {

using Kind = Finding::Kind;

bool quantizes(const ir::Program& program) {
  auto rounds = [](ir::ApplyOp op) {
    return op.getPrimitive() == Primitive::RoundEven ? mlir::WalkResult::interrupt()
                                                     : mlir::WalkResult::advance();
  };
  return program.module.get().walk(rounds).wasInterrupted();
}

std::string kernelsText(ArrayRef<std::string> kernels) {
  constexpr size_t kMostNamed = 6;
  if (kernels.empty() || kernels.size() > kMostNamed) return "";
  return fmt::format("\n  kernel{}: {}", kernels.size() == 1 ? "" : "s", fmt::join(kernels, ", "));
}

Finding judgeHere(const Judge& judge, const Case& tried) {
  Kind onError = Kind::ReferenceFails;
  try {
    auto interpret = [&](reference::RoundingNoise* noise) {
      return reference::Interpreter(tried.program, judge.parameters, noise)
          .call(0, tried.inputs, nullptr, noise);
    };
    Comparison comparison(interpret, {judge.flushes, quantizes(tried.program)});
    onError = Kind::DeviceFails;
    const DeviceRun run = judge.device(copyFunction(tried.program, 0), tried.inputs);
    for (auto [i, value] :
         llvm::enumerate(ir::yieldedBy(ir::FunctionOp(tried.program.functions[0]).getBody())))
      if (const auto difference = comparison.findDifference(i, run.results.at(i)))
        return {Kind::Differs,
                fmt::format("result {}, from {}, differs\n  {}{}", i, ir::describe(value.getLoc()),
                            *difference, kernelsText(run.kernels))};
    return {Kind::Agrees, {}};
  } catch (const std::exception& error) {
    return {onError, error.what()};
  }
}

}  // namespace

ir::Program copyFunction(const ir::Program& program, size_t function) {
  ir::Program copy(program.context);
  mlir::OpBuilder builder = mlir::OpBuilder::atBlockEnd(copy.module->getBody());
  copy.initializer.erase();
  copy.initializer =
      mlir::cast<ir::FunctionOp>(builder.clone(*ir::FunctionOp(program.initializer)));
  copy.functions = {
      mlir::cast<ir::FunctionOp>(builder.clone(*ir::FunctionOp(program.functions[function])))};
  copy.signatures = {program.signatures[function]};
  copy.globals = program.globals;
  return copy;
}

Finding Judge::operator()(const Case& tried) const {
  const IsolatedOutcome outcome = runIsolated([&] {
    const Finding finding = judgeHere(*this, tried);
    return static_cast<char>(finding.kind) + finding.text;
  });
  if (outcome.crashed) return {Kind::Crashes, "compiling or running it crashes: " + outcome.text};
  return {static_cast<Kind>(outcome.text[0]), outcome.text.substr(1)};
}

}  // namespace ingot
