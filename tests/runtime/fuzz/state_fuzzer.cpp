// Loads any bytes as a saved state, with valid checksums of its metadata and without.
#include <cstring>

#include "format/file_header.h"
#include "runtime/saved_state.h"
#include "tests/runtime/module_writer.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ingot;
  static runtime::Instance instance(runtime::Module::load(runtime::statefulModule().file(), "own"),
                                    {.threads = 1});
  auto load = [](const Bytes& file) {
    try {
      runtime::loadState(instance, file);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is fine.
    }
  };
  const Bytes file(nullptr, data, size);
  load(file);
  format::FileHeader header;
  if (size < sizeof(header)) return 0;
  std::memcpy(&header, data, sizeof(header));
  std::string fresh(
      runtime::moduleFile(file.text().substr(sizeof(header), header.metadataSize),
                          file.text().substr(std::min<size_t>(header.dataOffset, size)))
          .text());
  std::ranges::copy(format::kStateMagic, fresh.begin());
  load(Bytes::holding(std::move(fresh)));
  return 0;
}
