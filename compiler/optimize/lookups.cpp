#include "compiler/optimize/lookups.h"

#include "compiler/ir/rewriting.h"
#include "compiler/optimize/constness.h"
#include "compiler/optimize/encoding.h"
#include "compiler/optimize/value_range.h"

namespace ingot {
namespace {

/// A smaller table is not worth the arithmetic on its indices.
constexpr int64_t kLeastSharedBytes = 16 << 10;

/// The point of `domain` at which `access` reads the element at `position` of its source, if it
/// goes through all of them once. Axes that it does not move with are left at 0.
std::optional<Indices> pointOf(const Access& access, ArrayRef<Dim> domain, const Dim& position) {
  const Indices axes = axesOf(domain);
  Dim rest = recombine(access.position());
  std::map<int64_t, size_t> byStride;
  for (auto [i, axis] : llvm::enumerate(axes)) {
    if (axis == 0 || !rest.dependsOn(axis)) continue;
    const std::optional<Dim> stride = strideOf(rest, axis);
    if (!stride || !isStatic({*stride, domain[i]}) || !byStride.emplace(stride->value(), i).second)
      return std::nullopt;
    rest = rest - *stride * axis;
  }
  // The axes must be the digits of the position. Guards may only hide what lies beyond the source.
  Indices point(axes.size());
  int64_t covered = 1;
  for (const auto& [stride, i] : byStride) {
    if (stride != covered) return std::nullopt;
    point[i] = mod(floorDiv(position, stride), domain[i]);
    covered *= domain[i].value();
  }
  const ArrayRef<Dim> source = ir::shapeOf(access.source);
  auto isEnd = [&](const Dim& guard) { return guard == source[0] - 1 - access.indices[0]; };
  if (rest != 0 || covered < product(source).value() || !llvm::all_of(access.guards, isEnd))
    return std::nullopt;
  return point;
}

/// With the ops that it comes from, which are all fixed.
void moveBefore(mlir::Operation* op, mlir::Operation* reader) {
  if (op->getBlock() != reader->getBlock() || op->isBeforeInBlock(reader)) return;
  for (const mlir::Value input : ir::inputsOf(op)) moveBefore(input.getDefiningOp(), reader);
  op->moveBefore(reader);
}

/// The same element, from the last of a chain of reordered copies. None if that is not packed.
std::optional<Access> inPackedCopy(const Access& access, mlir::Block* block) {
  for (mlir::Operation* user : access.source.getUsers()) {
    auto load = mlir::dyn_cast<ir::LoadOp>(user);
    auto copy = mlir::dyn_cast<ir::MapOp>(user->getParentOp());
    if (!load || !copy || copy->getBlock() != block || copy.getNumResults() != 1 ||
        load.getCount() != 1 || copy.getBody().front().getOperations().size() != 2 ||
        !isStatic(ir::shapeOf(copy.getResult(0))))
      continue;
    const auto place = pointOf(Access::of(load), ir::shapeOf(copy.getResult(0)), access.position());
    if (!place) continue;
    Access moved{copy.getResult(0), *place};
    if (copy.getRole() == ir::MapRole::Packing) return moved;
    if (std::optional<Access> packed = inPackedCopy(moved, block)) return packed;
  }
  return std::nullopt;
}

/// In a body: the same element, from words that a contraction has packed. Null if there are none.
Scalar inPackedFields(Lowering& lowering, const Access& access, mlir::Operation* reader) {
  for (const PackedFields& packed : lowering.packedFields) {
    mlir::Operation* words = packed.words.source.getDefiningOp();
    if (packed.codes.source != access.source || words->getBlock() != reader->getBlock()) continue;
    if (const auto point = pointOf(packed.codes, packed.domain, access.position())) {
      moveBefore(words, reader);
      Builder& builder = lowering.builder;
      const Scalar shift = cast(builder.index(packed.shift.at(*point)), ElementType::I32);
      const Scalar word = packed.words.at(*point).load(builder);
      return ((word >> shift) & ((1 << packed.bits) - 1)) + packed.least;
    }
  }
  return {};
}

/// The same from a new copy with two elements in each byte, if they fit.
Scalar inNibbles(Lowering& lowering, const Access& access, mlir::Operation* reader) {
  Builder& builder = lowering.builder;
  const Tensor codes(builder, access.source);
  const Interval range = byteSize(codes.type()) == 1 && isInteger(codes.type())
                             ? rangeOfElements(access)
                             : Interval{0, 16};
  if (range.high - range.low >= 16 || mod(codes.dim(-1), 2) != 0) return {};
  lowering.moveTo(reader);
  const size_t last = codes.rank() - 1;
  const Tensor pairs = builder.generate(
      with(codes.shape(), last, floorDiv(codes.dim(-1), 2)), [&](ArrayRef<Dim> at) {
        auto field = [&](int i) {
          return cast(codes(with(at, last, 2 * at.back() + i)), ElementType::I32) - range.low;
        };
        return cast(field(0) | (field(1) << 4), ElementType::U8);
      });
  pairs.value().getDefiningOp<ir::MapOp>().setRole(ir::MapRole::Packing);
  const Dim& index = access.indices.back();
  const Scalar pair = cast(pairs(with(access.indices, last, floorDiv(index, 2))), ElementType::I32);
  return ((pair >> cast(builder.index(mod(index, 2) * 4), ElementType::I32)) & 15) + range.low;
}

}  // namespace

std::vector<ir::LoadOp> lookupsIn(const ir::Program& program) {
  std::vector<ir::LoadOp> lookups;
  program.module.get().walk([&](ir::LetOp let) {
    auto isIndexed = [&](const Dim& index) { return index.dependsOn(let.getVariable()); };
    for (ir::LoadOp load : let->getBlock()->getOps<ir::LoadOp>())
      if (load.getGuards().empty() && llvm::any_of(load.getIndices(), isIndexed) &&
          mlir::isa<ir::MapOp>(load->getParentOp()))
        lookups.push_back(load);
  });
  const llvm::SetVector<ir::LoadOp> distinct(lookups.begin(), lookups.end());
  return {distinct.begin(), distinct.end()};
}

void lookUpCodes(ir::Program& program) {
  Builder builder(program);
  Constness constness;
  for (ir::LoadOp load : lookupsIn(program)) {
    const Access table = Access::of(load).resolved();
    const std::optional<Encoding> found = encodingOf(table);
    if (!found || !table.guards.empty() || !constness.isFixed(table.source)) continue;
    builder.scalarOps().setInsertionPoint(load);
    builder.setLocation(load.getLoc());
    auto part = [&](const auto& access) { return access ? access->load(builder) : Scalar(); };
    const Scalar code = found->codes.load(builder), zero = part(found->zero);
    load.replaceAllUsesWith(
        dequantized(code, zero, part(found->scale), ir::elementOf(load)).value());
  }
  ir::removeDeadCode(program);
}

void lookUpInPackedWeights(Lowering& lowering) {
  Constness constness;
  for (ir::LoadOp load : lookupsIn(lowering.builder.program())) {
    const Access access = Access::of(load);
    if (load->use_empty() || !constness.isFixed(access.source) ||
        ir::byteCount(access.source).value() < kLeastSharedBytes)
      continue;
    mlir::Operation* reader = load->getParentOp();
    lowering.builder.setLocation(load.getLoc());
    lowering.builder.scalarOps().setInsertionPoint(load);
    if (const std::optional<Access> packed = inPackedCopy(access, reader->getBlock())) {
      moveBefore(packed->source.getDefiningOp(), reader);
      packed->assignTo(load);
      continue;
    }
    Scalar code = inPackedFields(lowering, access, reader);
    if (!code && lowering.target.cpu) code = inNibbles(lowering, access, reader);
    if (code) load.replaceAllUsesWith(cast(code, ir::elementOf(load)).value());
  }
}

}  // namespace ingot
