#include "compiler/codegen/cpu/machine_code.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/OptBisect.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/Support/TimeProfiler.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>

#include "compiler/codegen/cpu/kernel_emitter.h"
#include "compiler/codegen/cpu/library_calls.h"
#include "compiler/codegen/cpu/sanitize.h"

namespace ingot::cpu {
namespace {

std::unique_ptr<llvm::TargetMachine> makeMachine(const CpuTarget& target) {
  const Architecture& architecture = *target.architecture;
  std::string features = architecture.baseline;
  for (const std::string& feature : target.features) features += ",+" + feature;
  llvm::TargetOptions options;
  options.MCOptions.ABIName = architecture.abi;
  // The CPU is only what the code is tuned for, so that it uses no feature beyond those listed.
  return std::unique_ptr<llvm::TargetMachine>(
      target.backEnd().createTargetMachine(llvm::Triple(architecture.triple), architecture.plainCpu,
                                           features, options, llvm::Reloc::PIC_));
}

/// Whether a kernel is best left in the emitter's order. LLVM's scheduler hoists the loads of a
/// wide matmul, and then spills their addresses. Code with fewer vector registers needs it to fit.
bool keepsItsOrder(const Schedule& schedule) {
  return (schedule.hotLoop && schedule.lanes == 16) || llvm::any_of(schedule.stages, keepsItsOrder);
}

struct WithoutScheduling : llvm::OptPassGate {
  bool isEnabled() const override { return true; }
  bool shouldRunPass(llvm::StringRef name, llvm::StringRef) const override {
    return name != "machine-scheduler";
  }
};

void verify(const llvm::Module& module) {
  const llvm::TimeTraceScope timed("check code");
  std::string complaint;
  if (llvm::raw_string_ostream out(complaint); llvm::verifyModule(module, &out))
    fail("internal error: invalid code for a kernel: {}", complaint.substr(0, 300));
}

}  // namespace

Compiled compileKernel(const codegen::Kernel& kernel, const Schedule& schedule,
                       const CpuTarget& target, const CodegenOptions& options, Output output) {
  const std::unique_ptr<llvm::TargetMachine> machine = makeMachine(target);
  WithoutScheduling gate;
  llvm::LLVMContext context;
  if (keepsItsOrder(schedule)) context.setOptPassGate(gate);
  llvm::Module module("module", context);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  const codegen::BoundsReport bounds =
      emitKernel(module, kernel, schedule, target, options.checked);
  expandRareCalls(module);
  if (options.sanitize) exposeAccesses(module);
  verify(module);

  // The emitter has placed every loop and value, so all that is left is to drop repeats.
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream out(bytes);
  llvm::legacy::PassManager passes;
  passes.add(llvm::createCFGSimplificationPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createDeadCodeEliminationPass());
  machine->addPassesToEmitFile(passes, out, nullptr,
                               output == Output::Object ? llvm::CodeGenFileType::ObjectFile
                                                        : llvm::CodeGenFileType::AssemblyFile);
  passes.run(module);
  return {std::string(bytes), bounds};
}

}  // namespace ingot::cpu
