#include "compiler/codegen/cpu/object_file.h"

#include <llvm/Object/ObjectFile.h>
#include <llvm/Target/TargetMachine.h>

#include "compiler/codegen/cpu/kernel_emitter.h"
#include "compiler/codegen/cpu/library_calls.h"
#include "compiler/codegen/cpu/link.h"
#include "format/cpu_abi.h"

namespace ingot::cpu {

ObjectFile::ObjectFile(const CpuTarget& target)
    : target_(target),
      machine_(makeMachine(target, target.objectTriple)),
      module_("model", context_) {
  module_.setTargetTriple(machine_->getTargetTriple());
  module_.setDataLayout(machine_->createDataLayout());
}

ObjectFile::~ObjectFile() = default;

codegen::BoundsReport ObjectFile::addKernel(const codegen::Kernel& kernel, const Schedule& schedule,
                                            const std::string& name, bool checked) {
  const codegen::BoundsReport bounds = emitKernel(module_, kernel, schedule, target_, checked);
  kernels_.push_back(module_.getFunction(kEntryName));
  // The others that have this prefix are its stages.
  for (llvm::Function& function : llvm::reverse(module_)) {
    if (!function.getName().starts_with(kEntryName)) continue;
    const bool isLast = &function == kernels_.back();
    function.setName(name);
    function.setLinkage(llvm::Function::InternalLinkage);
    if (keepsItsOrder(schedule)) unscheduled_.insert(function.getName());
    if (isLast) break;
  }
  return bounds;
}

ObjectFile::Finished ObjectFile::finish() && {
  expandRareCalls(module_);
  // Nothing interrupts a call.
  if (llvm::Function* poll = module_.getFunction(format::kPollImport)) {
    for (llvm::User* call : llvm::make_early_inc_range(poll->users())) {
      call->replaceAllUsesWith(llvm::Constant::getNullValue(call->getType()));
      llvm::cast<llvm::Instruction>(call)->eraseFromParent();
    }
    poll->eraseFromParent();
  }
  Finished finished{emitMachineCode(module_, *machine_, Output::Object, [&](llvm::StringRef name) {
    return unscheduled_.contains(name);
  })};
  const auto file =
      llvm::cantFail(llvm::object::ObjectFile::createObjectFile({finished.bytes, "model"}));
  for (const llvm::object::SectionRef& section : file->sections()) {
    const llvm::StringRef name = llvm::cantFail(section.getName());
    if (section.isText())
      finished.codeBytes += section.getSize();
    else if (section.isData() || name.contains("rodata"))
      finished.dataBytes += section.getSize();
  }
  for (const llvm::object::SymbolRef& symbol : file->symbols())
    if ((llvm::cantFail(symbol.getFlags()) & llvm::object::SymbolRef::SF_Undefined) != 0)
      finished.imports.push_back(llvm::cantFail(symbol.getName()).str());
  llvm::sort(finished.imports);
  return finished;
}

}  // namespace ingot::cpu
