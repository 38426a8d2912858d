// `ingot compile`.
#include "tools/commands.h"
#include "tools/output_files.h"
#include "tools/progress_line.h"

namespace ingot::tools {
namespace {

/// The object, and beside it the header.
std::vector<OutputFile> objectFiles(const Source& source, CompileOptions options,
                                    const ProductOptions& product) {
  std::filesystem::path header = product.output;
  if (product.output == "-" || header.extension() == ".h")
    fail("an object needs a file such as model.o, beside which its header goes");
  checkOutputPath(header.replace_extension(".h").string());
  ProgressLine line("compiling");
  options.progress = std::bind_front(&ProgressLine::show, &line);
  CompiledObject object = compileObject(source, options, {header.stem().string(), product.bounds});
  line.clear();
  fmt::print(stderr, "{}\n", object.report);
  return {{product.output, {Bytes::holding(std::move(object.object))}},
          {header.string(), {Bytes::holding(std::move(object.header))}}};
}

}  // namespace

int compileCommand(const ProgramOptions& options, const ProductOptions& product) {
  if (!product.isObject && !product.bounds.empty()) fail("--bound is for --emit=object");
  const Source source = readSource(options.path);
  const runtime::Parameters parameters = openParameters(options.parameters);
  checkOutputPath(product.output);
  CompileOptions compile = options.compile;
  std::vector<format::ConstantT> embedded;
  if (!options.parameters.empty())
    compile.embedded = [&](const format::ConstantT& parameter) {
      return parameters.findMapped(embedded.emplace_back(parameter));
    };
  const std::vector<OutputFile> files =
      product.isObject ? objectFiles(source, compile, product)
                       : std::vector<OutputFile>{{product.output, compileModel(source, compile)}};
  parameters.refuseUnusedFiles(embedded);
  writeFiles(files);
  return kSuccess;
}

}  // namespace ingot::tools
