#include "format/custom_ops.h"

#include <map>
#include <mutex>

namespace ingot {
namespace {

struct Registry {
  std::mutex mutex;
  /// By their names and targets.
  std::map<std::pair<std::string, std::string>, std::shared_ptr<const CustomOp>> ops;
};

/// It is never destroyed, since threads may be in calls while the process exits.
Registry& registry() {
  static auto* const kRegistry = new Registry;
  return *kRegistry;
}

}  // namespace

void registerCustomOp(const std::string& name, CustomOp op) {
  const std::pair key(name, op.target);
  const std::scoped_lock lock(registry().mutex);
  if (op.function)
    registry().ops[key] = std::make_shared<CustomOp>(std::move(op));
  else
    registry().ops.erase(key);
}

std::shared_ptr<const CustomOp> findCustomOp(std::string_view name, std::string_view target) {
  const std::scoped_lock lock(registry().mutex);
  for (const std::string_view where : {target, std::string_view()})
    if (const auto found = registry().ops.find({std::string(name), std::string(where)});
        found != registry().ops.end())
      return found->second;
  return nullptr;
}

}  // namespace ingot
