// The compiler's entry points. Nothing of LLVM or MLIR shows here. Failures throw Error.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/codegen/schedule_choice.h"
#include "compiler/import/source.h"
#include "compiler/optimize/precision.h"
#include "compiler/optimize/quantization.h"
#include "compiler/package/object/object_options.h"
#include "format/host_tensor.h"
#include "format/parameter_lookup.h"

namespace ingot {

struct Target;

/// Each stage is handed only its own of these.
struct CompileOptions {
  ImportOptions import;
  /// When set, the model's parameters go into the module.
  ParameterLookup embedded;
  std::vector<std::string> targets = {"cpu"};
  /// `host`, `generic`, or one of LLVM's CPU names.
  std::string cpu = "host";
  /// `host`, or changes to the CPU's features, such as `+avx2,-avx512f`.
  std::string features;
  /// Empty for this machine's.
  std::string triple;
  Precision precision = Precision::Model;
  Quantization quantize = Quantization::None;
  /// If set, it gives the inputs of some calls that are like the real ones, for `quantize`.
  std::function<std::vector<std::vector<HostTensor>>(const format::SignatureT&)> calibration;
  /// Hears what `quantize` has done, and the error that it has caused.
  std::function<void(std::string_view)> report;
  /// Tests each load and store when it runs, and that no element is used before it is written.
  bool checked = false;
  /// Shows each load and store of CPU kernels to ASan or TSan, if the runtime runs under one.
  bool sanitize = false;
  /// If set, it may change the record of each target before it is used.
  std::function<void(Target&)> adjustTarget;
  /// If set, it chooses the schedules.
  Reschedule reschedule;
  /// A folder for each stage's IR, the schedules and the assembly. Empty for none.
  std::filesystem::path dumpTo;
  /// Hears the current stage and how many of its steps are done, one call at a time.
  std::function<void(std::string_view stage, size_t done, size_t total)> progress;
};

/// Returns the module file as pieces to be joined, so that weights are not copied once more.
std::vector<Bytes> compile(const Source& source, const CompileOptions& options);

/// For one CPU, and a program that has no runtime.
CompiledObject compileObject(const Source& source, const CompileOptions& options,
                             const ObjectOptions& object);

/// A model that is run, as imported, by the reference interpreter. Globals last from call to call.
class InterpretedModel {
 public:
  InterpretedModel(const Source& source, const ImportOptions& options, ParameterLookup parameters);
  ~InterpretedModel();

  const std::vector<format::SignatureT>& signatures() const;
  /// The inputs must have the signature's count, types, ranks and static sizes.
  std::vector<HostTensor> call(size_t function, std::span<const HostTensor> inputs);
  void seed(uint64_t seed);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ingot
