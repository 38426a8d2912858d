#include "runtime/drivers/gpu/backend.h"

#include <algorithm>

#include "format/error.h"

namespace ingot::runtime::gpu {

std::vector<Declaration> declarationsOf(const format::KernelT& kernel) {
  std::vector<Declaration> declarations;
  if (!kernel.errors.empty()) declarations.push_back({format::gpu::kStatusArgument, true});
  for (uint32_t i = 0; i < kernel.bindings; ++i)
    declarations.push_back({format::gpu::kFirstBindingArgument + i, kernel.writes[i]});
  return declarations;
}

bool needs(const format::VariantT& variant, std::string_view feature) {
  return std::ranges::count(variant.gpu->features, feature) > 0;
}

void failUnfit(std::string_view need, const Properties& device) {
  throw UnfitVariant(
      fmt::format("the module needs {}, which this device lacks: {}", need, device.description));
}

void failToCompile(std::string_view compiler, std::string_view log) {
  constexpr size_t kMaxLogBytes = 1500;
  log = log.substr(0, kMaxLogBytes);
  fail("{} refused the module's code: {}", compiler,
       log.substr(0, log.find_last_not_of("\n ") + 1));
}

}  // namespace ingot::runtime::gpu
