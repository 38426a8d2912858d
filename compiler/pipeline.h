// The compiler's entry points. Nothing of LLVM or MLIR shows here. Failures throw Error.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/source.h"
#include "format/host_tensor.h"

namespace ingot {

enum class Precision : uint8_t {
  Model,
  /// Allows quicker methods whose errors follow an element's neighbours, and not its own terms.
  Fast,
  /// The same, and matmuls and convolutions may round f32 operands to bf16 where that is faster.
  Bf16
};

/// Supplies the bytes of a named parameter, or throws.
using ParameterLookup = std::function<Bytes(const format::ConstantT& parameter)>;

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
  /// Tests each load and store when it runs, and that no element is used before it is written.
  bool checked = false;
  /// Shows each load and store of CPU kernels to ASan or TSan, if the runtime runs under one.
  bool sanitize = false;
  /// For tests: when not 0, tiles are those for vectors of this many bytes, whatever the CPU has.
  int64_t vectorBytes = 0;
  /// For tests: optimizations that have a cost model are used wherever they can be, even at a loss.
  bool ignoreCosts = false;
  /// For tests: when not 0, the schedules of CPU kernels are changed at random.
  uint64_t scheduleSeed = 0;
  /// A folder for each stage's IR, the schedules and the assembly. Empty for none.
  std::filesystem::path dumpTo;
  /// Hears the current stage and how many of its steps are done, one call at a time.
  std::function<void(std::string_view stage, size_t done, size_t total)> progress;
};

/// Returns the module file as pieces to be joined, so that weights are not copied once more.
std::vector<Bytes> compile(const Source& source, const CompileOptions& options);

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
