#include "compiler/diagnose/diagnosis.h"

#include "compiler/diagnose/reproducer.h"
#include "compiler/diagnose/shrinking.h"
#include "compiler/diagnose/smaller_shapes.h"
#include "compiler/import/import.h"
#include "compiler/ir/text.h"
#include "compiler/lowering.h"
#include "format/signature.h"
#include "reference/scalars.h"
#include "runtime/instance.h"
#include "runtime/system.h"

namespace ingot {
namespace {

ir::Program load(const Source& source, const ImportOptions& options) {
  if (!source.bytes.text().starts_with(kReproducerStart)) return importModel(source, options);
  try {
    return readReproducer(source.bytes.text());
  } catch (const Error& error) {
    fail("cannot read the reproducer {}: {}", source.name, error.what());
  }
}

DeviceRun runOnDevice(const DiagnosisOptions& options, ir::Program program,
                      std::span<const HostTensor> inputs) {
  CompileOptions compile = options.compile;
  compile.targets = {options.device.substr(0, options.device.find(':'))};
  const Bytes file = runtime::join(compileProgram(std::move(program), compile));
  runtime::Instance instance(runtime::Module::load(file, "the compiled model"),
                             {options.device, options.threads, options.parameters});
  DeviceRun run{instance.call(0, inputs), {}};
  for (const auto& dispatch : instance.variant().functions[0]->dispatches)
    run.kernels.push_back(instance.variant().kernels[dispatch->kernel]->name);
  return run;
}

Case emptyCase() {
  Case empty;
  Builder(empty.program).function("main", {}, [](ArrayRef<Tensor>) {
    return std::vector<Result>();
  });
  return empty;
}

std::string reportOf(const Finding& whole, const ShrunkCase& shrunk) {
  constexpr size_t kMostNamed = 8;
  const ArrayRef<std::string> sources = shrunk.sources;
  std::string report = whole.text;
  if (!sources.empty())
    report += fmt::format("\nthe fault is in {}{}", fmt::join(sources.take_front(kMostNamed), ", "),
                          sources.size() > kMostNamed ? " and more" : "");
  if (shrunk.finding.text != whole.text)
    report += fmt::format("\nby itself, on the reference's values: {}", shrunk.finding.text);
  return report;
}

std::optional<size_t> firstNanIn(const HostTensor& tensor) {
  const reference::Encoding part(realType(tensor.type));
  const size_t size = byteSize(part.type());
  for (size_t offset = 0; isFloat(part.type()) && offset < tensor.bytes.size(); offset += size)
    if (std::isnan(part.toDouble(reference::Cell::read(tensor.bytes.data() + offset, size))))
      return offset / byteSize(tensor.type);
  return std::nullopt;
}

}  // namespace

struct Diagnosis::State {
  ir::Program program;
  DiagnosisOptions options;
};

Diagnosis::Diagnosis(const Source& source, DiagnosisOptions options)
    : state_(new State{load(source, options.compile.import), options}) {}

Diagnosis::~Diagnosis() = default;

const std::vector<format::SignatureT>& Diagnosis::signatures() const {
  return state_->program.signatures;
}

std::optional<Failure> Diagnosis::findFailure(size_t function, std::vector<HostTensor> inputs,
                                              Shrink shrink) const {
  Case whole{copyFunction(state_->program, function), std::move(inputs)};
  const Judge judge{std::bind_front(runOnDevice, state_->options), state_->options.parameters,
                    state_->options.device != "cpu"};
  const Finding finding = judge(whole);
  if (finding.kind == Finding::Kind::Agrees) return std::nullopt;
  if (finding.kind == Finding::Kind::ReferenceFails) throw Error(finding.text);
  // What fails for any program, such as an unknown CPU, is no fault of the model's ops.
  if (const Finding bare = judge(emptyCase()); bare.kind != Finding::Kind::Agrees)
    throw Error(bare.text);
  Finding latest = finding;
  if (shrink == Shrink::OpsAndShapes) shrinkDynamicSizes(whole, latest, judge);
  ShrunkCase shrunk = shrinkOps(whole, latest, judge);
  if (shrink == Shrink::OpsAndShapes) shrinkStaticSizes(shrunk.small, shrunk.finding, judge);
  return Failure{reportOf(finding, shrunk), writeReproducer(shrunk.small.program),
                 ir::toText(shrunk.small.program), shrunk.small.inputs};
}

std::optional<std::string> Diagnosis::findFirstNan(size_t function,
                                                   std::span<const HostTensor> inputs) const {
  std::optional<std::string> found;
  auto look = [&](const std::string& place, const HostTensor& tensor) {
    if (const std::optional<size_t> element = found ? std::nullopt : firstNanIn(tensor)) {
      const Shape shape(tensor.shape.begin(), tensor.shape.end());
      found = fmt::format("{}, at element {} of {}", place,
                          toString(delinearize(static_cast<int64_t>(*element), shape)),
                          typeText(tensor.type, tensor.shape));
    }
  };
  for (auto [i, input] : llvm::enumerate(inputs)) look(inputText(signatures()[function], i), input);
  reference::Interpreter(state_->program, state_->options.parameters)
      .call(function, inputs, [&](mlir::Value value, const HostTensor& tensor, const auto&) {
        look(ir::describe(value.getLoc()), tensor);
      });
  return found;
}

}  // namespace ingot
