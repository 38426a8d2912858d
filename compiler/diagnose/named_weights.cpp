#include "compiler/diagnose/named_weights.h"

#include "compiler/diagnose/reproducer.h"
#include "compiler/import/import.h"
#include "compiler/package/parameters.h"

namespace ingot {

std::vector<format::ConstantT> namedWeightsOf(const Source& source, const ImportOptions& options) {
  const std::string_view text = source.bytes.text();
  ir::Program program =
      text.starts_with(kReproducerStart) ? readReproducer(text) : importModel(source, options);
  std::vector<format::ConstantT> weights;
  program.module->walk([&](ir::ParameterOp op) { weights.push_back(describeParameter(op)); });
  return weights;
}

}  // namespace ingot
