#include "runtime/drivers/cpu/cpu_code.h"

#include <cmath>
#include <cstring>
#include <map>

#include "runtime/drivers/cpu/thread_pool.h"
#include "runtime/system.h"

#ifdef __wasm32__
// Only JavaScript can load code: web/src/kernels.js.
extern "C" {
[[clang::import_module("kernels")]] void linkKernels(const uint8_t* image, size_t size,
                                                     void* (*findImport)(const char* name));
[[clang::import_module("kernels")]] ingot::format::CpuKernel kernelAt(uint32_t entry);
}
#endif

#ifdef _WIN32
#include "runtime/system/ucrt.h"

/// Touches each page of a large stack frame in turn, as Windows requires.
extern "C" void ___chkstk_ms();
#endif

namespace ingot::runtime {
namespace {

template <typename Type>
void* addressOf(Type* function) {
  return reinterpret_cast<void*>(function);
}

void* importNamed(const std::string& name) {
  // clang-format off
  [[clang::no_destroy]] static const std::map<std::string_view, void*> kImports = {
#ifdef _WIN32
#define INGOT_UNARY(name) {#name, universalCFunction(#name)}, {#name "f", universalCFunction(#name "f")},
#define INGOT_BINARY INGOT_UNARY
#else
#define INGOT_UNARY(name) \
      {#name, addressOf<double(double)>(::name)}, {#name "f", addressOf(::name##f)},
#define INGOT_BINARY(name) \
      {#name, addressOf<double(double, double)>(::name)}, {#name "f", addressOf(::name##f)},
#endif
      INGOT_UNARY_IMPORTS(INGOT_UNARY)
      INGOT_BINARY_IMPORTS(INGOT_BINARY)
      {format::kPollImport, addressOf(ThreadPool::pollFromKernel)},
#ifdef _WIN32
      {"__chkstk", addressOf(___chkstk_ms)},
#endif
      {"memcpy", addressOf(::memcpy)},
      {"memmove", addressOf(::memmove)},
      {"memset", addressOf(::memset)},
  };
  // clang-format on
  const auto found = kImports.find(name);
  if (found == kImports.end())
    fail("the module calls '{}', which this runtime lacks; recompile the model", name);
  return found->second;
}

void checkProcessor(const format::CpuImageT& image) {
  if (image.architecture != cpuArchitecture())
    throw UnfitVariant(fmt::format(
        "the module was compiled for {}, and this machine is {}; recompile the model here",
        image.architecture, cpuArchitecture()));
  std::vector<std::string_view> missing;
  for (const std::string& feature : image.features)
    if (!cpuHasFeature(feature)) missing.push_back(feature);
  if (!missing.empty())
    throw UnfitVariant(fmt::format(
        "the module was compiled for the CPU '{}' and needs features that this one lacks ({}); "
        "recompile the model here, or with --cpu=generic",
        image.cpu, fmt::join(missing, ", ")));
}

}  // namespace

CpuCode::CpuCode(const format::VariantT& variant) : variant_(variant) {
  const format::CpuImageT& image = *variant.cpu;
  checkProcessor(image);
#ifdef __wasm32__
  linkKernels(image.bytes.data(), image.bytes.size(),
              [](const char* name) { return importNamed(name); });
  for (const auto& kernel : variant.kernels) kernels_.push_back(kernelAt(kernel->entry));
#else
  std::vector<uint8_t> code = image.bytes;
  for (const auto& import : image.imports) {
    const auto address = reinterpret_cast<uintptr_t>(importNamed(import->name));
    std::memcpy(code.data() + import->offset, &address, sizeof(address));
  }
  code_ = mapExecutable(code);
  for (const auto& kernel : variant.kernels)
    kernels_.push_back(
        reinterpret_cast<format::CpuKernel>(const_cast<std::byte*>(code_.data() + kernel->entry)));
#endif
}

void CpuCode::failWith(size_t kernel, int32_t status) const {
  const format::KernelT& failed = *variant_.kernels[kernel];
  if (status > 0 && status <= failed.errors.size()) throw Error(failed.errors[status - 1]);
  fail("kernel '{}' failed with status {}", failed.name, status);
}

}  // namespace ingot::runtime
