#include "compiler/codegen/cpu/fallback.h"

#include "compiler/codegen/contraction.h"
#include "compiler/codegen/cpu/library_calls.h"
#include "compiler/codegen/cpu/staged.h"

namespace ingot::cpu {
namespace {

using codegen::Statement;
using Kind = Statement::Kind;

/// Less work than this takes no longer than a dispatch.
constexpr double kFewOperations = 256;

}  // namespace

std::string fallbackOf(const codegen::Kernel& kernel, const Schedule& schedule,
                       const CpuTarget& target) {
  if (!schedule.stages.empty()) {
    for (auto [stage, own] : llvm::zip(stagesOf(kernel), schedule.stages))
      if (std::string reason = fallbackOf(stage, own, target); !reason.empty()) return reason;
    return {};
  }
  bool branches = false;
  std::set<std::string_view> called;
  codegen::forEachStatement(kernel.body, [&](const Statement& s) {
    branches |= s.kind == Kind::If || s.kind == Kind::While;
    if (s.kind == Kind::Apply && callsLibrary(s.primitive, kernel.types[s.results[0]], target))
      called.insert(nameOf(s.primitive));
  });
  if (estimate(countOperations(kernel) + product(kernel.domain)) < kFewOperations && !branches)
    return {};
  if (!called.empty())
    return fmt::format("calls the C library for each {}", fmt::join(called, " and "));
  if (schedule.lanes == 1 && schedule.vectorLoops.empty())
    return branches ? "no vectors: it branches on its data"
                    : "no vectors: neighbouring elements are far apart or depend on each other";
  const std::optional<codegen::Contraction> contraction = codegen::Contraction::of(kernel);
  if (contraction && schedule.lanes == 1 && !schedule.dotLoop &&
      estimate(contraction->rows(kernel)) > 1)
    return "no tiles: no operand lies along an axis of the result";
  return {};
}

}  // namespace ingot::cpu
