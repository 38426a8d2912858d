// The GPU code generator, as the pipeline sees it.
#pragma once

#include "compiler/codegen/gpu/schedule.h"
#include "compiler/codegen/kernel_list.h"
#include "compiler/ir/observer.h"
#include "compiler/plan/memory.h"
#include "compiler/target/gpu.h"

namespace ingot::gpu {

/// Fails if an input or a result is f64 and the target has none. Between them it is emulated.
void checkTypes(const ir::Program& program, const GpuTarget& target);

/// Puts tensors of a fused program together, until no kernel has more buffers than the target
/// allows.
void limitBindings(ir::Program& program, const GpuTarget& target);

/// A buffer that a kernel writes cannot hold its operands too, so each tensor gets one of its own.
void dropArenas(MemoryPlan& plan);

/// Compiles the distinct kernels of a fused program, for one or more records of a target. A kernel
/// that comes out the same for several has one name, and is written once.
class Generator {
 public:
  struct Code {
    Launches launches;
    /// The factors of the matrix units that are used.
    std::vector<ElementType> matrixTypes;
  };

  /// The kernels' names start with `prefix`.
  Generator(const ir::Program& program, const GpuTarget& portable, CodegenOptions options,
            Observer observer, std::string prefix = {});
  ~Generator();

  Code addTo(format::VariantT& variant, const GpuTarget& target);

 private:
  struct Emitted;

  const Emitted& emit(size_t listed, const Schedule& schedule, const std::optional<TiledForm>& form,
                      const GpuTarget& target);
  void addCode(const Emitted& emitted, const GpuTarget& target, format::KernelT& kernel,
               format::GpuImageT& image);

  std::vector<codegen::ListedKernel> kernels_;
  const CodegenOptions options_;
  const Observer observer_;
  const std::string prefix_;
  std::map<std::string, std::unique_ptr<Emitted>> emitted_;
  /// In the variant that is being written: the latest shader for each type of matrix unit, or for
  /// none, with asynchronous copies and without.
  std::map<std::pair<std::optional<ElementType>, bool>, size_t> shaderOf_;
  /// In that variant too. Several versions of a kernel may have the same code.
  std::map<const Emitted*, size_t> shaderWith_;
};

}  // namespace ingot::gpu
