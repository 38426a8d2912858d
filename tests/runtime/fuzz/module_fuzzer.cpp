// Loads any bytes as a module file and as its metadata, and runs the host programs of what loads.
#include <algorithm>

#include "format/file_header.h"
#include "format/signature.h"
#include "runtime/instance.h"
#include "tests/runtime/module_writer.h"
#include "tests/runtime/separate_device.h"

namespace ingot::runtime {
namespace {

/// Runs no native code, but touches the ends of every range that a kernel could.
class DryDevice : public SeparateDevice {
 public:
  DryDevice() : SeparateDevice(1) { capacity = 1 << 18; }

  std::unique_ptr<Code> load(const format::VariantT&) override { return std::make_unique<Code>(); }

  void run(const CommandList& commands) override {
    for (const BufferRange& range : commands.bindings) {
      if (range.length == 0) continue;
      auto* bytes = static_cast<volatile char*>(range.handle) + range.offset;
      bytes[0] = bytes[range.length - 1];
    }
  }
};

/// A valid module may loop for ever.
bool mayLoop(const format::FunctionT& function) {
  for (size_t i = 0; i < function.instructions.size(); ++i)
    if (function.instructions[i].opcode() >= format::Opcode::Jump &&
        function.instructions[i].a() <= i)
      return true;
  return false;
}

void call(Instance& instance, size_t function) {
  std::vector<HostTensor> inputs;
  for (const auto& port : instance.module().signature(function).inputs) {
    HostTensor& input = inputs.emplace_back(port->type);
    for (const auto& each : port->shape) input.shape.push_back(each->size < 0 ? 2 : each->size);
    const size_t size = std::min<size_t>(denseByteSize(input.type, input.shape), 1 << 12);
    input.bytes = Bytes::holding(std::vector<char>(size));
  }
  instance.call(function, inputs);
}

void tryModule(const Bytes& file) try {
  const std::shared_ptr<const Module> module = Module::load(file, "fuzzed");
  for (const auto& signature : module->metadata().signatures) signatureText(*signature);
  for (const auto& variant : module->metadata().variants)
    if (variant->initializer && mayLoop(*variant->initializer)) return;
  Instance instance(std::make_shared<Executable>(module, std::make_shared<DryDevice>()));
  for (size_t i = 0; i < module->functionCount(); ++i)
    if (!mayLoop(*instance.variant().functions[i])) call(instance, i);
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is fine.
}

}  // namespace
}  // namespace ingot::runtime

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ingot::runtime;
  const ingot::Bytes file(nullptr, data, size);
  tryModule(file);
  // The checksum would hide the metadata from mutation, so a fresh header is put on.
  ingot::format::FileHeader header;
  if (size < sizeof(header)) return 0;
  std::memcpy(&header, data, sizeof(header));
  tryModule(moduleFile(file.text().substr(sizeof(header), header.metadataSize),
                       file.text().substr(std::min<size_t>(header.dataOffset, size))));
  return 0;
}
