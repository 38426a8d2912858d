// Compares a device with the reference interpreter, and narrows a failure down to a few ops.
// Nothing of LLVM or MLIR shows here. Each run takes place in a child process, so the caller must
// not have started threads.
#pragma once

#include <optional>

#include "compiler/pipeline.h"

namespace ingot {

struct DiagnosisOptions {
  CompileOptions compile;
  std::string device = "cpu";
  unsigned threads = 0;
  ParameterLookup parameters;
};

/// A small program that fails as the model does.
struct Failure {
  /// What goes wrong in the model, and in which of its ops and kernels.
  std::string report;
  /// A Source for another Diagnosis, and the same for people to read.
  std::string reproducer, listing;
  std::vector<HostTensor> inputs;
};

enum class Shrink : uint8_t { Ops, OpsAndShapes };

class Diagnosis {
 public:
  /// `source` is a model or a reproducer.
  Diagnosis(const Source& source, DiagnosisOptions options);
  ~Diagnosis();

  const std::vector<format::SignatureT>& signatures() const;
  /// Nothing if the device gives the reference's results, but for rounding.
  std::optional<Failure> findFailure(size_t function, std::vector<HostTensor> inputs,
                                     Shrink shrink) const;
  /// Where the reference first computes a NaN.
  std::optional<std::string> findFirstNan(size_t function,
                                          std::span<const HostTensor> inputs) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// As `compile`. If the compiler itself is at fault, the error says where a reproducer was saved.
std::vector<Bytes> compileOrReport(const Source& source, const CompileOptions& options);

/// The flags that give these options for an imported model, one on each line.
std::string flagsFor(const CompileOptions& options);

/// For the handler of a fatal signal, as a last effort: it is not async-signal-safe. Returns a line
/// that says where the reproducer is, or nothing if no compilation is under way.
std::string saveCrashedCompilation(std::string_view fault);

}  // namespace ingot
