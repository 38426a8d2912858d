#include "compiler/codegen/cpu/machine_code.h"

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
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

struct Scheduling : llvm::OptPassGate {
  explicit Scheduling(function_ref<bool(llvm::StringRef)> skips) : skips(skips) {}

  bool isEnabled() const override { return true; }
  /// `unit` reads "function (NAME)".
  bool shouldRunPass(llvm::StringRef pass, llvm::StringRef unit) const override {
    return pass != "machine-scheduler" || !skips(unit.split('(').second.rtrim(')'));
  }

  function_ref<bool(llvm::StringRef)> skips;
};

/// For Arm, LLVM makes `x > c ? x : c` an instruction that gives a NaN, and not `c`, for a
/// signalling NaN. It does not if the comparison seems to be of another value.
void keepSelectsThatDropNaNs(llvm::Module& module) {
  for (llvm::Function& function : module)
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      llvm::Value *left = nullptr, *right = nullptr;
      if (llvm::matchSelectPattern(&instruction, left, right).NaNBehavior !=
          llvm::SPNB_RETURNS_OTHER)
        continue;
      auto* comparison = llvm::cast<llvm::Instruction>(instruction.getOperand(0));
      for (llvm::Use& operand : comparison->operands())
        if (!llvm::isa<llvm::Constant>(operand))
          operand.set(llvm::IRBuilder<>(comparison).CreateFreeze(operand));
    }
}

void verify(const llvm::Module& module) {
  const llvm::TimeTraceScope timed("check code");
  std::string complaint;
  if (llvm::raw_string_ostream out(complaint); llvm::verifyModule(module, &out))
    fail("internal error: invalid code for a kernel: {}", complaint.substr(0, 300));
}

}  // namespace

std::unique_ptr<llvm::TargetMachine> makeMachine(const CpuTarget& target,
                                                 const std::string& triple) {
  const Architecture& architecture = *target.architecture;
  std::string features = architecture.baseline;
  if (architecture.isBare)
    for (const std::string& feature : architecture.features)
      if (!target.has(feature)) features += ",-" + feature;
  for (const std::string& feature : target.features) features += ",+" + feature;
  // Gathers and scatters are slower than their scalars on AMD's cores, and on many of Intel's.
  if (target.is("x86_64")) features += ",+prefer-no-gather,+prefer-no-scatter";
  llvm::TargetOptions options;
  options.MCOptions.ABIName = target.abi;
  // For a module the CPU is only what the code is tuned for, so that it uses no feature beyond
  // those listed.
  return std::unique_ptr<llvm::TargetMachine>(target.backEnd().createTargetMachine(
      llvm::Triple(triple), architecture.isBare ? target.name : architecture.plainCpu, features,
      options, architecture.isBare ? llvm::Reloc::Static : llvm::Reloc::PIC_));
}

bool keepsItsOrder(const Schedule& schedule) {
  return (schedule.hotLoop && schedule.lanes == 16) || schedule.unrolledLoops.size() > 1 ||
         llvm::any_of(schedule.stages, keepsItsOrder);
}

std::string emitMachineCode(llvm::Module& module, llvm::TargetMachine& machine, Output output,
                            function_ref<bool(llvm::StringRef)> keepsOrder) {
  if (machine.getTargetTriple().isAArch64() || machine.getTargetTriple().isThumb())
    keepSelectsThatDropNaNs(module);
  verify(module);
  Scheduling gate(keepsOrder);
  llvm::OptPassGate& usual = module.getContext().getOptPassGate();
  module.getContext().setOptPassGate(gate);
  // The emitter has placed every loop and value, so all that is left is to drop repeats.
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream out(bytes);
  llvm::legacy::PassManager passes;
  // Passes use the first description of the target. With none, masked accesses go lane by lane.
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine.getTargetIRAnalysis()));
  passes.add(llvm::createCFGSimplificationPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createDeadCodeEliminationPass());
  machine.addPassesToEmitFile(passes, out, nullptr,
                              output == Output::Object ? llvm::CodeGenFileType::ObjectFile
                                                       : llvm::CodeGenFileType::AssemblyFile);
  passes.run(module);
  module.getContext().setOptPassGate(usual);
  return std::string(bytes);
}

Compiled compileKernel(const codegen::Kernel& kernel, const Schedule& schedule,
                       const CpuTarget& target, const CodegenOptions& options, Output output) {
  const std::unique_ptr<llvm::TargetMachine> machine =
      makeMachine(target, target.architecture->triple);
  llvm::LLVMContext context;
  llvm::Module module("module", context);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  const codegen::BoundsReport bounds =
      emitKernel(module, kernel, schedule, target, options.checked);
  expandRareCalls(module);
  if (options.sanitize) exposeAccesses(module);
  const bool keepsOrder = keepsItsOrder(schedule);
  return {emitMachineCode(module, *machine, output, [&](llvm::StringRef) { return keepsOrder; }),
          bounds};
}

}  // namespace ingot::cpu
