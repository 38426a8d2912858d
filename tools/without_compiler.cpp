// Takes the compiler's place in the small `ingot`, which only runs and inspects modules.
#include "compiler/diagnose/diagnosis.h"
#include "compiler/diagnose/named_weights.h"
#include "compiler/import/supported_ops.h"
#include "runtime/system.h"
#include "tools/commands.h"
#include "tools/values/npz.h"

namespace ingot {
namespace {

[[noreturn]] void refuse() {
  fail("this build of ingot has no compiler; make a module with `ingot compile --triple={}`",
       runtime::cpuArchitecture());
}

[[noreturn]] void refuseNpz() { fail("this small build of ingot has no .npz archives; use .npy"); }

}  // namespace

struct InterpretedModel::State {};
InterpretedModel::InterpretedModel(const Source&, const ImportOptions&, ParameterLookup) {
  refuse();
}
InterpretedModel::~InterpretedModel() = default;
// NOLINTBEGIN(readability-convert-member-functions-to-static)
const std::vector<format::SignatureT>& InterpretedModel::signatures() const { refuse(); }
std::vector<HostTensor> InterpretedModel::call(size_t, std::span<const HostTensor>) { refuse(); }
void InterpretedModel::seed(uint64_t) { refuse(); }
// NOLINTEND(readability-convert-member-functions-to-static)

std::vector<Bytes> compileOrReport(const Source&, const CompileOptions&) { refuse(); }
CompiledObject compileObject(const Source&, const CompileOptions&, const ObjectOptions&) {
  refuse();
}
std::vector<format::ConstantT> namedWeightsOf(const Source&, const ImportOptions&) { refuse(); }
std::vector<std::string> supportedOps() { refuse(); }
std::string saveCrashedCompilation(std::string_view) { return {}; }

std::vector<tools::NpzArray> tools::readNpz(const Bytes&) { refuseNpz(); }
Bytes tools::writeNpz(const std::vector<NpzArray>&) { refuseNpz(); }

int tools::verifyCommand(const ProgramOptions&, const CallOptions&, bool) { refuse(); }
int tools::reduceCommand(const ProgramOptions&, const CallOptions&, const std::string&) {
  refuse();
}

}  // namespace ingot
