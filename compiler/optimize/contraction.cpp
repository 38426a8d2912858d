// Chooses the axis that a contraction's vectors lie along, and the order of its loops.
#include "compiler/optimize/contraction.h"

#include <llvm/Support/Endian.h>

#include "compiler/ir/rewriting.h"
#include "compiler/optimize/encoding.h"
#include "compiler/optimize/memory_order.h"
#include "compiler/optimize/products.h"
#include "compiler/optimize/stored_operands.h"

namespace ingot {
namespace {

/// The speed of a tile along an axis, as a share of the best. These are its factors.
struct Efficiency {
  /// Below this share of useful lanes, vectors along the sum do better.
  static constexpr double kLeast = 0.2;
  /// A tile of one vector loads a row's element for each product.
  static constexpr double kOneVector = 0.8;
  /// Both operands move along the axis, so that rows share no loads.
  static constexpr double kDepthwise = 0.45;
  /// Packing an operand in each call takes as long as multiplying it with this many rows.
  static constexpr double kPackingRows = 8;
  /// Vectors lie along the sum, and each row and column of a tile loads one. Adding up their lanes
  /// takes as long as this many steps.
  static constexpr double kDots = 0.8, kDotSteps = 8;
  /// The operands trade places. It costs most where weights or padding then end up in the rows.
  static constexpr double kSwapped = 0.7, kSwappedMatrices = 0.85, kSwappedBadly = 0.2;
  /// Transposing a result takes as long as this many terms of its sums.
  static constexpr double kTransposingTerms = 32;
  /// A later axis is kept, unless an earlier one is better by this factor.
  static constexpr double kClearlyBetter = 1.05;
};

/// So many channels fill vectors.
constexpr double kFewestChannels = 16;
/// So many columns pay for a copy of rows that lie badly.
constexpr double kColumnsToTransposeRows = 32;

/// The order of a tensor's axes when a function returns it, after up to `steps` views and
/// elementwise ops. Those of size 1 come first. Empty if it is not returned.
Axes orderReturned(mlir::Value tensor, int steps) {
  if (steps < 0 || !tensor.hasOneUse()) return {};
  mlir::Operation *user = *tensor.user_begin(), *parent = user->getParentOp();
  const ArrayRef<Dim> shape = ir::shapeOf(tensor);
  Axes order = axisRange(0, std::ssize(shape));
  if (mlir::isa<ir::YieldOp>(user) && mlir::isa<ir::FunctionOp>(parent)) {
    std::ranges::stable_partition(order, [&](int64_t i) { return shape[i] == 1; });
    return order;
  }
  if (auto view = mlir::dyn_cast<ir::ViewOp>(user)) {
    const Axes later = orderReturned(view, steps - 1);
    if (later.empty()) return {};
    const Indices axes = permuted<Indices>(axesOf(ir::shapeOf(view)), later);
    auto lastPlace = [&](int64_t i) {
      size_t place = axes.size();
      while (place > 0 && !view.getIndices()[i].dependsOn(axes[place - 1])) --place;
      return place;
    };
    std::ranges::stable_sort(order, {}, lastPlace);
    return order;
  }
  auto load = mlir::dyn_cast<ir::LoadOp>(user);
  const bool isElementwise = load && mlir::isa<ir::MapOp>(parent) &&
                             load.getIndices() == ArrayRef(axesOf(shape)) &&
                             ir::shapeOf(parent->getResult(0)) == shape;
  return isElementwise ? orderReturned(parent->getResult(0), steps - 1) : Axes();
}

/// Sums so short are bound by their stores, which had better be in their final order.
bool keepsReturnedOrder(const Contraction& c) {
  return c.returnedOrder.size() == c.rank && c.rank > 0 &&
         ir::estimateCount(c.reduction()) <= Efficiency::kTransposingTerms;
}

/// The efficiency of vectors along the sum.
double scoreOfDots(Lowering& lowering, const Contraction& c) {
  const ElementType type = ir::elementOf(c.operands[0].source);
  if (!lowering.target.cpu || !isFloat(type) || encodingOf(c.operands[1])) return 0;
  const auto lanes = static_cast<double>(lowering.target.columnMultiple(type));
  for (size_t i = c.rank; i < c.domain.size(); ++i) {
    if (!c.operands[0].isContiguous(c.axis(i)) ||
        !(c.operands[1].isContiguous(c.axis(i)) || c.isWeights(lowering, c.operands[1])))
      continue;
    const double terms = ir::estimateCount(c.reduction()), run = estimate(c.domain[i]);
    const double steps = terms / run * std::ceil(run / lanes);
    return Efficiency::kDots * terms / lanes / (steps + Efficiency::kDotSteps);
  }
  return 0;
}

bool isFiniteConstant(mlir::Value tensor) {
  auto constant = tensor.getDefiningOp<ir::ConstantOp>();
  if (!constant || ir::elementOf(tensor) != ElementType::F32) return false;
  const Bytes bytes = constant.getBytes();
  bool isFinite = true;
  for (size_t i = 0; i < bytes.size(); i += sizeof(float))
    isFinite &= std::isfinite(
        llvm::support::endian::read<float>(bytes.data() + i, llvm::endianness::native));
  return isFinite;
}

/// Whether an index of a convolution's input moves with the position in the result.
bool isPosition(const Contraction& c, const Dim& index) {
  return llvm::any_of(axesOf(c.shape()), [&](const Dim& axis) {
    return index.dependsOn(axis) && !c.operands[1].dependsOn(axis);
  });
}

/// The likely sizes of a convolution's window, and of the places that it slides to. Each is summed
/// over the axes, and is 0 if there is no window.
struct WindowSizes {
  double taps = 0, places = 0;
};
WindowSizes windowOf(const Contraction& c) {
  WindowSizes all;
  for (const Dim& index : c.operands[0].indices) {
    WindowSizes own;
    for (size_t i = 0; i < c.domain.size(); ++i)
      if (index.dependsOn(c.axis(i))) (i < c.rank ? own.places : own.taps) += estimate(c.domain[i]);
    if (isPosition(c, index) && own.taps > 0) all.taps += own.taps, all.places += own.places;
  }
  return all;
}

/// The axis of the reduction that goes over the input's channels, if they fill vectors.
std::optional<size_t> manyChannelsOf(const Contraction& c) {
  const Access& image = c.operands[0];
  for (size_t i = c.domain.size(); i-- > c.rank;)
    if (const std::optional<size_t> index = image.soleIndexOf(c.axis(i));
        index && !isPosition(c, image.indices[*index]) && estimate(c.domain[i]) >= kFewestChannels)
      return i;
  return std::nullopt;
}

/// A convolution reads each element of its input many times, so a copy with the channels last pays.
void putChannelsLast(Lowering& lowering, Contraction& c) {
  constexpr double kManyFeatures = 128;
  if (!c.isWeights(lowering, c.columns()) || lowering.isFixed(c.rows())) return;
  const std::optional<size_t> channels = manyChannelsOf(c);
  if (channels && (windowOf(c).taps > 0 || c.reuseOf(c.rows()) >= kManyFeatures) &&
      c.reuseOf(c.columns()) > 1 &&
      (!encodingOf(c.rows()) || hasNarrowIntegers(lowering.target, c)))
    c.rows() = withColumnLast(lowering, c.rows(), c.axis(*channels));
}

/// The axis of a tile's rows, if the first operand lies along that and not along the sum.
std::optional<Dim> contiguousRowsOf(const Contraction& c) {
  const auto& [rows, columns] = c.operands;
  for (const auto [axis, size] : llvm::zip(axesOf(c.shape()), c.shape()))
    if (!columns.dependsOn(axis) && rows.isContiguous(axis) && estimate(size) >= kFewestChannels)
      return axis;
  return std::nullopt;
}

bool mayTransposeRows(const Contraction& c) {
  return c.reuseOf(c.operands[0]) >= kColumnsToTransposeRows && !encodingOf(c.operands[0]);
}

/// The gradient of a filter sums over all of an image's places, for a few channels at a time. With
/// the channels last, each term would take a line of the cache.
void putChannelsFirst(Lowering& lowering, Contraction& c) {
  const WindowSizes window = windowOf(c);
  if (window.taps > window.places && mayTransposeRows(c) && !lowering.isFixed(c.columns()))
    if (const std::optional<Dim> channels = contiguousRowsOf(c))
      c.rows() = withRowFirst(lowering, c.rows(), *channels);
}

/// The axis along the rows of an image whose channels come first, if a convolution's vectors do
/// best there: its features fill no vector, or it keeps its returned order.
std::optional<Dim> planarAxis(Lowering& lowering, const Contraction& c) {
  // With many channels, vectors along those do well too, and whole tiles must be nearly full.
  constexpr double kFewestVectors = 3, kNearlyFull = 0.9, kManyTaps = 32;
  const auto& [image, weights] = c.operands;
  const ElementType type = ir::elementOf(image.source);
  if (!lowering.target.cpu || !c.isWeights(lowering, weights) || lowering.isFixed(image) ||
      !isFloat(type) || encodingOf(image) || encodingOf(weights))
    return std::nullopt;
  const auto lanes = static_cast<double>(lowering.target.columnMultiple(type));
  auto fillsVector = [&](const Dim& size) { return estimate(size) >= lanes; };
  const bool keepsOrder = keepsReturnedOrder(c);
  if (llvm::any_of(c.sharersOf(image), fillsVector) && !keepsOrder) return std::nullopt;
  // Every other element takes a shuffle at each tap, which one feature's large window cannot
  // afford.
  const bool mayShuffle = c.reuseOf(image) > 1 || ir::estimateCount(c.reduction()) <= kManyTaps;
  // Such a window's loads also straddle cache lines, which takes longer than transposing channels.
  // So does a row of dynamic length, which may be short.
  const bool isUnsure = c.rank > 0 && c.reuseOf(image) == 1 && !isStatic(c.shape().drop_front());
  if ((!mayShuffle || isUnsure) && llvm::any_of(llvm::seq(c.rank), [&](size_t i) {
        return weights.dependsOn(c.axis(i)) && fillsVector(c.domain[i]);
      }))
    return std::nullopt;
  const auto tile = static_cast<double>(lowering.target.panelColumns(type));
  for (size_t i = 0; i < c.rank; ++i) {
    const double size = estimate(c.domain[i]);
    const std::optional<Dim> stride = strideOf(image.position(), c.axis(i));
    if (!weights.dependsOn(c.axis(i)) && (stride == Dim(1) || (stride == Dim(2) && mayShuffle)) &&
        size >= kFewestVectors * lanes &&
        (keepsOrder || !manyChannelsOf(c) || size >= kNearlyFull * tile * std::ceil(size / tile)))
      return c.axis(i);
  }
  return std::nullopt;
}

/// The axis that vectors lie along, which the second operand moves with. With none, the operands
/// stay as they are.
std::optional<size_t> chooseColumn(Lowering& lowering, Contraction& c) {
  const auto lanes =
      static_cast<double>(lowering.target.columnMultiple(ir::elementOf(c.rows().source)));
  std::optional<size_t> best;
  size_t bestSide = 1;
  double bestScore = 0;
  const double terms = ir::estimateCount(c.reduction());
  // Any other image would first have to be packed, once for each tap.
  const bool isMatrix =
      c.rank > 0 && llvm::count_if(c.shape().drop_front(), [](auto& n) { return n != 1; }) <= 2;
  const bool keepsOrder = keepsReturnedOrder(c) ? c.isPlanar || isMatrix
                                                : isMatrix && c.returnedOrder.size() == c.rank &&
                                                      c.reduction().size() == 1;
  for (const size_t side : {1, 0})
    for (size_t i = c.rank; i-- > 0;) {
      const Access &own = c.operands[side], &other = c.operands[1 - side];
      const Dim axis = c.axis(i);
      if (!own.dependsOn(axis)) continue;
      const bool ready = c.isWeights(lowering, own) || c.loadsInVectors(own, axis);
      if (!ready && c.reuseOf(own) < lowering.target.costs.rowsToPack) continue;
      const double size = estimate(c.domain[i]);
      double score = size / (std::ceil(size / lanes) * lanes);
      if (score < Efficiency::kLeast) continue;
      if (size <= lanes) score *= Efficiency::kOneVector;
      if (other.dependsOn(axis)) {
        if (!other.isContiguous(axis) && !(c.isWeights(lowering, own) && other.soleIndexOf(axis)))
          continue;
        score *= Efficiency::kDepthwise;
      }
      if (!ready) score *= c.reuseOf(own) / (c.reuseOf(own) + Efficiency::kPackingRows);
      if (keepsOrder && std::cmp_not_equal(i, c.returnedOrder.back()))
        score *= terms / (terms + Efficiency::kTransposingTerms);
      const bool isBad =
          !keepsOrder && !c.isPlanar && (c.isWeights(lowering, other) || !own.guards.empty());
      if (side == 0)
        score *= isBad                    ? Efficiency::kSwappedBadly
                 : keepsOrder && isMatrix ? Efficiency::kSwappedMatrices
                                          : Efficiency::kSwapped;
      if (score > bestScore * Efficiency::kClearlyBetter)
        best = i, bestSide = side, bestScore = score;
    }
  if (scoreOfDots(lowering, c) > bestScore * Efficiency::kClearlyBetter) return std::nullopt;
  if (bestSide == 0) std::swap(c.rows(), c.columns());
  return best;
}

}  // namespace

Contraction Contraction::of(ir::ContractOp op, Constness& constness) {
  Contraction result{Shape(ir::shapeOf(op)),
                     ir::shapeOf(op).size(),
                     {Access{op.getLhs(), Indices(op.getLhsIndices())}.resolved(),
                      Access{op.getRhs(), Indices(op.getRhsIndices())}.resolved()}};
  llvm::append_range(result.domain, op.getReduction());
  // A bias and an activation, with views around them.
  constexpr int kMostSteps = 6;
  result.returnedOrder = orderReturned(op, kMostSteps);
  auto& [lhs, rhs] = result.operands;
  if (constness.of(lhs.source) < constness.of(rhs.source)) std::swap(lhs, rhs);
  // Not so in the gradient of a filter, where one image slides over another by a few places.
  const WindowSizes window = windowOf(result);
  if (window.taps > 0 && window.taps <= window.places && lhs.source != rhs.source &&
      result.reuseOf(rhs) >= Efficiency::kPackingRows)
    result.filter = rhs.source;
  return result;
}

bool Contraction::isWeights(Lowering& lowering, const Access& operand) const {
  return lowering.isFixed(operand) || (lowering.target.cpu && operand.source == filter);
}

Shape Contraction::sharersOf(const Access& access) const {
  Shape sizes;
  for (size_t i = 0; i < rank; ++i)
    if (!access.dependsOn(axis(i))) sizes.push_back(domain[i]);
  return sizes;
}

double Contraction::reuseOf(const Access& access) const {
  return ir::estimateCount(sharersOf(access));
}

bool Contraction::loadsInVectors(const Access& access, const Dim& along) const {
  return access.isContiguous(along) || (isPlanar && strideOf(access.position(), along) == Dim(2));
}

size_t Contraction::reachOf(const Access& access) const {
  size_t reach = domain.size();
  while (reach > rank && !access.dependsOn(axis(reach - 1))) --reach;
  return reach;
}

Indices Contraction::change(Shape newDomain, Indices oldAxes) {
  for (Access& operand : operands) operand = operand.at(oldAxes);
  domain = std::move(newDomain);
  return oldAxes;
}

void Contraction::permute(ArrayRef<int64_t> order) {
  Shape sizes;
  Indices old(order.size());
  for (const int64_t from : order) {
    old[from] = Dim::axis(sizes.size(), domain[from]);
    sizes.push_back(domain[from]);
  }
  change(sizes, old);
}

Indices Contraction::split(size_t i, int64_t inner) {
  Shape sizes = domain;
  const Indices old = splitAxis(sizes, i, inner);
  return change(sizes, old);
}

Indices Contraction::splitFor(const Access& access, size_t i) {
  const int64_t inner = divisorOf(access.position(), axis(i));
  return inner > 1 && mod(domain[i], inner) == 0 ? split(i, inner) : axesOf(domain);
}

void Contraction::trimWindows() {
  constexpr int64_t kMostTaps = 1024;
  if (rows().fill != 0 || !columns().guards.empty()) return;
  bool isFinite = false;
  for (size_t i = rank; i < domain.size(); ++i) {
    if (domain[i].constant().value_or(INT64_MAX) > kMostTaps || !rows().isGuardedAlong(axis(i)))
      continue;
    auto isPadding = [&](int64_t tap) {
      return llvm::any_of(compose(rows().guards, with(axesOf(domain), i, tap)),
                          [](const Dim& guard) { return provablyLess(guard, 0); });
    };
    int64_t first = 0, end = domain[i].value();
    while (end - first > 1 && isPadding(first)) ++first;
    while (end - first > 1 && isPadding(end - 1)) --end;
    if (domain[i] == end - first) continue;
    isFinite = isFinite || isFiniteConstant(columns().source);
    if (!isFinite) return;
    const Shape trimmed = with(domain, i, end - first);
    change(trimmed, with(axesOf(trimmed), i, axesOf(trimmed)[i] + first));
  }
}

bool Contraction::rowsScatterBlocks() const {
  const std::optional<Encoding> weights = encodingOf(operands[1]);
  if (!weights || !weights->scale) return false;
  return llvm::any_of(llvm::seq(rank, domain.size()), [&](size_t i) {
    const int64_t block = divisorOf(weights->scale->position(), axis(i));
    const int64_t run = divisorOf(operands[0].position(), axis(i));
    if (block <= 1 || run <= 1 || mod(domain[i], run) != 0) return false;
    Contraction apart = *this;
    apart.split(i, run);
    return run % block != 0 || !apart.rows().isContiguous(apart.axis(i + 1));
  });
}

bool Contraction::rowsShuffleChannels() const {
  return llvm::any_of(axesOf(shape()), [&](const Dim& own) {
    return operands[1].dependsOn(own) && divisorOf(operands[0].position(), own) > 1;
  });
}

Dim productUpTo(ArrayRef<Dim> sizes, int64_t limit) {
  Dim count = min(Dim(1), limit);
  for (const Dim& size : sizes) count = min(count * min(size, limit), limit);
  return count;
}

std::pair<Axes, bool> arrange(Lowering& lowering, Contraction& c) {
  // A reduction over merged axes, such as heads and their features, becomes one loop for each.
  for (size_t i = c.rank; i < c.domain.size(); ++i)
    for (const Access& operand : c.operands) c.splitFor(operand, i);

  const std::optional<size_t> column = chooseColumn(lowering, c);
  Axes order = axisRange(0, static_cast<int64_t>(c.domain.size()));
  if (column)
    std::rotate(order.begin() + *column, order.begin() + *column + 1, order.begin() + c.rank);
  // If the first operand lies along an axis of the rows, the rows of a tile share its cache lines.
  const Dim position = c.rows().position();
  int64_t* const rowsEnd = order.begin() + c.rank - column.has_value();
  int64_t* const contiguous = std::find_if(order.begin(), rowsEnd, [&](int64_t i) {
    return c.domain[i] != 1 && !c.columns().dependsOn(c.axis(i)) &&
           strideOf(position, c.axis(i)) == Dim(1);
  });
  if (column && contiguous != rowsEnd) std::rotate(contiguous, contiguous + 1, rowsEnd);
  if (column && keepsReturnedOrder(c) && std::cmp_equal(*column, c.returnedOrder.back()))
    llvm::copy(c.returnedOrder, order.begin());
  // The loops go in the order that the first operand lies in. Windows are outside channels.
  std::ranges::sort(order.begin() + c.rank, order.end(), {}, [&](int64_t i) {
    return std::tuple(c.domain[i] != 1, !c.rows().isGuardedAlong(c.axis(i)),
                      -estimateStride(position, c.axis(i)), i);
  });
  c.permute(order);
  return {inverse(ArrayRef(order).take_front(c.rank)), column.has_value()};
}

Tensor lowerContraction(Lowering& lowering, Contraction c) {
  if (const std::optional<Dim> axis = planarAxis(lowering, c)) {
    c.isPlanar = true;
    if (c.rows().isGuardedAlong(*axis)) c.rows() = withPaddingStored(lowering, c.rows());
  } else if (lowering.target.cpu) {
    putChannelsLast(lowering, c);
    putChannelsFirst(lowering, c);
  }
  const auto [back, hasColumns] = arrange(lowering, c);
  const bool isFolded = lowering.isFixed(c.rows()) && lowering.isFixed(c.columns());
  if (lowering.target.gpu)
    return transpose(isFolded ? sumPlainly(lowering.builder, c) : sumFromStoredTypes(lowering, c),
                     back);
  if (hasColumns && !isFolded && fallsIntoFewSets(c, c.rows()) && mayTransposeRows(c)) {
    const std::optional<Dim> row = c.reduction().size() > 1 ? contiguousRowsOf(c) : std::nullopt;
    c.rows() = row ? withRowFirst(lowering, c.rows(), *row)
                   : withColumnLast(lowering, c.rows(), c.axis(c.domain.size() - 1));
  }
  c.hasFiniteWeights = !c.rows().guards.empty() && c.columns().guards.empty() &&
                       isFiniteConstant(c.columns().source);
  if (!hasColumns && scoreOfDots(lowering, c) > 0 &&
      !c.columns().isContiguous(c.axis(c.domain.size() - 1)))
    c.columns() = inLoopOrder(lowering.builder, c, c.columns());
  return transpose(hasColumns ? sumInTiles(lowering, c) : sumPlainly(lowering.builder, c), back);
}

}  // namespace ingot
