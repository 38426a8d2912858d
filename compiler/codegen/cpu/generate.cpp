#include "compiler/codegen/cpu/generate.h"

#include <mutex>

#include <llvm/Support/Parallel.h>

#include "compiler/codegen/cpu/choose_schedule.h"
#include "compiler/codegen/cpu/link.h"
#include "compiler/codegen/cpu/staged.h"
#include "compiler/codegen/cpu/vary_schedule.h"
#include "compiler/codegen/kernel_list.h"

namespace ingot::cpu {
namespace {

struct Unit : codegen::ListedKernel {
  Schedule schedule;
  std::string name;
};

std::vector<Compiled> compileAll(ArrayRef<Unit> units, const Target& target,
                                 const Observer& observer) {
  std::vector<Compiled> objects(units.size());
  std::mutex mutex;
  std::exception_ptr failure;
  size_t done = 0;
  llvm::parallelFor(0, units.size(), [&](size_t i) {
    const Unit& unit = units[i];
    try {
      observer.dump(unit.name + ".txt",
                    [&] { return unit.schedule.str() + '\n' + unit.kernel.str(); });
      objects[i] = compileKernel(unit.kernel, unit.schedule, target, Output::Object);
      observer.dump(unit.name + ".s", [&] {
        return compileKernel(unit.kernel, unit.schedule, target, Output::Assembly).bytes;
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

Launches generateCode(const ir::Program& program, const Target& target, const Observer& observer,
                      format::VariantT& variant) {
  Launches launches;
  std::vector<Unit> units;
  for (codegen::ListedKernel& listed : codegen::listKernels(program)) {
    const codegen::Kernel& kernel = listed.kernel;
    Schedule schedule = chooseSchedule(kernel, target);
    if (target.scheduleSeed != 0) varySchedule(schedule, target.scheduleSeed + units.size());
    const char* kind = !schedule.stages.empty()    ? "staged"
                       : schedule.transposed       ? "transpose"
                       : !schedule.rowAxes.empty() ? "contract"
                                                   : "";
    const std::string name = nameOf(kernel, units.size(), kind);
    listed.launch(units.size(), kernel.symbols,
                  ceilDiv(Grid(kernel, schedule).tasks(), schedule.grain),
                  scratchLayout(kernel).back(), launches);
    units.push_back({std::move(listed), schedule, name});
  }

  variant.target = "cpu";
  variant.cpu = std::make_unique<format::CpuImageT>();
  variant.cpu->architecture = target.architecture->name();
  variant.cpu->cpu = target.cpu;
  variant.cpu->features = target.features;
  const std::vector<Compiled> objects = compileAll(units, target, observer);
  const std::vector<uint64_t> entries =
      (target.is("wasm32") ? linkWasm : linkElf)(objects, *variant.cpu);
  for (auto [unit, object, entry] : llvm::zip(units, objects, entries)) {
    format::KernelT& kernel = unit.describeIn(variant, unit.name, object.bounds, target.checked);
    kernel.schedule = unit.schedule.str();
    kernel.entry = entry;
    kernel.scalars = unit.kernel.symbols.size();
  }
  return launches;
}

}  // namespace ingot::cpu
