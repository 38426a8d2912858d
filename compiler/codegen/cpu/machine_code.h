// From a scheduled kernel to an object file.
#pragma once

#include "compiler/codegen/bounds.h"
#include "compiler/codegen/cpu/schedule.h"
#include "compiler/codegen/launch.h"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace ingot::cpu {

enum class Output : uint8_t { Object, Assembly };

struct Compiled {
  std::string bytes;
  codegen::BoundsReport bounds;
};

std::unique_ptr<llvm::TargetMachine> makeMachine(const CpuTarget& target,
                                                 const std::string& triple);

/// Whether a kernel is best left in the emitter's order. LLVM's scheduler hoists the loads of a
/// wide matmul, and then spills their addresses. Code with fewer vector registers needs it to fit.
bool keepsItsOrder(const Schedule& schedule);

/// `keepsOrder` says that of each function, by its name.
std::string emitMachineCode(llvm::Module& module, llvm::TargetMachine& machine, Output output,
                            function_ref<bool(llvm::StringRef)> keepsOrder);

/// Safe to call from several threads.
Compiled compileKernel(const codegen::Kernel& kernel, const Schedule& schedule,
                       const CpuTarget& target, const CodegenOptions& options, Output output);

}  // namespace ingot::cpu
