// Winograd's minimal filtering for 3x3 convolutions of stride 1. An m x m tile of the result takes
// (m + 2)^2 products in place of 9 m^2. In three dimensions the taps along the first axis count as
// further channels. With a dilation, a tile's elements lie that far apart, and neighbouring tiles
// interleave. Each group of a grouped convolution has tiles of its own.
//
// Floats take 2x2 tiles behind a guard (winograd_guard.h). Larger tiles carry an input's rounding
// errors into results that do not depend on it, so they are left to `--precision=fast`.
//
// Integers stay exact. Their transforms fit 16 bits, and the sums wrap around. In place of
// dividing, the output's transform works on a multiple of the result: it has the inverse of the
// multiple's odd part, and shifts the rest away. That loses the highest bits, so it is done to the
// result less that of an input in the middle of its range.
#include "compiler/builder/views.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/memory_order.h"
#include "compiler/optimize/products.h"
#include "compiler/optimize/stage.h"
#include "compiler/optimize/value_range.h"
#include "compiler/optimize/winograd_guard.h"
#include "compiler/optimize/winograd_roles.h"
#include "compiler/optimize/winograd_scheme.h"

namespace ingot {
namespace {

using Scheme = WinogradScheme;
using enum ElementType;

constexpr int64_t kTaps = Scheme::kTaps;
// Costs: of transforming a vector of 32-bit elements, the same within the cache, and of fetching
// one weight from memory. They are in cycles of one multiplier.
constexpr double kTransformCost = 24, kCachedTransformCost = 12, kFetchCost = 1.5;
/// Transforming the nine taps of one channel and feature takes as long as fetching so many weights.
constexpr double kFilterCost = 60;
/// Unguarded floats pay with precision too, and so must be cheaper by this factor.
constexpr double kInexactShare = 8.0 / 9;

/// Of the divisors of a scheme with whole points, along both axes.
uint32_t commonMultiple(const Scheme& scheme) {
  int64_t multiple = 1;
  for (const double divisor : scheme.divisors())
    multiple = std::lcm(multiple, std::lround(divisor));
  return multiple * multiple;
}

class Rewriter {
 public:
  Rewriter(Lowering& lowering, const Contraction& c, WinogradRoles roles, bool guarded)
      : lowering_(lowering),
        builder_(lowering.builder),
        c_(c),
        roles_(std::move(roles)),
        type_(ir::elementOf(c.operands[0].source)),
        guarded_(guarded) {}

  /// Whether some scheme is clearly cheaper than the plain sum.
  bool choose(const CpuTarget& cpu) {
    const double fetch =
        kFetchCost * static_cast<double>(std::max<int64_t>(cpu.multiplierLanes, 8));
    const double vectorCost =
        static_cast<double>(cpu.multiplierLanes) / static_cast<double>(cpu.isa->lanes(F32));
    const double inputShare = static_cast<double>(byteSize(transformedType())) / 4;
    auto cost = [&](int64_t side, int64_t products, Primitive multiplier, double overhead) {
      const double tiles = ir::estimateCount(tilesOf(side));
      return static_cast<double>(products) *
             ((std::max(tiles, fetch) + fetch / 4) / productsIn(multiplier) + tiles * overhead);
    };
    const Primitive multiplier = type_ == F32 ? Primitive::MulAdd : Primitive::Dot2I16;
    const bool inBytes = type_ == I32 && lowering_.target.hasDot(Primitive::Dot4I8);
    // A filter that changes is transformed in each call.
    const double preparing = lowering_.isFixed(c_.operands[1]) ? 0 : kFilterCost * fetch;
    const double direct =
        roles_.shareRead * cost(1, kTaps * kTaps, inBytes ? Primitive::Dot4I8 : multiplier, 0);
    double best = lowering_.target.costs.winogradShare * direct;
    if (type_ == F32 && !guarded_) best *= kInexactShare;
    // These four points lose about a third as much precision as 1, -1, 2 and -2 do.
    for (const Scheme& scheme :
         {Scheme{{1}}, type_ == F32 ? Scheme{{0.625, 1.5}} : Scheme{{1, 2}}}) {
      if (type_ == I32 ? !isExact(scheme) : guarded_ && scheme.outputs() > 2) continue;
      const double transform =
          vectorCost * (takesBlocks(scheme) ? kCachedTransformCost : kTransformCost);
      const double own =
          cost(scheme.outputs(), scheme.inputs() * scheme.inputs() + (guarded_ ? 1 : 0), multiplier,
               transform * (1 / estimate(channels()) + inputShare / estimate(features()))) +
          preparing;
      if (own < best) best = own, scheme_ = scheme;
    }
    if (scheme_.points.empty()) return false;
    // Where the guard fails, a tile costs the direct sum on top.
    if (guarded_ && best + direct >= lowering_.target.costs.winogradShare * direct &&
        !winograd_guard::isPromising(c_.operands[1], channels().value()))
      return false;
    tiles_ = tilesOf(scheme_.outputs());
    return true;
  }

  Tensor rewrite() {
    taps_ = filterTaps();
    filter_ = as(type_, transformFilter());
    if (guarded_)
      filter_ = concat(
          {filter_, reshape(winograd_guard::weighCentres(taps_), with(filter_.shape(), 0, 1))}, 0);
    input_ = c_.operands[0];
    if (type_ == I32) {
      input_ = narrowed(lowering_, input_, fits(rangeOfElements(input_), U8) ? U8 : I16);
      middles_ = middleOfResult();
    }
    input_ = withColumnLast(lowering_, input_, c_.axis(roles_.channels.back()));
    const auto order = llvm::to_vector(
        llvm::concat<size_t>(roles_.batch, roles_.spatial, roles_.groups, roles_.features));
    const Tensor room = builder_.empty(sizes(order), type_);
    const Tensor result = takesBlocks(scheme_) ? inBlocks(room) : inKernels(room);
    result.value().getDefiningOp<ir::NestOp>().setStoresOnce(true);
    return transpose(result, inverse(Axes(order.begin(), order.end())));
  }

 private:
  Shape sizes(ArrayRef<size_t> axes) const {
    return llvm::map_to_vector<4>(axes, [&](size_t axis) { return c_.domain[axis]; });
  }
  Dim channels() const { return product(sizes(roles_.channels)); }
  Dim features() const { return c_.domain[roles_.features[0]]; }
  Dim groups() const { return product(sizes(roles_.groups)); }
  int64_t points() const { return scheme_.inputs() * scheme_.inputs(); }
  ElementType transformedType() const { return type_ == F32 ? F32 : I16; }

  Tensor as(ElementType type, Tensor x) {
    if (x.type() == type) return x;
    return builder_.generate(x.shape(), [&](ArrayRef<Dim> at) { return cast(x(at), type); });
  }

  /// Whether the transforms fit their type, and the bits that are shifted away can be spared.
  bool isExact(const Scheme& scheme) const {
    auto reach = [](const Access& operand, int64_t from) {
      const Interval range = rangeOfElements(operand);
      return static_cast<double>(std::max(from - range.low, range.high - from));
    };
    for (auto [operand, growth] : llvm::zip(c_.operands, scheme.growth()))
      if (reach(operand, 0) * growth * growth > INT16_MAX) return false;
    const double terms = kTaps * kTaps * static_cast<double>(rangeOf(channels()).high);
    return terms * reach(c_.operands[0], middleOfInput()) * reach(c_.operands[1], 0) <=
           (INT32_MAX >> std::countr_zero(commonMultiple(scheme)));
  }

  int64_t middleOfInput() const {
    const Interval range = rangeOfElements(c_.operands[0]);
    return std::midpoint(range.low, range.high);
  }

  /// For each feature, the result if all of the input were in the middle of its range.
  Tensor middleOfResult() {
    return builder_.generate(taps_.shape().back(), [&](ArrayRef<Dim> at) {
      auto add = [&](ArrayRef<Dim> i, ArrayRef<Scalar> total) {
        return Scalars{total[0] + taps_({i[0], i[1], i[2], at[0]})};
      };
      return builder_.loops(taps_.shape().drop_back(), builder_.literal(I32, 0), add)[0] *
             middleOfInput();
    });
  }

  /// Of element `i` of a tile, along a spatial axis. `at` starts with the tile.
  Dim placeOf(ArrayRef<Dim> at, size_t axis, const Dim& i) const {
    const Dim& tile = at[roles_.batch.size() + axis];
    const int64_t dilation = roles_.dilations[axis];
    return (floorDiv(tile, dilation) * scheme_.outputs() + i) * dilation + mod(tile, dilation);
  }

  /// The group, if there are any, and what follows it in `at`, which starts with the tile.
  ArrayRef<Dim> afterPlace(ArrayRef<Dim> at) const {
    return at.drop_front(roles_.batch.size() + roles_.spatial.size());
  }

  /// Among the features of all groups. `at` is the tile, then a feature of its group.
  Dim featureOf(ArrayRef<Dim> at) const {
    return linearize(afterPlace(at), join({sizes(roles_.groups), features()}));
  }

  /// Applies `transform` down each column of a square, and then along each row.
  void transformSquare(function_ref<Scalar(int64_t, int64_t)> element,
                       Scalars (Scheme::*transform)(ArrayRef<Scalar>) const,
                       function_ref<void(int64_t, ArrayRef<Scalar>)> takeRow) const {
    std::vector<Scalars> columns;
    for (int64_t j = 0; j < scheme_.inputs(); ++j)
      columns.push_back((scheme_.*transform)(llvm::map_to_vector(
          llvm::seq(scheme_.inputs()), [&](int64_t i) { return element(i, j); })));
    for (int64_t i = 0; i < std::ssize(columns[0]); ++i)
      takeRow(i, (scheme_.*transform)(llvm::map_to_vector(
                     columns, [&](const Scalars& column) { return column[i]; })));
  }

  /// The batch, then the number of tiles along each spatial axis.
  Shape tilesOf(int64_t side) const {
    Shape tiles = sizes(roles_.batch);
    for (auto [size, dilation] : llvm::zip(sizes(roles_.spatial), roles_.dilations)) {
      const int64_t span = dilation * side;
      tiles.push_back(ceilDiv(size, span) * dilation);
      if (dilation > 1) tiles.back() = tiles.back() - max(dilation - 1 - mod(size - 1, span), 0);
    }
    return tiles;
  }

  /// Whether each task takes a block of tiles through all steps. A dynamic batch may be 1.
  bool takesBlocks(const Scheme& scheme) const {
    double count = 1;
    for (auto [i, size] : llvm::enumerate(tilesOf(scheme.outputs())))
      if (size.isConstant() || i >= roles_.batch.size()) count *= estimate(size);
    return type_ == F32 && count >= lowering_.target.costs.stages.fewestTiles;
  }

  /// Of the transformed input of some tiles. With one more point, they do not all fall into the
  /// same sets of a cache. It holds the guard's centres.
  Shape shapeOfSquares(const Dim& tiles) const { return {tiles, points() + 1, channels()}; }

  Contraction productsOf(mlir::Value squares, const Dim& tiles) const {
    Contraction products{{tiles, groups(), filter_.dim(0), features(), channels()}, 4};
    const Indices at = axesOf(products.domain);
    products.operands = {Access{squares, {at[0] * groups() + at[1], at[2], at[4]}},
                         Access{filter_.value(), {at[2], at[4], at[1] * features() + at[3]}}};
    return products;
  }

  /// Each step is a kernel over all tiles.
  Tensor inKernels(Tensor room) {
    const Shape tiles = join({tiles_, sizes(roles_.groups)});
    const Dim count = product(tiles);
    Tensors targets = {builder_.empty(shapeOfSquares(count), transformedType())};
    if (guarded_) targets.push_back(builder_.empty({count, channels()}, F32));
    const Tensors transformed = builder_.nest(
        targets, join({tiles, sizes(roles_.channels)}),
        [&](ArrayRef<Tensor> out, ArrayRef<Dim> at) {
          const ArrayRef<Dim> tile = at.take_front(tiles.size());
          transformTile(out, linearize(tile, tiles), tile, at.drop_front(tile.size()));
        });
    const Tensor sums = reshape(
        lowerContraction(lowering_, productsOf(as(type_, transformed[0]).value(), product(tiles_))),
        {count, filter_.dim(0), features()});
    auto judge = [&](ArrayRef<Dim> at) {
      return winograd_guard::isTrusted(transformed[1], sums, at[0]);
    };
    const Tensor trusted = guarded_ ? builder_.generate(count, judge) : Tensor();
    return builder_.nest(room, join({tiles, features()}),
                         [&](ArrayRef<Tensor> out, ArrayRef<Dim> at) {
                           finishTile(out[0], sums, trusted, linearize(at.drop_back(), tiles), at);
                         })[0];
  }

  /// In a body. As variables of their own, the indices keep all formulas short.
  Indices tileNumbered(const Dim& number) {
    Indices tile = delinearize(number, tiles_);
    for (auto [index, size] : llvm::zip(tile, tiles_))
      if (index != 0) index = builder_.checkedIndex(builder_.index(index), size);
    return tile;
  }

  /// Each step is a stage of one kernel. What lies between them is several times the size of the
  /// images, and so stays in the cache.
  Tensor inBlocks(Tensor room) {
    const Dim count = product(tiles_);
    const int64_t height = lowering_.target.costs.stages.usualRows;
    // Its first operand is in scratch memory, which only the kernel's body can make.
    Contraction products = productsOf(filter_.value(), height);
    const int64_t width = panelWidth(lowering_.target, products);
    products.columns() = inPanels(builder_, products, products.columns(), width);
    return builder_.nest(
        room, join({sizes(roles_.groups), ceilDiv(count, height)}),
        [&](ArrayRef<Tensor> out, ArrayRef<Dim> block) {
          const Dim first = block.back() * height, rows = min(count - first, height);
          const ArrayRef<Dim> group = block.drop_back();
          Tensors transformed = {scratch(builder_, shapeOfSquares(height), F32)};
          if (guarded_) transformed.push_back(scratch(builder_, {height, channels()}, F32));
          const Tensor sums = scratch(builder_, {height, filter_.dim(0), features()}, F32);
          const Tensor trusted = guarded_ ? scratch(builder_, {height}, I64) : Tensor();
          products.rows() = {transformed[0].value(),
                             {products.axis(0), products.axis(2), products.axis(4)}};

          stage(builder_, join({rows, sizes(roles_.channels)}), [&](ArrayRef<Dim> at) {
            transformTile(transformed, at[0], join({tileNumbered(first + at[0]), group}),
                          at.drop_front());
          });
          stage(builder_, {filter_.dim(0), rows, features()}, [&](ArrayRef<Dim> at) {
            const Indices own = {at[1], linearize(group, sizes(roles_.groups)), at[0], at[2]};
            sums.store({at[1], at[0], at[2]}, sumPlainlyAt(builder_, products, width, own));
          });
          if (guarded_)
            stage(builder_, rows, [&](ArrayRef<Dim> at) {
              trusted.store(at, winograd_guard::isTrusted(transformed[1], sums, at[0]));
            });
          stage(builder_, rows, features(), [&](const Dim& row, const Dim& feature) {
            finishTile(out[0], sums, trusted, row,
                       join({tileNumbered(first + row), group, feature}));
          });
        })[0];
  }

  /// Sets the indices of `axes` to the point that has that `number` among theirs.
  void setDigits(Indices& indices, ArrayRef<size_t> axes, const Dim& number) const {
    for (auto [axis, index] : llvm::zip(axes, delinearize(number, sizes(axes))))
      indices[axis] = index;
  }

  /// The element at row `i` and column `j` of a tile's input. `at` is the tile, then a channel.
  Scalar inputOfTile(Access input, ArrayRef<Dim> at, const Dim& i, const Dim& j) const {
    if (input.guards.empty()) input.fill = 0;
    Indices old(c_.domain.size());
    for (auto [axis, index] : llvm::zip(roles_.batch, at)) old[axis] = index;
    for (auto [axis, index] : llvm::zip(roles_.groups, afterPlace(at))) old[axis] = index;
    setDigits(old, roles_.channels, at.back());
    // The last tiles may reach beyond the last window.
    for (auto [n, axis] : llvm::enumerate(roles_.spatial)) {
      old[axis] = placeOf(at, n, n == 0 ? i : j);
      input.guards.push_back(c_.domain[axis] - 1 + (kTaps - 1) * roles_.dilations[n] -
                             c_.axis(axis));
    }
    return input.at(old).load(builder_);
  }

  /// Writes `row` of the squares, and of the guard's peaks if there is one.
  void transformTile(ArrayRef<Tensor> out, const Dim& row, ArrayRef<Dim> tile,
                     ArrayRef<Dim> channelAxes) {
    const int64_t side = scheme_.inputs();
    const Dim channel = linearize(channelAxes, sizes(roles_.channels));
    Scalars square(points());
    auto element = [&](int64_t i, int64_t j) {
      return square[i * side + j] =
                 cast(inputOfTile(input_, join({tile, channel}), i, j), transformedType());
    };
    transformSquare(element, &Scheme::transformInput, [&](int64_t i, ArrayRef<Scalar> line) {
      for (int64_t j = 0; j < side; ++j) out[0].store({row, i * side + j, channel}, line[j]);
    });
    Scalar last = builder_.literal(transformedType(), 0);
    if (guarded_) {
      const auto [peak, centre] = winograd_guard::measureTile(square);
      out[1].store({row, channel}, peak);
      last = centre;
    }
    out[0].store({row, points(), channel}, last);
  }

  /// The results of a tile, row by row, as the plain sums. `at` is the tile, then a feature.
  Scalars sumDirectly(ArrayRef<Dim> at) {
    const int64_t side = scheme_.outputs();
    auto addTerms = [&](ArrayRef<Dim> term, ArrayRef<Scalar> old) {
      Indices place(at);
      place.back() = term[2];
      const Scalar weight = taps_({term[0], term[1], term[2], featureOf(at)});
      Scalars sums;
      for (int64_t n = 0; n < side * side; ++n)
        sums.push_back(mulAdd(inputOfTile(input_, place, term[0] + n / side, term[1] + n % side),
                              weight, old[n]));
      return sums;
    };
    return builder_.loops(taps_.shape().drop_back(), Scalars(side * side, builder_.literal(F32, 0)),
                          addTerms);
  }

  Tensor filterTaps() {
    return builder_.generate(
        {kTaps, kTaps, channels(), groups() * features()}, [&](ArrayRef<Dim> at) {
          Indices old(c_.domain.size());
          for (auto [axis, index] : llvm::zip(roles_.taps, at)) old[axis] = index;
          setDigits(old, roles_.channels, at[2]);
          setDigits(old, llvm::to_vector(llvm::concat<size_t>(roles_.groups, roles_.features)),
                    at[3]);
          return c_.operands[1].at(old).load(builder_);
        });
  }

  Tensor transformFilter() {
    std::vector<double> rows = scheme_.filterMatrix();
    if (type_ == F32)
      for (auto [i, entry] : llvm::enumerate(rows)) entry /= scheme_.divisors()[i / kTaps];
    const Tensor matrix =
        as(type_,
           builder_.constant({F64, {scheme_.inputs(), kTaps}, Bytes::holding(std::move(rows))}));
    return builder_.generate({points(), channels(), taps_.dim(3)}, [&](ArrayRef<Dim> at) {
      Scalar sum = builder_.literal(type_, 0);
      for (int64_t i = 0; i < kTaps; ++i)
        for (int64_t j = 0; j < kTaps; ++j) {
          const Scalar weight = matrix({floorDiv(at[0], scheme_.inputs()), i}) *
                                matrix({mod(at[0], scheme_.inputs()), j});
          sum = mulAdd(weight, taps_({i, j, at[1], at[2]}), sum);
        }
      return cast(sum, transformedType());
    });
  }

  /// Runs `body` if `index` is below `size`. Unlike a branch, a loop leaves the kernel in vectors.
  void ifBelow(const Dim& index, const Dim& size, function_ref<void()> body) {
    builder_.loop(lessThan(index, size), {}, [&](const Dim&, ArrayRef<Scalar>) {
      body();
      return Scalars();
    });
  }

  /// From `row` of the sums to the results of a tile. `at` is the tile, then a feature. Without
  /// `trusted`, all tiles are.
  void finishTile(Tensor out, Tensor sums, Tensor trusted, const Dim& row, ArrayRef<Dim> at) {
    const Shape image = sizes(roles_.spatial);
    const uint32_t multiple = type_ == F32 ? 1 : commonMultiple(scheme_);
    const int shift = std::countr_zero(multiple);
    const int64_t inverse =
        llvm::APInt(32, multiple >> shift).multiplicativeInverse().getSExtValue();
    const Scheme::Coefficients divisors = scheme_.divisors();
    auto divided = [&](Scalar multiplied) {
      if (!middles_) return multiplied;
      const Scalar middle = middles_({featureOf(at)});
      return ((multiplied - (middle << shift)) >> shift) + middle;
    };
    const int64_t side = scheme_.outputs();
    auto element = [&](int64_t i, int64_t j) {
      const Scalar sum = sums({row, i * scheme_.inputs() + j, at.back()});
      if (type_ == F32) return sum;
      return sum *
             static_cast<int32_t>(std::llround(multiple / (divisors[i] * divisors[j])) * inverse);
    };
    auto storeLine = [&](int64_t i, ArrayRef<Scalar> line) {
      ifBelow(placeOf(at, 0, i), image[0], [&] {
        for (int64_t j = 0; j < side; ++j) {
          const Indices indices = join({at.take_front(roles_.batch.size()),
                                        {placeOf(at, 0, i), placeOf(at, 1, j)},
                                        afterPlace(at)});
          ifBelow(placeOf(at, 1, j), image[1], [&] { out.store(indices, divided(line[j])); });
        }
      });
    };
    if (!trusted) return transformSquare(element, &Scheme::transformOutput, storeLine);
    const Dim isTrusted = builder_.checkedIndex(trusted({row}), 2);
    Scalars square;
    transformSquare(element, &Scheme::transformOutput,
                    [&](int64_t, ArrayRef<Scalar> line) { llvm::append_range(square, line); });
    square = builder_.loop(1 - isTrusted, square,
                           [&](const Dim&, ArrayRef<Scalar>) { return sumDirectly(at); });
    for (int64_t i = 0; i < side; ++i) storeLine(i, ArrayRef(square).slice(i * side, side));
  }

  Lowering& lowering_;
  Builder& builder_;
  const Contraction& c_;
  WinogradRoles roles_;
  ElementType type_;
  bool guarded_;
  Scheme scheme_;
  /// [kTaps, kTaps, channels of a group, features of all groups].
  Tensor taps_;
  /// [points, channels of a group, features of all groups].
  Tensor filter_;
  Access input_;
  /// For integers: see middleOfResult.
  Tensor middles_;
  Shape tiles_;
};

}  // namespace

Tensor lowerByWinograd(Lowering& lowering, const Contraction& contraction) {
  const Target& target = lowering.target;
  const Access& filter = contraction.operands[1];
  const ElementType type = ir::elementOf(filter.source);
  // The transforms would multiply the errors of bf16.
  const bool suits =
      type == F32 ? !lowering.roundsToBf16() : type == I32 && target.hasDot(Primitive::Dot2I16);
  if (!target.cpu || !suits || !contraction.isWeights(lowering, filter)) return {};
  const std::optional<WinogradRoles> roles = WinogradRoles::of(contraction);
  if (!roles) return {};
  const bool guarded = type == F32 && !lowering.tradesAccuracy();
  auto isDynamic = [&](size_t axis) { return !contraction.domain[axis].isConstant(); };
  if ((guarded || roles->channels.size() > 1) && llvm::any_of(roles->channels, isDynamic))
    return {};
  Rewriter rewriter(lowering, contraction, *roles, guarded);
  return rewriter.choose(*target.cpu) ? rewriter.rewrite() : Tensor();
}

}  // namespace ingot
