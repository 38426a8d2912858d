// Convolutions, as contractions over a padded view.
#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/evaluate.h"
#include "compiler/builder/reductions.h"

namespace ingot {
namespace {

void checkOperands(Tensor input, Tensor filter, size_t spatial, int64_t groups) {
  if (input.shape().size() != spatial + 2 || filter.shape().size() != spatial + 2)
    fail("a convolution over {} axes needs operands of rank {}, but they have {} and {}", spatial,
         spatial + 2, input.rank(), filter.rank());
  if (groups < 1) fail("the number of groups must be positive, but is {}", groups);
}

Dim perGroup(Builder& builder, const Dim& count, int64_t groups) {
  builder.require(-mod(count, groups), "{} channels cannot be split into {} groups",
                  {count, groups});
  return floorDiv(count, groups);
}

/// A transposed convolution with no multiplications by the zeros between inputs: each of the
/// `stride` phases of the result has taps of its own. Each filter size is a multiple of its stride.
Tensor convolveInPhases(Tensor input, Tensor filter, ArrayRef<Window> sliding, int64_t groups) {
  constexpr int64_t kManyFeatures = 16, kWidestTile = 64;
  Builder& builder = input.builder();
  const size_t spatial = sliding.size();
  const Dim depth = floorDiv(filter.dim(-2), groups), width = filter.dim(-1);
  llvm::SmallVector<Padding> margins(spatial + 2), crops(spatial + 2);
  Shape domain = {input.dim(0)}, taps, shifts, merged = {input.dim(0)};
  for (auto [i, window] : llvm::enumerate(sliding)) {
    const Dim &length = input.shape()[i + 1], &stride = window.stride;
    taps.push_back(floorDiv(filter.shape()[i], stride));
    // Where half a stride is cropped, the later half of the phases reads one input further on,
    // and nothing is computed in vain. Few features need all phases beside them to fill a vector.
    const bool isShifted =
        2 * window.padding.low == stride && provablyNonNegative(width * groups - kManyFeatures);
    shifts.push_back(isShifted ? window.padding.low : 0);
    const Dim wanted = (length + taps[i] - 1) * stride - shifts[i] - window.padding.high;
    const Dim each = max(ceilDiv(wanted, stride), 0), halves = isShifted ? 2 : 1;
    margins[i + 1] = {taps[i] - 1, each + halves - 1 - length};
    crops[i + 1] = {shifts[i] - window.padding.low, wanted - each * stride};
    domain.append({each, halves, stride - shifts[i]});
    merged.push_back(each * stride);
  }
  domain.append({groups, width});
  merged.push_back(groups * width);
  const size_t rank = domain.size();
  const Shape apart = domain;
  // A few features are one axis with the last phases, for the vectors to lie along.
  Axes joined = {static_cast<int64_t>(rank) - 1};
  for (size_t i = spatial; groups == 1 && i-- > 0;) {
    Dim& phases = domain[3 + 3 * i];
    const int64_t size = domain.back().constant().value_or(0);
    if (size == 0 || size >= (i + 1 == spatial ? kWidestTile : kManyFeatures) ||
        !phases.isConstant())
      break;
    domain.back() *= std::exchange(phases, 1);
    joined.insert(joined.begin(), static_cast<int64_t>(3 + 3 * i));
  }
  domain.append(taps);
  domain.push_back(depth);
  auto joinedOf = [&](ArrayRef<Dim> all) {
    return llvm::map_to_vector<4>(joined, [&](int64_t axis) { return all[axis]; });
  };
  const Shape parts = joinedOf(apart);
  Indices axes = axesOf(domain), place = axesOf(apart);
  const Dim column = linearize(joinedOf(place), parts);
  for (auto [axis, index] : llvm::zip(joined, delinearize(axes[rank - 1], parts)))
    axes[axis] = index, place[axis] = 0;
  place.back() = column;
  Indices from = {axes[0]}, weight;
  for (auto [i, window] : llvm::enumerate(sliding)) {
    const Dim &half = axes[2 + 3 * i], phase = (1 - half) * shifts[i] + axes[3 + 3 * i];
    from.push_back(axes[1 + 3 * i] + half + axes[rank + i]);
    weight.push_back(phase + (taps[i] - 1 - axes[rank + i]) * window.stride);
  }
  from.push_back(axes[rank - 2] * depth + axes.back());
  weight.append({from.back(), axes[rank - 1]});
  const Tensor zero = builder.full({}, input.type(), 0);
  const Tensor sums = contract(domain, rank, pad(input, margins, zero), from, filter, weight);
  return pad(reshape(builder.view(sums, apart, place), merged), crops, zero);
}

/// The same for any filter sizes. Phases differ in their numbers of taps, so each is a
/// transposed convolution of its own, with stride 1.
Tensor convolveEachPhase(Tensor input, Tensor filter, ArrayRef<Window> sliding, int64_t groups,
                         size_t axis) {
  Builder& builder = input.builder();
  const Window& window = sliding[axis];
  const int64_t stride = window.stride.value(), size = filter.shape()[axis].value();
  const Tensor zero = builder.full({}, input.type(), 0);
  llvm::SmallVector<Window> inner(sliding);
  const Dim length = input.shape()[axis + 1];
  // The phases leave out what is cropped, but for a start that is not known yet.
  const int64_t start = std::max<int64_t>(window.padding.low.constant().value_or(0), 0);
  const Dim wanted = (length - 1) * stride + size - start - window.padding.high;
  const Dim each = max(ceilDiv(wanted, stride), 0);
  Tensors phases;
  for (int64_t first = start; first < start + stride; ++first) {
    const int64_t phase = first % stride, taps = (size - phase + stride - 1) / stride;
    inner[axis] = {.padding = {first / stride, length + taps - 1 - first / stride - each}};
    phases.push_back(taps == 0 ? Tensor()
                               : convolveTransposed(input, slice(filter, axis, phase, taps, stride),
                                                    inner, groups));
  }
  // A filter that is shorter than its stride leaves gaps.
  const Tensor some = *llvm::find_if(phases, [](Tensor x) { return static_cast<bool>(x); });
  for (Tensor& phase : phases)
    if (!phase) phase = builder.full(some.shape(), some.type(), 0);
  llvm::SmallVector<Padding> crops(input.rank());
  crops[axis + 1] = {start - window.padding.low, wanted - each * stride};
  return pad(flatten(stack(phases, axis + 2), axis + 1, axis + 3), crops, zero);
}

/// Whether a filter has a few features, and windows that stride and overlap. Its products may then
/// be stored, if they are not many more than the channels.
bool suitsColumns(Tensor filter, ArrayRef<Window> sliding) {
  constexpr int64_t kMany = 16;
  const Dim strides = product(llvm::map_to_vector(sliding, std::mem_fn(&Window::stride)));
  if (!isStatic(join({filter.shape(), strides})) ||
      llvm::any_of(sliding, [](const Window& window) { return window.dilation != 1; }))
    return false;
  const int64_t taps = product(filter.shape().drop_back(2)).value(), depth = filter.dim(-2).value(),
                width = filter.dim(-1).value();
  return strides.value() > 1 && taps > strides.value() && depth >= kMany && width > 0 &&
         width < kMany && taps * width <= 2 * depth;
}

/// The same as a matmul with a column for each tap and feature, whose products are then added where
/// they fall (col2im). So a few features fill its vectors.
Tensor convolveByColumns(Tensor input, Tensor filter, ArrayRef<Window> sliding) {
  Builder& builder = input.builder();
  const auto spatial = static_cast<int64_t>(sliding.size());
  const ElementType type = computeType(input.type());
  const Tensor zero = builder.full({}, type, 0);
  const Tensor columns = moveAxis(filter, -2, 0);
  Shape shape(input.shape().drop_back());
  llvm::append_range(shape, columns.shape().drop_front());
  // The features are one axis with the last taps, and likewise with the last phases.
  const Tensor products =
      flatten(reshape(matmul(input, flatten(columns, 1, columns.rank()), type), shape), 2 * spatial,
              2 * spatial + 2);

  Shape domain = {input.dim(0)}, merged = domain, taps;
  llvm::SmallVector<Padding> margins(products.rank()), crops(input.rank());
  for (auto [i, window] : llvm::enumerate(sliding)) {
    const Dim &length = input.shape()[i + 1], &size = filter.shape()[i];
    const Dim unit = i + 1 == sliding.size() ? filter.dim(-1) : 1;
    taps.push_back(ceilDiv(size, window.stride));
    const Dim spare = taps[i] * window.stride - size;
    margins[1 + i] = {taps[i] - 1, taps[i] - 1};
    margins[1 + spatial + i] = {0, spare * unit};
    domain.append({length + taps[i] - 1, window.stride * unit});
    merged.push_back((length + taps[i] - 1) * window.stride);
    crops[1 + i] = {-window.padding.low, -window.padding.high - spare};
  }
  merged.push_back(filter.dim(-1));
  const Indices axes = axesOf(join({domain, taps}));
  Indices from(products.rank(), axes[0]);
  for (int64_t i = 0; i < spatial; ++i) {
    const Dim& tap = axes[domain.size() + i];
    from[1 + i] = axes[1 + 2 * i] + taps[i] - 1 - tap;
    from[1 + spatial + i] = axes[2 + 2 * i] + tap * domain[2 + 2 * i];
  }
  const Tensor terms = builder.view(pad(products, margins, zero), join({domain, taps}), from);
  const Tensor sums = reduce(terms, Reduction::Sum, axisRange(std::ssize(domain), terms.rank()));
  return cast(pad(reshape(sums, merged), crops, zero), input.type());
}

bool isKnownFinite(Tensor x) {
  if (!isFloat(x.type())) return true;
  for (ir::ViewOp view; (view = x.value().getDefiningOp<ir::ViewOp>()) && view.getGuards().empty();)
    x = {x.builder(), view.getSource()};
  const std::optional<std::vector<double>> values = constantReals(x);
  return values && llvm::all_of(*values, [](double value) { return std::isfinite(value); });
}

/// The zeros that a transposed convolution puts around and between its inputs are no terms of it,
/// but would make NaN of an infinite weight. If the filter has a weight that is not finite, this
/// replaces `sums`, the convolution over those zeros, with a slow one that leaves them out.
/// `isNeeded` says whether it has.
Tensor withoutInsertedZeros(Tensor sums, Tensor input, Tensor filter, Tensor isNeeded,
                            ArrayRef<Window> direct, int64_t groups) {
  Builder& builder = input.builder();
  const size_t spatial = direct.size();
  const ElementType type = computeType(sums.type());
  llvm::SmallVector<Padding> padding(spatial + 2);
  for (auto [i, window] : llvm::enumerate(direct)) padding[i + 1] = window.padding;
  const Tensor spread = pad(input, padding, builder.full({}, input.type(), 0));
  const Dim depth = filter.dim(-2), width = floorDiv(filter.dim(-1), groups);
  auto sumAt = [&](ArrayRef<Dim> at) {
    auto addTerm = [&](ArrayRef<Dim> term, ArrayRef<Scalar> total) {
      Indices from(at), weight(term);
      // Not negative at an element of the input.
      Dim margin = 0;
      for (auto [i, window] : llvm::enumerate(direct)) {
        from[i + 1] += term[i] * window.dilation;
        const Dim place = from[i + 1] - window.padding.low, stride = window.padding.interior + 1;
        margin = min(margin, min(min(place, (input.shape()[i + 1] - 1) * stride - place),
                                 -mod(place, stride)));
      }
      from.back() = floorDiv(at.back(), width) * depth + term.back();
      weight.push_back(at.back());
      const Scalar product = cast(spread(from), type) * cast(filter(weight), type);
      return Scalars{total[0] + select(builder.index(margin) >= 0, product, 0)};
    };
    return builder.loops(filter.shape().drop_back(), builder.literal(type, 0), addTerm)[0];
  };
  return builder.generate(sums.shape(), [&](ArrayRef<Dim> at) {
    const Dim trips = builder.checkedIndex(cast(isNeeded({}), ElementType::I64), 2);
    return builder.loop(trips, sums(at), [&](const Dim&, ArrayRef<Scalar>) {
      return Scalars{cast(sumAt(at), sums.type())};
    })[0];
  });
}

}  // namespace

Tensor convolve(Tensor input, Tensor filter, ArrayRef<Window> sliding, int64_t groups,
                std::optional<ElementType> type) {
  Builder& builder = input.builder();
  const size_t spatial = sliding.size();
  checkOperands(input, filter, spatial, groups);
  const Dim depth = filter.dim(-2), width = perGroup(builder, filter.dim(-1), groups);
  builder.requireEqual(input.dim(-1), depth * groups, "the channels of the input and the filter");

  // Padding comes after the conversion, so that the optimizer sees where the elements are from.
  type = type.value_or(input.type());
  input = cast(input, computeType(*type));

  llvm::SmallVector<Padding> padding(spatial + 2);
  Shape shape = {input.dim(0)};
  for (size_t i = 0; i < spatial; ++i) {
    Window window = sliding[i];
    window.size = filter.shape()[i];
    builder.require(min(window.stride, window.dilation) - 1,
                    "strides and dilations must be positive, but are {} and {}",
                    {window.stride, window.dilation});
    padding[i + 1] = window.padding;
    shape.push_back(window.positions(input.shape()[i + 1]));
  }
  const bool grouped = groups > 1 && width != 1;
  Shape domain = shape;
  shape.push_back(filter.dim(-1));
  if (product(shape) == 0) return builder.full(shape, *type, 0);
  domain.append(grouped ? Shape{groups, width} : Shape{filter.dim(-1)});
  const size_t rank = domain.size();
  llvm::append_range(domain, filter.shape().drop_back());

  const Indices axes = axesOf(domain);
  const Dim group = groups > 1 ? axes[spatial + 1] : 0;
  Indices from = {axes[0]}, weight(ArrayRef(axes).drop_front(rank));
  for (auto [i, window] : llvm::enumerate(sliding))
    from.push_back(axes[i + 1] * window.stride + axes[rank + i] * window.dilation);
  from.push_back(group * depth + axes.back());
  weight.push_back(grouped ? group * width + axes[rank - 1] : axes[rank - 1]);
  input = pad(input, padding, builder.full({}, input.type(), 0));
  return reshape(contract(domain, rank, input, from, filter, weight, type), shape);
}

Tensor convolveTransposed(Tensor input, Tensor filter, ArrayRef<Window> sliding, int64_t groups) {
  Builder& builder = input.builder();
  const size_t spatial = sliding.size();
  checkOperands(input, filter, spatial, groups);
  builder.requireEqual(input.dim(-1), filter.dim(-2), "the channels of the input and the filter");
  // With no stride, the direct form has no zeros to spare, and computes nothing that is cropped.
  bool phased = llvm::any_of(sliding, [](const Window& window) { return window.stride != 1; });
  llvm::SmallVector<Window> direct;
  Shape shape(filter.shape());
  for (auto [window, size] : llvm::zip(sliding, shape)) {
    builder.require(window.stride - 1, "a stride must be positive, but is {}", window.stride);
    phased = phased && window.dilation == 1 && mod(size, window.stride) == 0;
    const Dim reach = (size - 1) * window.dilation;
    direct.push_back(
        {.dilation = window.dilation,
         .padding = {reach - window.padding.low, reach - window.padding.high, window.stride - 1}});
  }

  if (groups == 1 && suitsColumns(filter, sliding))
    return convolveByColumns(input, filter, sliding);

  // Each phase is a kernel to compile.
  constexpr int64_t kMostPhases = 16;
  const Dim phases = product(llvm::map_to_vector(sliding, std::mem_fn(&Window::stride)));
  if (!phased && phases.constant().value_or(kMostPhases + 1) <= kMostPhases)
    for (auto [axis, window] : llvm::enumerate(sliding))
      if (window.stride != 1 && window.dilation == 1 && shape[axis].constant() > 0)
        return convolveEachPhase(input, filter, sliding, groups, axis);

  const Dim depth = perGroup(builder, filter.dim(-2), groups), width = filter.dim(-1);
  shape[spatial] = depth;
  shape[spatial + 1] = width * groups;
  Indices indices = axesOf(shape);
  for (size_t i = 0; i < spatial; ++i) indices[i] = shape[i] - 1 - indices[i];
  indices[spatial] += floorDiv(indices[spatial + 1], width) * depth;
  indices[spatial + 1] = mod(indices[spatial + 1], width);
  const Tensor flipped = builder.view(filter, shape, indices);
  const Tensor sums = phased ? convolveInPhases(input, filter, sliding, groups)
                             : convolve(input, flipped, direct, groups);
  const bool insertsZeros = llvm::any_of(direct, [](const Window& window) {
    const auto& [low, high, interior] = window.padding;
    return !provablyNonNegative(-max(max(low, high), interior));
  });
  if (!insertsZeros || isKnownFinite(filter)) return sums;
  const Tensor isNeeded = reduce(map(filter, [](Scalar w) { return ~isFinite(w); }), Reduction::Max,
                                 axisRange(0, filter.rank()));
  return withoutInsertedZeros(sums, input, flipped, isNeeded, direct, groups);
}

}  // namespace ingot
