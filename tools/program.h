// Opens what the user named: a compiled module, or a model to compile or interpret on the spot.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/pipeline.h"
#include "runtime/instance.h"
#include "runtime/parameters/parameters.h"

namespace ingot::tools {

inline constexpr std::string_view kReferenceDevice = "reference";

struct ProgramOptions {
  /// `-` is standard input.
  std::string path;
  CompileOptions compile;
  std::string device = "cpu";
  unsigned threads = 0;
  /// Each is `[scope=]file`.
  std::vector<std::string> parameters;
  /// The parameter files serve several models, so this one need not use them all.
  bool sharesParameters = false;
  /// For the model's random ops.
  std::optional<uint64_t> seed;
};

Source readSource(const std::string& path);
runtime::Parameters openParameters(const std::vector<std::string>& texts);
/// For a source model that is to be interpreted. Fails for a file that the model has no use for.
ParameterLookup parametersFor(const Source& source, const ProgramOptions& options);
/// Shows its progress if it takes long and standard error is a terminal.
std::vector<Bytes> compileModel(const Source& source, CompileOptions options);
/// Compiles the source first, unless it is a module already.
std::shared_ptr<const runtime::Module> loadModule(const Source& source,
                                                  const CompileOptions& options);

class Program {
 public:
  explicit Program(const ProgramOptions& options);

  std::span<const format::SignatureT* const> signatures() const { return signatures_; }
  const format::SignatureT& signature(size_t function) const { return *signatures_[function]; }
  /// An empty name picks the only function, or else `main`.
  size_t findFunction(const std::string& name) const;

  /// The inputs must fit the signature. The operands of assertions are among the results.
  std::vector<HostTensor> call(size_t function, std::span<const HostTensor> inputs);
  /// The same, but checks the assertions and returns only the declared results.
  std::vector<HostTensor> checkedCall(size_t function, std::span<const HostTensor> inputs);

  /// Null for the reference interpreter.
  runtime::Instance* instance() { return instance_.get(); }

 private:
  std::unique_ptr<runtime::Instance> instance_;
  std::unique_ptr<InterpretedModel> interpreted_;
  std::vector<const format::SignatureT*> signatures_;
};

}  // namespace ingot::tools
