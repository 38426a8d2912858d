// What differs between processors.
#include <array>
#include <cstdlib>

#include "format/error.h"
#include "runtime/system/host.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <xmmintrin.h>
#endif

namespace ingot::runtime {

#ifndef __x86_64__
namespace {

std::set<std::string_view> detectFeatures() { return featuresByTheSystem(); }

constexpr uint64_t kDefaultFloatMode = 0;

}  // namespace
#endif

#ifdef __x86_64__

namespace {

enum Register : uint8_t { Eax, Ebx, Ecx, Edx };

/// Bits of XCR0: the registers that the operating system saves on a context switch.
constexpr uint32_t kYmmState = 0x06;
constexpr uint32_t kZmmState = 0xe6;

struct Feature {
  std::string_view name;
  unsigned leaf, subleaf;
  Register word;
  unsigned bit;
  uint32_t state = 0;
};

constexpr auto kFeatures = std::to_array<Feature>({
    {"sse3", 1, 0, Ecx, 0},
    {"ssse3", 1, 0, Ecx, 9},
    {"sse4.1", 1, 0, Ecx, 19},
    {"sse4.2", 1, 0, Ecx, 20},
    {"popcnt", 1, 0, Ecx, 23},
    {"bmi", 7, 0, Ebx, 3},
    {"bmi2", 7, 0, Ebx, 8},
    {"lzcnt", 0x80000001, 0, Ecx, 5},
    {"fma", 1, 0, Ecx, 12, kYmmState},
    {"avx", 1, 0, Ecx, 28, kYmmState},
    {"f16c", 1, 0, Ecx, 29, kYmmState},
    {"avx2", 7, 0, Ebx, 5, kYmmState},
    {"avxvnni", 7, 1, Eax, 4, kYmmState},
    {"avx512f", 7, 0, Ebx, 16, kZmmState},
    {"avx512dq", 7, 0, Ebx, 17, kZmmState},
    {"avx512cd", 7, 0, Ebx, 28, kZmmState},
    {"avx512bw", 7, 0, Ebx, 30, kZmmState},
    {"avx512vl", 7, 0, Ebx, 31, kZmmState},
    {"avx512vbmi", 7, 0, Ecx, 1, kZmmState},
    {"avx512vnni", 7, 0, Ecx, 11, kZmmState},
    {"avx512bf16", 7, 1, Eax, 5, kZmmState},
});

bool cpuidBit(const Feature& feature) {
  std::array<unsigned, 4> words{};
  __get_cpuid_count(feature.leaf, feature.subleaf, &words[Eax], &words[Ebx], &words[Ecx],
                    &words[Edx]);
  return (words[feature.word] >> feature.bit & 1) != 0;
}

std::set<std::string_view> detectFeatures() {
  uint32_t state = 0;
  if (cpuidBit({"osxsave", 1, 0, Ecx, 27})) asm volatile("xgetbv" : "=a"(state) : "c"(0) : "edx");
  std::set<std::string_view> names;
  for (const Feature& feature : kFeatures)
    if ((state & feature.state) == feature.state && cpuidBit(feature)) names.insert(feature.name);
  return names;
}

constexpr uint64_t kDefaultFloatMode = 0x1f80;
constexpr uint64_t kExceptionFlags = 0x3f;
uint64_t floatMode() { return _mm_getcsr() & ~kExceptionFlags; }
void setFloatMode(uint64_t mode) { _mm_setcsr(mode); }

}  // namespace

void spinPause() { _mm_pause(); }
#ifdef _WIN32
std::string_view cpuArchitecture() { return "x86_64-windows"; }
#else
std::string_view cpuArchitecture() { return "x86_64"; }
#endif

#elif defined(__aarch64__)

namespace {

uint64_t floatMode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void setFloatMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }

}  // namespace

void spinPause() { asm volatile("isb"); }
std::string_view cpuArchitecture() { return "aarch64"; }

#elif defined(__riscv) && __riscv_xlen == 64

namespace {

uint64_t floatMode() {
  uint64_t mode = 0;
  asm volatile("frrm %0" : "=r"(mode));
  return mode;
}
void setFloatMode(uint64_t mode) { asm volatile("fsrm %0" : : "r"(mode)); }

}  // namespace

/// The instruction `pause`, which a core that does not know it takes for a fence of nothing.
void spinPause() { asm volatile(".4byte 0x0100000F"); }
std::string_view cpuArchitecture() { return "riscv64"; }

#elif defined(__wasm32__)

namespace {

uint64_t floatMode() { return kDefaultFloatMode; }
void setFloatMode(uint64_t) {}

}  // namespace

void spinPause() {}
std::string_view cpuArchitecture() { return "wasm32"; }

#else
#error "The runtime supports x86-64, AArch64, RISC-V 64 and wasm32"
#endif

bool cpuHasFeature(std::string_view llvmName) {
  if (const char* given = std::getenv("INGOT_CPU_FEATURES"))
    for (const char sign : {'+', '-'})
      if (fmt::format(",{},", given).find(fmt::format(",{}{},", sign, llvmName)) !=
          std::string::npos)
        return sign == '+';
  [[clang::no_destroy]] static const std::set<std::string_view> kPresent = detectFeatures();
  return kPresent.contains(llvmName);
}

DefaultFloatMode::DefaultFloatMode() : saved_(floatMode()) {
  if (saved_ != kDefaultFloatMode) setFloatMode(kDefaultFloatMode);
}

DefaultFloatMode::~DefaultFloatMode() {
  if (saved_ != kDefaultFloatMode) setFloatMode(saved_);
}

}  // namespace ingot::runtime
