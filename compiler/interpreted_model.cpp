// Joins the importers to the reference interpreter.
#include "compiler/import/import.h"
#include "compiler/pipeline.h"
#include "reference/interpreter.h"

namespace ingot {

struct InterpretedModel::State {
  State(ir::Program imported, ParameterLookup parameters)
      : program(std::move(imported)), interpreter(program, std::move(parameters)) {}

  ir::Program program;
  reference::Interpreter interpreter;
};

InterpretedModel::InterpretedModel(const Source& source, const ImportOptions& options,
                                   ParameterLookup parameters)
    : state_(std::make_unique<State>(importModel(source, options), std::move(parameters))) {}

InterpretedModel::~InterpretedModel() = default;

const std::vector<format::SignatureT>& InterpretedModel::signatures() const {
  return state_->program.signatures;
}

std::vector<HostTensor> InterpretedModel::call(size_t function,
                                               std::span<const HostTensor> inputs) {
  return state_->interpreter.call(function, inputs);
}

void InterpretedModel::seed(uint64_t seed) { state_->interpreter.seed(seed); }

}  // namespace ingot
