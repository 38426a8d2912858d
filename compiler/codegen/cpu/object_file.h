// A relocatable object with all of a program's kernels, for the user's own linker.
#pragma once

#include <llvm/ADT/StringSet.h>
#include <llvm/IR/Module.h>

#include "compiler/codegen/cpu/machine_code.h"

namespace ingot::cpu {

class ObjectFile {
 public:
  explicit ObjectFile(const CpuTarget& target);
  ~ObjectFile();

  /// For the code that calls the kernels.
  llvm::Module& module() { return module_; }
  /// In the order in which they were added. Each is a format::CpuKernel.
  ArrayRef<llvm::Function*> kernels() const { return kernels_; }

  codegen::BoundsReport addKernel(const codegen::Kernel& kernel, const Schedule& schedule,
                                  const std::string& name, bool checked);

  struct Finished {
    std::string bytes;
    uint64_t codeBytes = 0, dataBytes = 0;
    /// What it leaves to the C library and the compiler's support library.
    std::vector<std::string> imports;
  };
  Finished finish() &&;

 private:
  const CpuTarget& target_;
  std::unique_ptr<llvm::TargetMachine> machine_;
  llvm::LLVMContext context_;
  llvm::Module module_;
  std::vector<llvm::Function*> kernels_;
  /// The names of the functions that keep the emitter's order.
  llvm::StringSet<> unscheduled_;
};

}  // namespace ingot::cpu
