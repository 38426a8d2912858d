#include "compiler/codegen/cpu/generate.h"

#include <mutex>

#include <llvm/Support/Parallel.h>

#include "compiler/codegen/contraction.h"
#include "compiler/codegen/cpu/alternatives.h"
#include "compiler/codegen/cpu/choose_schedule.h"
#include "compiler/codegen/cpu/fallback.h"
#include "compiler/codegen/cpu/link.h"
#include "compiler/codegen/cpu/object_file.h"
#include "compiler/codegen/cpu/staged.h"
#include "compiler/codegen/kernel_list.h"
#include "compiler/codegen/versions.h"

namespace ingot::cpu {
namespace {

/// A dynamic number of rows gets versions for these. The last does as well for any larger number.
constexpr auto kUsualRows = std::to_array<int64_t>({1, 8, 64});

/// One version of a kernel.
struct Unit {
  const codegen::ListedKernel& listed;
  Schedule schedule;
  std::string name;
};

std::vector<Compiled> compileAll(ArrayRef<Unit> units, const CpuTarget& target,
                                 const CodegenOptions& options, const Observer& observer) {
  std::vector<Compiled> objects(units.size());
  std::mutex mutex;
  std::exception_ptr failure;
  size_t done = 0;
  llvm::parallelFor(0, units.size(), [&](size_t i) {
    const Unit& unit = units[i];
    const codegen::Kernel& kernel = unit.listed.kernel;
    try {
      observer.dump(unit.name + ".txt", [&] { return unit.schedule.str() + '\n' + kernel.str(); });
      objects[i] = compileKernel(kernel, unit.schedule, target, options, Output::Object);
      observer.dump(unit.name + ".s", [&] {
        return compileKernel(kernel, unit.schedule, target, options, Output::Assembly).bytes;
      });
      const std::scoped_lock lock(mutex);
      observer.progress("compiling kernels", ++done, units.size());
    } catch (...) {
      const std::scoped_lock lock(mutex);
      failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
  return objects;
}

}  // namespace

Launches generateCode(const ir::Program& program, const CpuTarget& target,
                      const CodegenOptions& options, const Observer& observer,
                      format::VariantT& variant, ObjectFile* object) {
  Launches launches;
  std::vector<Unit> units;
  const std::vector<codegen::ListedKernel> list = codegen::listKernels(program);
  auto choose = [&](const codegen::Kernel& kernel) { return chooseSchedule(kernel, target); };
  for (const codegen::ListedKernel& listed : list) {
    const codegen::Kernel& kernel = listed.kernel;
    for (auto& [schedule, applies] :
         codegen::chooseVersions<Schedule>(kernel, kUsualRows, choose)) {
      if (options.reschedule)
        schedule = Schedule::parse(options.reschedule(choiceFor(kernel, schedule, target)));
      const char* kind = !schedule.stages.empty()           ? "staged"
                         : schedule.transposed              ? "transpose"
                         : codegen::Contraction::of(kernel) ? "contract"
                                                            : "";
      listed.launch(units.size(), applies, kernel.symbols,
                    ceilDiv(Grid(kernel, schedule).tasks(), schedule.grain),
                    scratchLayout(kernel).back(), launches);
      units.push_back({listed, schedule, nameOf(kernel, units.size(), kind)});
    }
  }

  variant.target = "cpu";
  variant.cpu = std::make_unique<format::CpuImageT>();
  variant.cpu->architecture = target.architecture->nameWithSystem();
  variant.cpu->cpu = target.name;
  variant.cpu->features = target.features;
  std::vector<Compiled> objects;
  std::vector<uint64_t> entries(units.size());
  if (object != nullptr) {
    for (const Unit& unit : units)
      objects.push_back(
          {"", object->addKernel(unit.listed.kernel, unit.schedule, unit.name, options.checked)});
  } else {
    objects = compileAll(units, target, options, observer);
    entries = (target.is("wasm32") ? linkWasm : linkElf)(objects, *variant.cpu);
  }
  for (auto [unit, compiled, entry] : llvm::zip(units, objects, entries)) {
    format::KernelT& kernel =
        unit.listed.describeIn(variant, unit.name, compiled.bounds, options.checked);
    kernel.schedule = unit.schedule.str();
    kernel.entry = entry;
    kernel.fallback = fallbackOf(unit.listed.kernel, unit.schedule, target);
    kernel.scalars = unit.listed.kernel.symbols.size();
  }
  return launches;
}

}  // namespace ingot::cpu
