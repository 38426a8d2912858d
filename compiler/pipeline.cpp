// The whole compilation, from top to bottom.
#include <fstream>

#include <llvm/ADT/MapVector.h>

#include "compiler/codegen/cpu/generate.h"
#include "compiler/codegen/gpu/generate.h"
#include "compiler/import/import.h"
#include "compiler/ir/rewriting.h"
#include "compiler/lowering.h"
#include "compiler/optimize/matrix_check.h"
#include "compiler/optimize/passes.h"
#include "compiler/optimize/reduction_loops.h"
#include "compiler/package/host_program.h"
#include "compiler/package/object/write_object.h"
#include "compiler/package/parameters.h"
#include "compiler/package/state_functions.h"
#include "compiler/plan/checker.h"
#include "compiler/plan/fusion.h"
#include "compiler/plan/reuse_operands.h"
#include "compiler/plan/stages.h"
#include "compiler/plan/track_writes.h"
#include "compiler/plan/unpacking.h"
#include "compiler/quantize_model.h"
#include "runtime/input_files.h"
#include "runtime/instance.h"
#include "runtime/system.h"

namespace ingot {
namespace {

constexpr const char* kSelfCheckPrefix = "check_";

bool isOfState(const ir::Program& program, size_t function) {
  return function + program.stateFunctions >= program.functions.size();
}

/// A module while its variants are added. They share its constants.
struct ModuleDraft {
  explicit ModuleDraft(const ir::Program& program) {
    module.name = program.name;
    module.description = program.description;
    module.producer = "Ingot " INGOT_VERSION;
    for (const auto& [index, signature] : llvm::enumerate(program.signatures))
      (isOfState(program, index) ? module.state_signatures : module.signatures)
          .push_back(std::make_unique<format::SignatureT>(signature));
  }
  std::vector<Bytes> write() && { return std::move(constants).writeModule(std::move(module)); }

  format::ModuleT module;
  ConstantPool constants;
};

MemoryPlan plan(ir::Program& program, const Target& target, bool checked, const Observer& observer,
                bool hasRuntime = true) {
  observer.progress("planning");
  fuseKernels(program, target.costs);
  if (target.hasScratch() && !checked) {
    joinStages(program, target.costs.stages);
    shareUnpacking(program, target);
  }
  mergeReductionLoops(program);
  if (!checked) reuseOperands(program, target.costs.bytesToReuse);
  observer.finished("5-fused", program);
  if (checked) trackWrites(program);
  if (target.gpu) gpu::limitBindings(program, *target.gpu);
  MemoryPlan memory = planMemory(program, hasRuntime);
  if (target.gpu) gpu::dropArenas(memory);
  checkPlan(program, memory);
  return memory;
}

void package(const ir::Program& program, const MemoryPlan& memory, const Launches& launches,
             ConstantPool& constants, format::VariantT& variant) {
  variant.initializer = writeHostProgram(program.initializer, {}, memory, launches, constants);
  for (auto [index, function, signature] : llvm::enumerate(program.functions, program.signatures))
    (isOfState(program, index) ? variant.state_functions : variant.functions)
        .push_back(writeHostProgram(function, signature, memory, launches, constants));
  for (const ir::Global& global : program.globals) {
    format::GlobalT& added = *variant.globals.emplace_back(std::make_unique<format::GlobalT>());
    added.name = global.name;
    added.rank = global.shape.size();
  }
}

bool haveSameKernels(const format::VariantT& a, const format::VariantT& b) {
  auto isOfModel = [](const auto& kernel) { return !kernel->name.starts_with(kSelfCheckPrefix); };
  auto names = [&](const format::VariantT& variant) {
    return llvm::map_range(llvm::make_filter_range(variant.kernels, isOfModel),
                           [](const auto& kernel) -> const std::string& { return kernel->name; });
  };
  return llvm::equal(names(a), names(b));
}

/// One variant for each kind of device that gains from its own.
void addGpuVariants(const ir::Program& program, const MemoryPlan& memory, const Target& target,
                    const CodegenOptions& options, const Observer& observer, ModuleDraft& draft) {
  const GpuTarget& portable = target.gpu.value();
  gpu::Generator generator(program, portable, options, observer);
  std::vector<GpuTarget> records = target.betterGpus;
  records.push_back(portable);
  std::vector<std::unique_ptr<format::VariantT>> variants;
  for (const GpuTarget& record : llvm::reverse(records)) {
    auto variant = std::make_unique<format::VariantT>();
    const auto [launches, matrixTypes] = generator.addTo(*variant, record);
    if (llvm::any_of(variants, [&](auto& plainer) { return haveSameKernels(*plainer, *variant); }))
      continue;
    package(program, memory, launches, draft.constants, *variant);
    if (!matrixTypes.empty()) {
      ir::Program check = matrixCheck(program.context, matrixTypes,
                                      record.matrixUnits[0].kind == MatrixUnit::Kind::Wgmma);
      const MemoryPlan own = plan(check, target, false, {});
      const Launches checking = gpu::Generator(check, portable, {}, {}, kSelfCheckPrefix)
                                    .addTo(*variant, record)
                                    .launches;
      variant->self_check = writeHostProgram(check.initializer, {}, own, checking, draft.constants);
    }
    variants.push_back(std::move(variant));
  }
  std::move(variants.rbegin(), variants.rend(), std::back_inserter(draft.module.variants));
}

/// The stages that follow the optimizer.
void addVariants(ir::Program& program, const Target& target, const CodegenOptions& options,
                 const Observer& observer, ModuleDraft& draft) {
  const MemoryPlan memory = plan(program, target, options.checked, observer);
  if (!target.cpu) return addGpuVariants(program, memory, target, options, observer, draft);
  auto& variant = *draft.module.variants.emplace_back(std::make_unique<format::VariantT>());
  const Launches launches = cpu::generateCode(program, *target.cpu, options, observer, variant);
  observer.progress("packaging");
  package(program, memory, launches, draft.constants, variant);
}

/// Constants are folded on this machine, whatever the target.
std::vector<HostTensor> evaluateHere(ir::Program program, std::span<const HostTensor> inputs) {
  ModuleDraft draft(program);
  addVariants(program, chooseTarget("cpu"), {}, {}, draft);
  const Bytes file = runtime::join(std::move(draft).write());
  return runtime::Instance(runtime::Module::load(file, "constants")).call(0, inputs);
}

void optimize(ir::Program& program, const Target& target, const CompileOptions& options,
              const Observer& observer) {
  narrowIntegers(program, target);
  sumAsIntegers(program, target);
  versionByRows(program, target);
  decompose(program, target);
  lookUpCodes(program);
  chooseLayouts(program, target, options.precision);
  splitLongSums(program, target);
  observer.finished("3-laid-out", program);
  if (!options.import.opaqueConstants) foldConstants(program, evaluateHere);
  observer.finished("4-folded", program);
}

/// The stages that are the same for every target.
void prepare(ir::Program& program, const Observer& observer) {
  observer.progress("optimizing");
  ir::removeDeadCode(program);
  observer.finished("1-imported", program);
  raiseStructure(program);
}

/// Under the names of their folders in a dump.
using Targets = llvm::MapVector<std::string, Target, std::map<std::string, unsigned>>;

/// The runtime takes the first variant that fits, so CPUs with more features come first.
Targets targetsFor(const CompileOptions& options) {
  std::multimap<size_t, CpuOptions, std::greater<>> cpus;
  for (const llvm::StringRef name : llvm::split(options.cpu, ',')) {
    const CpuOptions one{name.str(), options.features, options.triple};
    cpus.emplace(chooseCpu(one).features.size(), one);
  }
  Targets targets;
  for (const std::string& name : options.targets)
    for (const auto& [features, cpu] : cpus) {
      Target& target = targets[name == "cpu" && cpus.size() > 1 ? "cpu-" + cpu.name : name];
      target = chooseTarget(name, cpu);
      if (options.precision == Precision::Model)
        for (GpuTarget& gpu : target.betterGpus)
          std::erase_if(gpu.matrixUnits, std::mem_fn(&MatrixUnit::isLossy));
      if (options.adjustTarget) options.adjustTarget(target);
    }
  return targets;
}

/// Its files go to a folder within that of the options.
Observer observerFor(const CompileOptions& options, const std::string& within = {}) {
  if (options.dumpTo.empty()) return {options.progress};
  const std::filesystem::path folder = options.dumpTo / within;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("cannot make the folder '{}': {}", folder.string(), error.message());
  return {options.progress, [folder](const std::string& file, const std::string& text) {
            runtime::refuseToOverwriteInput(folder / file);
            if (!(std::ofstream(folder / file) << text << std::flush))
              fail("cannot write '{}'", (folder / file).string());
          }};
}

ir::Program programOf(const Source& source, const CompileOptions& options) {
  observerFor(options).progress("importing");
  ir::Program program = importModel(source, options.import);
  if (options.embedded) embedParameters(program, options.embedded);
  if (options.quantize != Quantization::None) quantizeModel(program, options);
  return program;
}

}  // namespace

ir::Program copyOf(const ir::Program& program) {
  ir::Program copy(program.context);
  mlir::OpBuilder builder = mlir::OpBuilder::atBlockEnd(copy.module->getBody());
  auto clone = [&](ir::FunctionOp function) {
    return mlir::cast<ir::FunctionOp>(builder.clone(*function));
  };
  copy.initializer.erase();
  copy.initializer = clone(program.initializer);
  llvm::transform(program.functions, std::back_inserter(copy.functions), clone);
  copy.name = program.name;
  copy.signatures = program.signatures;
  copy.globals = program.globals;
  copy.stateFunctions = program.stateFunctions;
  return copy;
}

std::vector<Bytes> compileProgram(ir::Program program, const CompileOptions& options) {
  const Targets targets = targetsFor(options);
  for (const auto& [name, target] : targets)
    if (target.cpu && target.cpu->architecture->isBare)
      fail("{} has no runtime to load a module; add --emit=object", options.triple);
  const Observer observer = observerFor(options);
  prepare(program, observer);
  const uint64_t fingerprint = addStateFunctions(program);
  observer.finished("2-raised", program);

  // The draft knows constants by their ops, so each target's program lasts until it is written.
  ModuleDraft draft(program);
  draft.module.fingerprint = fingerprint;
  std::vector<ir::Program> programs;
  while (programs.size() + 1 < targets.size()) programs.push_back(copyOf(program));
  programs.push_back(std::move(program));
  for (auto [own, entry] : llvm::zip(programs, targets)) {
    const auto& [name, target] = entry;
    const Observer inFolder = observerFor(options, targets.size() > 1 ? name : "");
    optimize(own, target, options, inFolder);
    addVariants(own, target, {options.checked, options.sanitize, options.reschedule}, inFolder,
                draft);
  }
  return std::move(draft).write();
}

std::vector<Bytes> compile(const Source& source, const CompileOptions& options) {
  ir::Program program = programOf(source, options);
  for (const auto& [name, target] : targetsFor(options))
    if (target.gpu) gpu::checkTypes(program, *target.gpu);
  return compileProgram(std::move(program), options);
}

CompiledObject compileObject(const Source& source, const CompileOptions& options,
                             const ObjectOptions& object) {
  const Targets targets = targetsFor(options);
  const Target& target = targets.front().second;
  if (targets.size() > 1 || !target.cpu || target.cpu->is("wasm32") || options.sanitize)
    fail("an object is for one CPU other than WebAssembly, and takes no --sanitize");
  ir::Program program = programOf(source, options);
  const Observer observer = observerFor(options);
  prepare(program, observer);
  program.module->walk([](ir::ParameterOp parameter) {
    fail("an object holds its weights; supply '{}' with --parameters", parameter.getKey().str());
  });
  optimize(program, target, options, observer);
  const MemoryPlan memory = plan(program, target, options.checked, observer, false);
  cpu::ObjectFile file(*target.cpu);
  format::VariantT variant;
  ConstantPool constants;
  const Launches launches = cpu::generateCode(
      program, *target.cpu, {options.checked, false, options.reschedule}, observer, variant, &file);
  package(program, memory, launches, constants, variant);
  observer.progress("compiling kernels");
  return writeObject(program, variant, constants.contents(), std::move(file), object);
}

}  // namespace ingot
