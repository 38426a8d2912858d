#include "compiler/optimize/along_channels.h"

#include "compiler/ir/rewriting.h"
#include "compiler/optimize/memory_order.h"
#include "compiler/optimize/packing.h"

namespace ingot {
namespace {

using Loads = llvm::SmallVector<ir::LoadOp>;

constexpr double kFewChannels = 8;

/// Those of an interpolation at places that are data, if they are worth a copy of the image.
Loads samplesOf(ir::MapOp map) {
  constexpr double kReadsToCopy = 2;
  Indices places;
  for (ir::LetOp let : map.getBody().getOps<ir::LetOp>()) places.push_back(let.getVariable());
  auto isData = [&](const Dim& index) {
    return llvm::any_of(places, [&](const Dim& place) { return index.dependsOn(place); });
  };
  Loads taps;
  for (ir::LoadOp load : ir::loadsOf(map))
    if (llvm::count_if(load.getIndices(), isData) > 1) taps.push_back(load);
  if (taps.size() < 2) return {};
  const double reads = ir::estimateCount(ir::shapeOf(map.getResult(0))) * taps.size();
  return reads >= kReadsToCopy * ir::estimateCount(ir::shapeOf(taps[0].getSource())) ? taps
                                                                                     : Loads();
}

/// Those of a pool with padding at the ends of rows of dynamic length. Each vector along such a row
/// would work out its masks, and the row may be shorter than one.
Loads paddedWindowsOf(ir::MapOp map) {
  const ArrayRef<Dim> shape = ir::shapeOf(map.getResult(0));
  if (shape.size() < 3 || shape.back().isConstant()) return {};
  const Dim column = axesOf(shape).back();
  Loads taps;
  for (ir::LoadOp load : ir::loadsOf(map)) {
    const Access tap = Access::of(load);
    auto loop = load->getParentOfType<ir::LoopOp>();
    if (loop && tap.isGuardedAlong(column) && !tap.indices.empty() &&
        tap.indices.back().dependsOn(column) && tap.indices.back().dependsOn(loop.getVariable()))
      taps.push_back(load);
  }
  return taps;
}

/// Whether the last axis is short and fills no whole vectors, and all that moves with it goes on
/// along the axis before.
bool endsInRaggedGroups(ir::MapOp map, int64_t lanes) {
  constexpr int64_t kLongestGroup = 64;
  const ArrayRef<Dim> shape = ir::shapeOf(map.getResult(0));
  const Indices axes = axesOf(shape);
  const int64_t length = shape.back().constant().value_or(0);
  return length > 1 && length <= kLongestGroup && length % lanes != 0 &&
         llvm::all_of(ir::loadsOf(map), [&](ir::LoadOp load) {
           const Access access = Access::of(load);
           return !access.dependsOn(axes.back()) ||
                  strideOf(access.position(), axes.end()[-2]) == shape.back();
         });
}

}  // namespace

std::optional<size_t> readAlongChannels(Lowering& lowering, ir::MapOp map) {
  Loads taps = samplesOf(map);
  if (taps.empty() && lowering.target.cpu) taps = paddedWindowsOf(map);
  if (taps.empty()) return std::nullopt;
  const ArrayRef<Dim> shape = ir::shapeOf(map.getResult(0));
  const Indices axes = axesOf(shape);
  for (size_t i = axes.size(); i-- > 0;) {
    auto suits = [&](ir::LoadOp load) {
      const Access access = Access::of(load);
      return llvm::is_contained(taps, load)
                 ? access.soleIndexOf(axes[i]) && !access.isGuardedAlong(axes[i])
                 : !access.dependsOn(axes[i]);
    };
    if (shape[i].constant().value_or(0) < kFewChannels || !llvm::all_of(ir::loadsOf(map), suits))
      continue;
    for (ir::LoadOp tap : taps) withColumnLast(lowering, Access::of(tap), axes[i]).assignTo(tap);
    return i;
  }
  return std::nullopt;
}

void tabulateGroups(Lowering& lowering, ir::MapOp map) {
  constexpr double kReadsToPay = 32;
  const ArrayRef<Dim> shape = ir::shapeOf(map.getResult(0));
  if (!lowering.target.cpu || shape.size() < 2 || ir::hasControl(map) ||
      !map.getBody().getOps<ir::LetOp>().empty())
    return;
  const Indices axes = axesOf(shape);
  const Dim &channel = axes.back(), &group = axes.end()[-2];
  const bool isRagged = endsInRaggedGroups(map, lowering.target.columnMultiple(ElementType::F32));
  lowering.moveTo(map);
  for (ir::LoadOp load : ir::loadsOf(map)) {
    const Access access = Access::of(load);
    double reads = 1;
    for (auto [axis, size] : llvm::zip(axes, shape.drop_back()))
      if (!access.dependsOn(axis)) reads *= estimate(size);
    const bool isByGroup = access.dependsOn(channel) ? divisorOf(access.position(), channel) > 1
                                                     : isRagged && access.dependsOn(group);
    // The table is filled even if the map is empty, so the load must be in range by itself.
    if (!isByGroup || reads < kReadsToPay || !access.isInRange()) continue;
    const Access table = tabulate(
        lowering.builder, shape, shape.size(), {access, Access{map.getResult(0), {channel}}},
        [&](const Indices& at) { return access.at(at).load(lowering.builder); });
    table.source.getDefiningOp<ir::MapOp>().setRole(ir::MapRole::Packing);
    table.assignTo(load);
  }
}

}  // namespace ingot
