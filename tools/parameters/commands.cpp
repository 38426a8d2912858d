// `ingot parameters list`, `convert` and `extract`.
#include "tools/commands.h"

#include "format/container.h"
#include "format/signature.h"
#include "tools/output_files.h"
#include "tools/parameters/weights_file.h"
#include "tools/report.h"

namespace ingot::tools {

int listParametersCommand(const std::string& file, bool json) {
  const WeightsFile weights = WeightsFile::read(file);
  Report tensors = Report::array(), metadata = Report::array();
  size_t total = 0;
  for (const runtime::ParameterEntry& entry : weights.entries) {
    const std::string type = entry.type ? std::string(nameOf(*entry.type)) : entry.foreignType;
    tensors.push_back(
        {{"name", entry.key}, {"type", type}, {"shape", entry.shape}, {"bytes", entry.size}});
    total += entry.size;
    const std::string kind = entry.type ? typeText(*entry.type, entry.shape)
                             : type.empty()
                                 ? "untyped"
                                 : fmt::format("{} {}", fmt::join(entry.shape, "x"), type);
    // As JSON, a name cannot hold control characters for the terminal.
    if (!json) fmt::print("{:>12}  {:24}  {}", entry.size, kind, jsonText(entry.key));
  }
  for (const runtime::ParameterFact& fact : weights.facts) metadata.push_back(fact.key);
  if (json)
    printJson({{"tensors", tensors}, {"metadata", metadata}});
  else
    fmt::print("{:>12}  bytes in {} tensors, with {} entries of metadata\n", total, tensors.size(),
               metadata.size());
  return kSuccess;
}

int convertParametersCommand(const std::string& file, const std::string& output,
                             bool dropsMetadata) {
  WeightsFile weights = WeightsFile::read(file);
  if (dropsMetadata) {
    weights.facts.clear();
    for (runtime::ParameterEntry& entry : weights.entries) entry.note = {};
  }
  writeFiles({{output, weights.write(output)}});
  return kSuccess;
}

int extractParametersCommand(const ProgramOptions& options, const std::string& output,
                             const std::string& module) {
  const auto source = loadModule(readSource(options.path), options.compile);
  format::ModuleT metadata = source->metadata();
  WeightsFile weights;
  for (size_t index = 0; index < metadata.constants.size(); ++index) {
    format::ConstantT& constant = *metadata.constants[index];
    if (!constant.key.empty()) continue;
    // The weights are packed for this module's kernels. With their checksums in their names, no
    // other module's file can be taken for theirs.
    constant.key = fmt::format("packed.{}.{:016x}", index, constant.checksum);
    const auto size = static_cast<int64_t>(constant.size);
    weights.entries.push_back(
        {constant.key, source->constant(index), constant.size, ElementType::I8, {size}});
    constant.offset = constant.checksum = 0;
    constant.port = std::make_unique<format::PortT>();
    constant.port->type = ElementType::I8;
    constant.port->shape.emplace_back(std::make_unique<format::DimensionT>())->size = size;
  }
  if (weights.entries.empty()) fail("'{}' holds no weights", options.path);
  for (const auto& variant : metadata.variants)
    if (variant->gpu)
      for (const auto& shader : variant->gpu->shaders)
        if (shader->repeats > 0) shader->code.clear();
  const std::vector<Bytes> none(metadata.constants.size());
  writeFiles(
      {{output, weights.write(output)}, {module, format::writeContainer({}, metadata, none)}});
  return kSuccess;
}

}  // namespace ingot::tools
