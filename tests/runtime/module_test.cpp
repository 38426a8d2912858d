// Loading module files: whole ones, damaged ones, and those made for another machine.
#include "runtime/module.h"

#include <xxhash.h>

#include "format/file_header.h"
#include "runtime/instance.h"
#include "tests/runtime/expect_error.h"
#include "tests/runtime/module_writer.h"

namespace ingot::runtime {
namespace {

using format::Opcode;

std::shared_ptr<const Module> load(std::string file) {
  return Module::load(Bytes::holding(std::move(file)), "sample");
}

std::string sampleFile() { return std::string(sampleModule().file().text()); }

void startChanged(const std::function<void(ModuleWriter&)>& change) {
  ModuleWriter module = sampleModule();
  change(module);
  const Instance instance(Module::load(module.file(), "sample"));
}

TEST(Module, RefusesAFileThatIsCutShortAnywhere) {
  const std::string file = sampleFile();
  for (size_t size = 1; size < file.size(); size += size < 100 ? 1 : 37)
    EXPECT_ERROR(load(file.substr(0, size)), "'sample' is cut short");
  EXPECT_ERROR(load(""), "is empty");
}

TEST(Module, NeverGivesAWrongResultAfterAByteChanges) {
  const std::string file = sampleFile();
  size_t refused = 0;
  for (size_t i = 0; i < file.size(); ++i) {
    std::string damaged = file;
    damaged[i] ^= 0x10;
    try {
      Instance instance(load(damaged), {.threads = 1});
      EXPECT_EQ(numbersOf(instance.call(Lookup, {{tensorOf({0, 1, 2})}})[0]),
                Numbers({10, 20, 30}));
    } catch (const Error&) {
      ++refused;
    }
  }
  // The rest is padding.
  EXPECT_GT(refused, 1000);
}

TEST(Module, RefusesNumbersThatAreNotAligned) {
  std::string file = sampleFile();
  auto& header = *reinterpret_cast<format::FileHeader*>(file.data());
  const char* metadata = file.data() + sizeof(header);
  const format::Function* function =
      format::GetModule(metadata)->variants()->Get(0)->functions()->Get(Chain);
  auto word = [&](const uint8_t* place) -> uint32_t& {
    return *reinterpret_cast<uint32_t*>(&file[reinterpret_cast<const char*>(place) - file.data()]);
  };
  // The vector now starts at its first element, whose low half is then its length.
  word(function->registers()->Data()) = 1;
  word(reinterpret_cast<const flatbuffers::Table*>(function)->GetAddressOf(
      format::Function::VT_REGISTERS)) += 4;
  header.metadataChecksum = XXH3_64bits(metadata, header.metadataSize);
  EXPECT_ERROR(load(file), "its metadata is malformed");
}

TEST(Module, NamesOtherKindsOfFile) {
  EXPECT_ERROR(load("func.func @main() { return }"), "not an Ingot module");
  EXPECT_ERROR(load(std::string("\x10\0\0\0IREE", 8) + "and the rest"), "compiled by IREE");
  std::string newer = sampleFile();
  newer[offsetof(format::FileHeader, version)] = 99;
  EXPECT_ERROR(load(newer), "has format version 99");
}

TEST(Module, RefusesIndicesOutOfRangeWhenItLoads) {
  const auto with = [](Opcode opcode, uint32_t a, uint32_t b) {
    startChanged([&](ModuleWriter& module) {
      module.variant().functions[Chain]->instructions.emplace_back(opcode, a, b, 0);
    });
  };
  EXPECT_ERROR(with(Opcode::Copy, 0, 999), "register 999 is out of range");
  EXPECT_ERROR(with(Opcode::Release, 999, 0), "slot 999 is out of range");
  EXPECT_ERROR(with(Opcode::Constant, 0, 999), "constant 999 is out of range");
  EXPECT_ERROR(with(Opcode::GetGlobal, 0, 999), "global 999 is out of range");
  EXPECT_ERROR(with(Opcode::Dispatch, 999, 0), "dispatch 999 is out of range");
  EXPECT_ERROR(with(Opcode::Jump, 999, 0), "jump target 999 is out of range");
  EXPECT_ERROR(with(static_cast<Opcode>(999), 0, 0), "opcode 999 is unknown");
  EXPECT_ERROR(startChanged([](auto& module) { module.variant().kernels[0]->entry = 999; }),
               "kernel entry 999");
  EXPECT_ERROR(startChanged([](auto& module) { module.metadata().constants[0]->size = -1; }),
               "a constant is out of range");
}

TEST(Module, ForAnotherCpuGetsAnError) {
  EXPECT_ERROR(startChanged([](auto& module) { module.variant().cpu->features = {"avx9000"}; }),
               "needs features that this one lacks (avx9000)");
  EXPECT_ERROR(startChanged([](auto& module) { module.variant().cpu->architecture = "vax"; }),
               "was compiled for vax");
  EXPECT_ERROR(startChanged([](auto& module) { module.variant().target = "abacus"; }),
               "has no code for cpu");
}

TEST(Module, RefusesGpuKernelsThatAreNotDescribedInFull) {
  const auto with = [](const std::function<void(format::VariantT&)>& change) {
    ModuleWriter module = sampleModule("cuda");
    change(module.variant());
    Module::load(module.file(), "sample");
  };
  EXPECT_ERROR(with([](auto& variant) { variant.gpu = nullptr; }), "the code for cuda is missing");
  EXPECT_ERROR(with([](auto& variant) { variant.kernels[0]->entry = 1; }),
               "shader 1 is out of range");
  EXPECT_ERROR(with([](auto& variant) { variant.kernels[0]->writes = {}; }),
               "not described in full");
  EXPECT_ERROR(with([](auto& variant) { variant.kernels[0]->writes[0] = true; }),
               "writes what a dispatch only lets it read");
}

TEST(Module, MayImportOnlyTheListedFunctions) {
  const auto importing = [](const std::string& name) {
    startChanged([&](ModuleWriter& module) {
      module.variant().cpu->imports.push_back(
          std::make_unique<format::ImportT>(format::ImportT{.name = name, .offset = 8}));
    });
  };
  EXPECT_NO_THROW(importing("expf"));
  EXPECT_ERROR(importing("fopen"), "calls 'fopen', which this runtime lacks");
}

}  // namespace
}  // namespace ingot::runtime
