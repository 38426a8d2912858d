// Winograd's minimal filtering for 3x3 convolutions of stride 1 with fixed weights. An m x m tile
// of the result takes (m + 2)^2 products in place of 9 m^2. In three dimensions the taps along the
// first axis count as further channels.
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
#include "compiler/optimize/packing.h"
#include "compiler/optimize/value_range.h"
#include "compiler/optimize/winograd_guard.h"
#include "compiler/optimize/winograd_scheme.h"

namespace ingot {
namespace {

using Scheme = WinogradScheme;
using enum ElementType;

constexpr int64_t kTaps = Scheme::kTaps;
// Costs: of transforming a vector of 32-bit elements, and of fetching one weight from memory. Both
// are in cycles of one multiplier.
constexpr double kTransformCost = 24, kFetchCost = 1.5;
/// Unguarded floats pay with precision too, and so must be cheaper by this factor.
constexpr double kInexactShare = 8.0 / 9;

/// Of the divisors of a scheme with whole points, along both axes.
uint32_t commonMultiple(const Scheme& scheme) {
  int64_t multiple = 1;
  for (const double divisor : scheme.divisors())
    multiple = std::lcm(multiple, std::lround(divisor));
  return multiple * multiple;
}

/// The roles of a contraction's axes.
struct Convolution {
  llvm::SmallVector<size_t> batch, spatial, taps, features, channels;
  /// Of the terms, those that the direct sum does not skip as whole planes of padding.
  double shareRead = 1;
};

std::optional<Convolution> recognize(const Contraction& c) {
  const auto& [input, filter] = c.operands;
  const Indices axes = axesOf(c.domain);
  auto slides = [&](size_t position, size_t tap) {
    Indices joined = axes;
    joined[position] += std::exchange(joined[tap], 0);
    return c.domain[tap] == kTaps && input.dependsOn(axes[tap]) &&
           compose(input.indices, joined) == input.indices &&
           compose(input.guards, joined) == input.guards;
  };
  Convolution roles;
  for (size_t i = 0; i < c.rank; ++i) {
    const auto reduction = llvm::seq(c.rank, axes.size());
    const auto tap = llvm::find_if(reduction, [&](size_t r) { return slides(i, r); });
    if (filter.dependsOn(axes[i])) {
      if (input.dependsOn(axes[i])) return std::nullopt;
      roles.features.push_back(i);
    } else if (tap != reduction.end()) {
      roles.spatial.push_back(i);
      roles.taps.push_back(*tap);
    } else {
      roles.batch.push_back(i);
    }
  }
  if (roles.spatial.size() == 3) {
    if (input.isGuardedAlong(axes[roles.taps[0]]))
      roles.shareRead -= 2 / (kTaps * std::max(estimate(c.domain[roles.spatial[0]]), 1.0));
    roles.batch.push_back(roles.spatial[0]);
    roles.spatial.erase(roles.spatial.begin());
    roles.taps.erase(roles.taps.begin());
  }
  for (size_t i = c.rank; i < axes.size(); ++i)
    if (c.domain[i] != 1 && !llvm::is_contained(roles.taps, i)) roles.channels.push_back(i);
  // The longest is last, for the vectors.
  std::ranges::sort(roles.channels, {},
                    [&](size_t i) { return std::pair(estimate(c.domain[i]), i); });
  const bool fits = roles.spatial.size() == 2 && roles.features.size() == 1 &&
                    (roles.channels.size() == 1 || roles.channels.size() == 2) &&
                    (input.guards.empty() || input.fill == 0 || ir::elementOf(input.source) == I32);
  return fits ? std::optional(roles) : std::nullopt;
}

class Rewriter {
 public:
  Rewriter(Lowering& lowering, const Contraction& c, Convolution roles, bool guarded)
      : lowering_(lowering),
        builder_(lowering.builder),
        c_(c),
        roles_(std::move(roles)),
        type_(ir::elementOf(c.operands[0].source)),
        guarded_(guarded) {}

  /// Whether some scheme is clearly cheaper than the plain sum.
  bool choose(const CpuTarget& cpu) {
    const double batch = ir::estimateCount(sizes(roles_.batch));
    const double fetch =
        kFetchCost * static_cast<double>(std::max<int64_t>(cpu.multiplierLanes, 8));
    const double transform = kTransformCost * static_cast<double>(cpu.multiplierLanes) /
                             static_cast<double>(cpu.isa->lanes(F32));
    const double inputShare = static_cast<double>(byteSize(transformedType())) / 4;
    auto cost = [&](int64_t side, int64_t products, Primitive multiplier, double overhead) {
      double tiles = batch;
      for (const Dim& size : sizes(roles_.spatial)) tiles *= estimate(ceilDiv(size, side));
      return static_cast<double>(products) *
             ((std::max(tiles, fetch) + fetch / 4) / productsIn(multiplier) + tiles * overhead);
    };
    const Primitive multiplier = type_ == F32 ? Primitive::MulAdd : Primitive::Dot2I16;
    const bool inBytes = type_ == I32 && lowering_.target.hasDot(Primitive::Dot4I8);
    const double direct =
        roles_.shareRead * cost(1, kTaps * kTaps, inBytes ? Primitive::Dot4I8 : multiplier, 0);
    double best = lowering_.target.costs.winogradShare * direct;
    if (type_ == F32 && !guarded_) best *= kInexactShare;
    // These four points lose about a third as much precision as 1, -1, 2 and -2 do.
    for (const Scheme& scheme :
         {Scheme{{1}}, type_ == F32 ? Scheme{{0.625, 1.5}} : Scheme{{1, 2}}}) {
      if (type_ == I32 ? !isExact(scheme) : guarded_ && scheme.outputs() > 2) continue;
      const double own =
          cost(scheme.outputs(), scheme.inputs() * scheme.inputs() + (guarded_ ? 1 : 0), multiplier,
               transform * (1 / estimate(channels()) + inputShare / estimate(features())));
      if (own < best) best = own, scheme_ = scheme;
    }
    for (const Dim& size : sizes(roles_.batch)) tiles_.push_back(size);
    if (scheme_.points.empty()) return false;
    // Where the guard fails, a tile costs the direct sum on top.
    if (guarded_ && best + direct >= lowering_.target.costs.winogradShare * direct &&
        !winograd_guard::isPromising(c_.operands[1], channels().value()))
      return false;
    for (const Dim& size : sizes(roles_.spatial))
      tiles_.push_back(ceilDiv(size, scheme_.outputs()));
    return true;
  }

  Tensor rewrite() {
    taps_ = filterTaps();
    const Tensors transformed = transformInput();
    const Tensor input = as(type_, transformed[0]);
    Tensor filter = as(type_, transformFilter());
    if (guarded_)
      filter = concat(
          {filter, reshape(winograd_guard::weighCentres(taps_), {1, channels(), features()})}, 0);
    Contraction products{{product(tiles_), filter.dim(0), features(), channels()}, 3};
    const Indices at = axesOf(products.domain);
    products.operands = {Access{input.value(), {at[0], at[1], at[3]}},
                         Access{filter.value(), {at[1], at[3], at[2]}}};
    const Tensor sums = lowerContraction(lowering_, products);
    Tensor trusted;
    if (guarded_) {
      const Shape shape = {product(tiles_), features()};
      const Indices tile = axesOf(shape);
      trusted = winograd_guard::trustedTiles(
          transformed[1], builder_.view(sums, shape, {tile[0], points(), tile[1]}));
    }
    const Tensor result = transformOutput(sums, trusted);
    Axes back(c_.rank);
    for (auto [i, axis] :
         llvm::enumerate(llvm::concat<size_t>(roles_.batch, roles_.spatial, roles_.features)))
      back[axis] = static_cast<int64_t>(i);
    return transpose(result, back);
  }

 private:
  Shape sizes(ArrayRef<size_t> axes) const {
    return llvm::map_to_vector<4>(axes, [&](size_t axis) { return c_.domain[axis]; });
  }
  Dim channels() const { return product(sizes(roles_.channels)); }
  Dim features() const { return c_.domain[roles_.features[0]]; }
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
    return builder_.generate({features()}, [&](ArrayRef<Dim> at) {
      auto add = [&](ArrayRef<Dim> i, ArrayRef<Scalar> total) {
        return Scalars{total[0] + taps_({i[0], i[1], i[2], at[0]})};
      };
      return builder_.loops(taps_.shape().drop_back(), builder_.literal(I32, 0), add)[0] *
             middleOfInput();
    });
  }

  /// The tile's index along a spatial axis, as an element's. `at` is the tile, then a channel.
  Dim corner(ArrayRef<Dim> at, size_t axis) const {
    return at[roles_.batch.size() + axis] * scheme_.outputs();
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

  Tensors overTiles(ArrayRef<Tensor> targets, ArrayRef<Dim> last,
                    function_ref<void(ArrayRef<Tensor>, ArrayRef<Dim>, const Dim&)> body) {
    return builder_.nest(targets, join({tiles_, last}),
                         [&](ArrayRef<Tensor> out, ArrayRef<Dim> at) {
                           const ArrayRef<Dim> tile = at.take_front(tiles_.size());
                           body(out, join({tile, linearize(at.take_back(last.size()), last)}),
                                linearize(tile, tiles_));
                         });
  }

  void setChannel(Indices& axes, const Dim& channel) const {
    for (auto [axis, index] :
         llvm::zip(roles_.channels, delinearize(channel, sizes(roles_.channels))))
      axes[axis] = index;
  }

  /// The element at row `i` and column `j` of a tile's input. `at` is the tile, then a channel.
  Scalar inputOfTile(Access input, ArrayRef<Dim> at, const Dim& i, const Dim& j) const {
    if (input.guards.empty()) input.fill = 0;
    Indices old(c_.domain.size());
    for (auto [axis, index] : llvm::zip(roles_.batch, at)) old[axis] = index;
    setChannel(old, at.back());
    // The last tiles may reach beyond the last window.
    for (auto [n, axis] : llvm::enumerate(roles_.spatial)) {
      old[axis] = corner(at, n) + (n == 0 ? i : j);
      input.guards.push_back(c_.domain[axis] + (kTaps - 2) - Dim::axis(axis, c_.domain[axis]));
    }
    return input.at(old).load(builder_);
  }

  /// Followed by the guard's peaks, if there is one.
  Tensors transformInput() {
    // With one more point, the tiles do not all fall into the same sets of a cache. It holds the
    // guard's centres.
    Tensors targets = {
        builder_.empty({product(tiles_), points() + 1, channels()}, transformedType())};
    if (guarded_) targets.push_back(builder_.empty({product(tiles_), channels()}, F32));
    Access input = c_.operands[0];
    if (type_ == I32)
      input = narrowed(lowering_, input, fits(rangeOfElements(input), U8) ? U8 : I16);
    const int64_t side = scheme_.inputs();
    auto transformTile = [&](ArrayRef<Tensor> out, ArrayRef<Dim> at, const Dim& tile) {
      Scalars square(points());
      auto element = [&](int64_t i, int64_t j) {
        return square[i * side + j] = cast(inputOfTile(input, at, i, j), transformedType());
      };
      transformSquare(element, &Scheme::transformInput, [&](int64_t i, ArrayRef<Scalar> row) {
        for (int64_t j = 0; j < side; ++j) out[0].store({tile, i * side + j, at.back()}, row[j]);
      });
      Scalar last = builder_.literal(transformedType(), 0);
      if (guarded_) {
        const auto [peak, centre] = winograd_guard::measureTile(square);
        out[1].store({tile, at.back()}, peak);
        last = centre;
      }
      out[0].store({tile, points(), at.back()}, last);
    };
    return overTiles(targets, sizes(roles_.channels), transformTile);
  }

  /// The results of a tile, row by row, as the plain sums. `at` is the tile, then a feature.
  Scalars sumDirectly(ArrayRef<Dim> at) {
    const int64_t side = scheme_.outputs();
    auto addTerms = [&](ArrayRef<Dim> term, ArrayRef<Scalar> old) {
      Indices place(at);
      place.back() = term[2];
      const Scalar weight = taps_({term[0], term[1], term[2], at.back()});
      Scalars sums;
      for (int64_t n = 0; n < side * side; ++n)
        sums.push_back(
            mulAdd(inputOfTile(c_.operands[0], place, term[0] + n / side, term[1] + n % side),
                   weight, old[n]));
      return sums;
    };
    return builder_.loops(taps_.shape().drop_back(), Scalars(side * side, builder_.literal(F32, 0)),
                          addTerms);
  }

  Tensor filterTaps() {
    return builder_.generate({kTaps, kTaps, channels(), features()}, [&](ArrayRef<Dim> at) {
      Indices old(c_.domain.size());
      for (auto [axis, index] : llvm::zip(roles_.taps, at)) old[axis] = index;
      setChannel(old, at[2]);
      old[roles_.features[0]] = at[3];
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
    return builder_.generate({points(), channels(), features()}, [&](ArrayRef<Dim> at) {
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

  /// Without `trusted`, all tiles are.
  Tensor transformOutput(Tensor products, Tensor trusted) {
    Shape shape = sizes(roles_.batch);
    const Shape image = sizes(roles_.spatial);
    shape.append({image[0], image[1], features()});
    const uint32_t multiple = type_ == F32 ? 1 : commonMultiple(scheme_);
    const int shift = std::countr_zero(multiple);
    const int64_t inverse =
        llvm::APInt(32, multiple >> shift).multiplicativeInverse().getSExtValue();
    const Scheme::Coefficients divisors = scheme_.divisors();
    const Tensor middles = type_ == I32 ? middleOfResult() : Tensor();
    auto divided = [&](Scalar multiplied, const Dim& feature) {
      if (!middles) return multiplied;
      const Scalar middle = middles({feature});
      return ((multiplied - (middle << shift)) >> shift) + middle;
    };
    const int64_t side = scheme_.outputs();
    auto finishTile = [&](ArrayRef<Tensor> out, ArrayRef<Dim> at, const Dim& tile) {
      auto element = [&](int64_t i, int64_t j) {
        const Scalar sum = products({tile, i * scheme_.inputs() + j, at.back()});
        if (type_ == F32) return sum;
        return sum *
               static_cast<int32_t>(std::llround(multiple / (divisors[i] * divisors[j])) * inverse);
      };
      auto storeRow = [&](int64_t i, ArrayRef<Scalar> row) {
        ifBelow(corner(at, 0) + i, image[0], [&] {
          for (int64_t j = 0; j < side; ++j) {
            Indices indices(at.take_front(roles_.batch.size()));
            indices.append({corner(at, 0) + i, corner(at, 1) + j, at.back()});
            ifBelow(corner(at, 1) + j, image[1],
                    [&] { out[0].store(indices, divided(row[j], at.back())); });
          }
        });
      };
      if (!trusted) return transformSquare(element, &Scheme::transformOutput, storeRow);
      const Dim isTrusted = builder_.checkedIndex(trusted({tile}), 2);
      Scalars square;
      transformSquare(element, &Scheme::transformOutput,
                      [&](int64_t, ArrayRef<Scalar> row) { llvm::append_range(square, row); });
      square = builder_.loop(1 - isTrusted, square,
                             [&](const Dim&, ArrayRef<Scalar>) { return sumDirectly(at); });
      for (int64_t i = 0; i < side; ++i) storeRow(i, ArrayRef(square).slice(i * side, side));
    };
    const Tensor result = overTiles(builder_.empty(shape, type_), features(), finishTile)[0];
    result.value().getDefiningOp<ir::NestOp>().setStoresOnce(true);
    return result;
  }

  Lowering& lowering_;
  Builder& builder_;
  const Contraction& c_;
  Convolution roles_;
  ElementType type_;
  bool guarded_;
  Scheme scheme_;
  /// [kTaps, kTaps, channels, features].
  Tensor taps_;
  /// The batch, then the number of tiles along each spatial axis.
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
  if (!target.cpu || !suits || !lowering.isFixed(filter)) return {};
  const std::optional<Convolution> roles = recognize(contraction);
  if (!roles) return {};
  const bool guarded = type == F32 && !lowering.tradesAccuracy();
  auto isDynamic = [&](size_t axis) { return !contraction.domain[axis].isConstant(); };
  if ((guarded || roles->channels.size() > 1) && llvm::any_of(roles->channels, isDynamic))
    return {};
  Rewriter rewriter(lowering, contraction, *roles, guarded);
  return rewriter.choose(*target.cpu) ? rewriter.rewrite() : Tensor();
}

}  // namespace ingot
