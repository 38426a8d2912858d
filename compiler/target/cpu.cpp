#include "compiler/target/cpu.h"

#include <mutex>

#include <llvm/ADT/StringExtras.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>

#include "format/cpu_abi.h"
#include "format/error.h"

namespace ingot {
namespace {

using enum Primitive;

llvm::ArrayRef<Architecture> architectures() {
#define INGOT_ITEM(name) name,
  // clang-format off
  auto x86 = [](const char* triple) -> Architecture {
    return {.triple = triple,
            .plainCpu = "x86-64",
            .features = {INGOT_X86_FEATURES(INGOT_ITEM)},
            .isas = {{"avx512bw", 64, true, {12, 12, 8, 6}, {7, 2}},
                     {"avx2", 32, true, {10, 6}, {7, 1}},
                     {"", 16, false, {8, 5}, {7, 1}}},
            .dots = {{Dot2I16, ""}, {Dot4I8, "avxvnni"}, {Dot4I8, "avx512vnni"},
                     {Dot2Bf16, "avx512bf16"}}};
  };
  // A core without vectors computes two lanes one after the other.
  const Isa scalars = {"", 8, false, {2}, {1, 1}};
  static const std::vector<Architecture> kAll = {
      x86("x86_64-unknown-linux-gnu"),
      x86("x86_64-pc-windows-elf"),
      // Apple's systems and Android keep x18 for themselves.
      {.triple = "aarch64-unknown-linux-gnu",
       .plainCpu = "generic",
       .baseline = "+neon,+reserve-x18",
       .features = {INGOT_AARCH64_FEATURES(INGOT_ITEM)},
       .isas = {{"", 16, false, {12, 12, 8, 6}, {7, 2}}},
       .dots = {{Dot4I8, "dotprod"}, {Dot4I8, "i8mm"}, {Dot2Bf16, "bf16"}}},
      // A vector is a pair of registers of the shortest length that V allows.
      {.triple = "riscv64-unknown-linux-gnu",
       .plainCpu = "generic-rv64",
       .baseline = "+m,+a,+f,+d,+c",
       .assumed = "+v",
       .abi = "lp64d",
       .features = {INGOT_RISCV_FEATURES(INGOT_ITEM)},
       .isas = {{"v", 32, true, {10, 6}, {7, 1}},
                {"", 16, false, {5}, {4, 1}}}},
      // Engines on x86-64 have 16 registers, and keep some.
      {.triple = "wasm32-unknown-emscripten",
       .plainCpu = "mvp",
       .baseline = "+simd128,+sign-ext,+nontrapping-fptoint,+mutable-globals,+bulk-memory",
       .isas = {{"", 16, false, {8, 4}, {7, 1}}},
       .dots = {{Dot2I16, ""}}},
      // Helium has eight registers. The DSP extension multiplies pairs of halves.
      {.triple = "thumb-unknown-none-eabi",
       .plainCpu = "cortex-m4",
       .features = {"mve", "mve.fp", "dsp", "vfp2sp", "fp64", "fpregs"},
       .isas = {{"mve", 16, true, {4, 2}, {2, 1}}, scalars},
       .dots = {{Dot2I16, "dsp"}},
       .isBare = true},
      {.triple = "riscv32-unknown-none-elf",
       .plainCpu = "generic-rv32",
       .assumed = "+m,+c",
       .features = {"m", "c", "f", "d", "zba", "zbb"},
       .isas = {scalars},
       .isBare = true},
  };
  // clang-format on
#undef INGOT_ITEM
  return kAll;
}

const llvm::Target& backEndOf(const Architecture& architecture) {
  static std::once_flag once;
  std::call_once(once, [] {
#define INGOT_INITIALIZE(name)        \
  LLVMInitialize##name##TargetInfo(); \
  LLVMInitialize##name##Target();     \
  LLVMInitialize##name##TargetMC();   \
  LLVMInitialize##name##AsmPrinter();
    INGOT_INITIALIZE(X86)
    INGOT_INITIALIZE(AArch64)
    INGOT_INITIALIZE(ARM)
    INGOT_INITIALIZE(RISCV)
    INGOT_INITIALIZE(WebAssembly)
#undef INGOT_INITIALIZE
    // It would give each row's address a counter of its own, where one index serves them all.
    llvm::cl::getRegisteredOptions().lookup("disable-lsr")->addOccurrence(0, "", "true");
    // It regroups a tile's integer sums, whose terms then wait on the stack.
    llvm::cl::getRegisteredOptions().lookup("x86-machine-combiner")->addOccurrence(0, "", "false");
  });
  std::string error;
  return *llvm::TargetRegistry::lookupTarget(llvm::Triple(architecture.triple), error);
}

const Architecture& architectureOf(const std::string& name) {
  const llvm::Triple triple(llvm::Triple::normalize(name));
  const Architecture* found = llvm::find_if(architectures(), [&](const Architecture& each) {
    const llvm::Triple own(each.triple);
    return own.getArch() == triple.getArch() && own.isOSWindows() == triple.isOSWindows();
  });
  if (found == architectures().end())
    fail(
        "there is no code generator for '{}'; use x86_64, x86_64-windows, aarch64, riscv64, "
        "wasm32, thumb or riscv32",
        name);
  return *found;
}

/// Floats are passed in a microcontroller's float registers, unless the triple ends in `eabi`.
void chooseConventions(CpuTarget& cpu, const std::string& name) {
  const llvm::Triple given(llvm::Triple::normalize(name));
  cpu.objectTriple = cpu.architecture->triple;
  cpu.abi = cpu.architecture->abi;
  if (given.isOSWindows())
    cpu.objectTriple = name.ends_with("msvc") ? "x86_64-pc-windows-msvc" : "x86_64-w64-windows-gnu";
  if (given.isOSDarwin()) cpu.objectTriple = cpu.architecture->name() + "-apple-macos11";
  if (cpu.is("thumb") && cpu.has("fpregs") && !name.ends_with("eabi")) cpu.objectTriple += "hf";
  if (cpu.is("riscv32")) cpu.abi = cpu.has("d") ? "ilp32d" : cpu.has("f") ? "ilp32f" : "ilp32";
}

/// Those of the architecture's optional features that `cpu` has after `changes`.
std::vector<std::string> featuresOf(const Architecture& architecture, const std::string& cpu,
                                    llvm::StringRef changes) {
  auto describe = [&](const std::string& name) {
    return std::unique_ptr<llvm::MCSubtargetInfo>(
        backEndOf(architecture).createMCSubtargetInfo(llvm::Triple(architecture.triple), name, ""));
  };
  auto info = describe(architecture.plainCpu);
  if (!info->isCPUStringValid(cpu))
    fail(
        "the CPU '{}' is unknown for {}; use host, generic, or one of LLVM's names such as "
        "x86-64-v3 or neoverse-v1",
        cpu, architecture.name());
  info = describe(cpu);
  for (const llvm::StringRef item : llvm::split(changes, ',')) {
    auto isNamed = [&](const auto& known) { return known.Key == item.drop_front(); };
    if (item.empty()) continue;
    if ((item[0] != '+' && item[0] != '-') ||
        llvm::none_of(info->getAllProcessorFeatures(), isNamed))
      fail("the CPU feature '{}' is unknown for {}; write changes such as +avx2,-avx512f",
           item.str(), architecture.name());
    info->ApplyFeatureFlag(item);
  }
  std::vector<std::string> features;
  llvm::copy_if(architecture.features, std::back_inserter(features),
                [&](const std::string& name) { return info->checkFeatures("+" + name); });
  return features;
}

/// As changes. A virtual machine may lack what its CPU's name promises.
std::string featuresHere(const Architecture& architecture) {
  const llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
  std::string changes;
  for (const bool wanted : {true, false})
    for (const std::string& name : architecture.features)
      if (present.contains(name) && present.lookup(name) == wanted)
        changes += fmt::format("{}{},", wanted ? '+' : '-', name);
  return changes;
}

}  // namespace

bool CpuTarget::has(std::string_view feature) const {
  return feature.empty() || llvm::is_contained(features, feature);
}

const llvm::Target& CpuTarget::backEnd() const { return backEndOf(*architecture); }

CpuTarget chooseCpu(const CpuOptions& options) {
  const Architecture& here = architectureOf(llvm::sys::getProcessTriple());
  const Architecture& architecture = options.triple.empty() ? here : architectureOf(options.triple);
  const bool native = architecture.name() == here.name(), host = options.name == "host";
  CpuTarget cpu{&architecture, options.name};
  std::string changes;
  if (host || options.name == "generic") cpu.name = architecture.plainCpu;
  if (host && native) cpu.name = llvm::sys::getHostCPUName();
  if ((host && !native) || (architecture.isBare && options.name == "generic"))
    changes = architecture.assumed + ",";
  if (native && (host || options.features == "host")) changes = featuresHere(architecture);
  if (options.features != "host") changes += options.features;
  cpu.features = featuresOf(architecture, cpu.name, changes);
  chooseConventions(cpu, options.triple.empty() ? llvm::sys::getProcessTriple() : options.triple);

  cpu.isa =
      &*llvm::find_if(architecture.isas, [&](const Isa& isa) { return cpu.has(isa.feature); });
  for (const auto& [dot, feature] : architecture.dots)
    if (cpu.has(feature) && !cpu.has("mve")) cpu.dots.push_back(dot);
  cpu.hasWholeDot4 = cpu.has("avxvnni") || cpu.has("avx512vnni") || cpu.has("i8mm");
  cpu.hasSaturatingDot4 = cpu.has("avx2");
  cpu.fusesMulAdd = cpu.is("x86_64") ? cpu.has("fma") : !cpu.is("wasm32") && !architecture.isBare;
  cpu.hasSlowMasks = !cpu.isa->hasMasks || cpu.name == "znver1";
  // A Zen 4 does 512 bits in two halves.
  cpu.multiplierLanes = cpu.isa->lanes(ElementType::F32);
  if (cpu.name == "znver4") cpu.multiplierLanes = std::min<int64_t>(cpu.multiplierLanes, 8);
  // Intel's does, and nearly all other names of x86 processors are Intel's.
  cpu.wantsManyStreams =
      cpu.is("x86_64") && !cpu.name.starts_with("znver") && !cpu.name.starts_with("x86-64");
  cpu.keepsUpWithSweeps = cpu.name == "znver5";
  if (cpu.wantsManyStreams || cpu.name == "znver5") cpu.streamsOfReduction = 32;
  if (cpu.wantsManyStreams) cpu.streamsOfGemv = 32;
  // No less than the last cache, which can take stores twice as fast as memory. It is not measured
  // on other processors.
  if (cpu.name.starts_with("znver"))
    cpu.bytesToBypassCaches = cpu.name == "znver1" || cpu.name == "znver2" ? 20 << 20 : 32 << 20;
  // A Zen 5's is slower than a load for each lane, but has more cache misses under way.
  if (cpu.name == "znver5" && cpu.has("avx512bw")) cpu.bytesToGather = 768 << 10;
  return cpu;
}

}  // namespace ingot
