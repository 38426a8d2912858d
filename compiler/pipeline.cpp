// The whole compilation, from top to bottom.
#include <llvm/ADT/MapVector.h>

#include "compiler/codegen/cpu/generate.h"
#include "compiler/codegen/gpu/generate.h"
#include "compiler/diagnose/fault_report.h"
#include "compiler/import/import.h"
#include "compiler/ir/rewriting.h"
#include "compiler/lowering.h"
#include "compiler/optimize/passes.h"
#include "compiler/package/parameters.h"
#include "compiler/plan/checker.h"
#include "compiler/plan/fusion.h"
#include "compiler/plan/one_pass_attention.h"
#include "compiler/plan/stages.h"
#include "compiler/plan/track_writes.h"
#include "runtime/instance.h"
#include "runtime/system.h"

namespace ingot {
namespace {

/// What the stages need to know of one target, which is a CPU or a GPU.
struct BackEnd {
  Capabilities capabilities;
  bool checked;
  std::optional<cpu::Target> cpu;
  std::optional<gpu::Target> gpu;
};

/// A module while its variants are added. They share its constants.
struct ModuleDraft {
  explicit ModuleDraft(const ir::Program& program) {
    module.name = program.name;
    module.producer = "Ingot " INGOT_VERSION;
    for (const format::SignatureT& signature : program.signatures)
      module.signatures.push_back(std::make_unique<format::SignatureT>(signature));
  }
  std::vector<Bytes> write() && { return std::move(constants).writeModule(std::move(module)); }

  format::ModuleT module;
  ConstantPool constants;
};

/// The stages that follow the optimizer.
void addVariant(ir::Program& program, const BackEnd& backEnd, const Observer& observer,
                ModuleDraft& draft) {
  observer.progress("planning");
  if (backEnd.gpu) attendInOnePass(program, backEnd.capabilities.ignoreCosts);
  fuseKernels(program);
  if (backEnd.cpu && !backEnd.checked) joinStages(program, backEnd.capabilities.ignoreCosts);
  observer.finished("4-fused", program);
  if (backEnd.checked) trackWrites(program);
  if (backEnd.gpu) gpu::limitBindings(program, *backEnd.gpu);
  MemoryPlan plan = planMemory(program);
  if (backEnd.gpu) gpu::dropArenas(plan);
  checkPlan(program, plan);

  auto& variant = *draft.module.variants.emplace_back(std::make_unique<format::VariantT>());
  const Launches launches = backEnd.cpu
                                ? cpu::generateCode(program, *backEnd.cpu, observer, variant)
                                : gpu::generateCode(program, *backEnd.gpu, observer, variant);

  observer.progress("packaging");
  ConstantPool& constants = draft.constants;
  variant.initializer = writeHostProgram(program.initializer, {}, plan, launches, constants);
  for (auto [function, signature] : llvm::zip(program.functions, program.signatures))
    variant.functions.push_back(writeHostProgram(function, signature, plan, launches, constants));
  for (const ir::Global& global : program.globals) {
    format::GlobalT& added = *variant.globals.emplace_back(std::make_unique<format::GlobalT>());
    added.name = global.name;
    added.rank = global.shape.size();
  }
}

Capabilities capabilitiesOf(const cpu::Target& target, const CompileOptions& options) {
  return {.vectorBytes = target.isa->vectorBytes,
          .tileVectors = std::ssize(target.isa->tileRows),
          .multiplierLanes = target.multiplierLanes(),
          .dots = target.dots,
          .smallQuads = target.has("avx2"),
          .bf16Products = options.precision == Precision::Bf16,
          .tradesAccuracy = options.precision != Precision::Model,
          .winograd = true,
          .narrowWeights = true,
          .panelBytes = options.ignoreCosts ? 4 << 10 : cpu::kResidentBytes / 2,
          .ignoreCosts = options.ignoreCosts};
}

BackEnd backEndFor(const std::string& name, const CompileOptions& options) {
  if (name == "cpu") {
    const cpu::Target target = cpu::chooseTarget(options);
    return {capabilitiesOf(target, options), target.checked, target};
  }
  const auto* found = std::ranges::find(gpu::kTargets, name, &gpu::Target::name);
  if (found == gpu::kTargets.end())
    fail("the target '{}' is not available; the targets are: cpu, {}", name,
         fmt::join(llvm::map_range(gpu::kTargets, std::mem_fn(&gpu::Target::name)), ", "));
  gpu::Target target = *found;
  target.checked = options.checked;
  // Weights lie in panels of 64 columns, which is a tile's width.
  const Capabilities capabilities{
      .vectorBytes = 64, .tileVectors = 4, .ignoreCosts = options.ignoreCosts};
  return {capabilities, target.checked, {}, target};
}

/// Under the names of their folders in a dump.
using BackEnds = llvm::MapVector<std::string, BackEnd, std::map<std::string, unsigned>>;

/// The runtime takes the first variant that fits, so CPUs with more features come first.
BackEnds backEndsFor(const CompileOptions& options) {
  llvm::SmallVector<llvm::StringRef> names;
  llvm::StringRef(options.cpu).split(names, ',');
  std::multimap<size_t, CompileOptions, std::greater<>> cpus;
  for (const llvm::StringRef name : names) {
    CompileOptions one = options;
    one.cpu = name;
    cpus.emplace(cpu::chooseTarget(one).features.size(), one);
  }
  BackEnds backEnds;
  for (const std::string& target : options.targets)
    for (const auto& [features, one] : cpus)
      backEnds[target == "cpu" && names.size() > 1 ? "cpu-" + one.cpu : target] =
          backEndFor(target, one);
  return backEnds;
}

/// Constants are folded on this machine, whatever the target.
std::vector<HostTensor> evaluateHere(ir::Program program, std::span<const HostTensor> inputs) {
  ModuleDraft draft(program);
  addVariant(program, backEndFor("cpu", {}), {}, draft);
  const Bytes file = runtime::join(std::move(draft).write());
  return runtime::Instance(runtime::Module::load(file, "constants")).call(0, inputs);
}

void optimize(ir::Program& program, const Capabilities& capabilities, const CompileOptions& options,
              const Observer& observer) {
  observer.progress("optimizing");
  sumAsIntegers(program, capabilities);
  chooseLayouts(program, capabilities);
  observer.finished("2-laid-out", program);
  if (!options.import.opaqueConstants) foldConstants(program, evaluateHere);
  observer.finished("3-folded", program);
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
  return copy;
}

std::vector<Bytes> compileProgram(ir::Program program, const CompileOptions& options) {
  const BackEnds backEnds = backEndsFor(options);
  const Observer observer(options);
  ir::removeDeadCode(program);
  observer.finished("1-imported", program);

  // The draft knows constants by their ops, so each target's program lasts until it is written.
  ModuleDraft draft(program);
  std::vector<ir::Program> programs;
  while (programs.size() + 1 < backEnds.size()) programs.push_back(copyOf(program));
  programs.push_back(std::move(program));
  for (auto [own, entry] : llvm::zip(programs, backEnds)) {
    CompileOptions forOne = options;
    if (backEnds.size() > 1 && !options.dumpTo.empty()) forOne.dumpTo /= entry.first;
    const Observer inFolder(forOne);
    optimize(own, entry.second.capabilities, options, inFolder);
    addVariant(own, entry.second, inFolder, draft);
  }
  return std::move(draft).write();
}

std::vector<Bytes> compile(const Source& source, const CompileOptions& options) {
  FaultReport report(source, options);
  try {
    Observer(options).progress("importing");
    ir::Program program = importModel(source, options.import);
    if (options.embedded) embedParameters(program, options.embedded);
    gpu::checkTypes(program, options.targets);
    report.noteImported();
    return compileProgram(std::move(program), options);
  } catch (...) {
    report.rethrow();
  }
}

}  // namespace ingot
