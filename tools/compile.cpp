// `ingot compile`.
#include "tools/commands.h"
#include "tools/output_files.h"

namespace ingot::tools {

int compileCommand(const ProgramOptions& options, const std::string& output) {
  const Source source = readSource(options.path);
  const runtime::Parameters parameters = openParameters(options.parameters);
  checkOutputPath(output);
  CompileOptions compile = options.compile;
  std::vector<format::ConstantT> embedded;
  if (!options.parameters.empty())
    compile.embedded = [&](const format::ConstantT& parameter) {
      return parameters.findMapped(embedded.emplace_back(parameter));
    };
  const std::vector<Bytes> module = compileModel(source, compile);
  parameters.refuseUnusedFiles(embedded);
  writeFiles({{output, module}});
  return kSuccess;
}

}  // namespace ingot::tools
