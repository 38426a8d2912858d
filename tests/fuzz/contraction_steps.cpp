// Random matmuls, convolutions and attention.
#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/pages.h"
#include "compiler/builder/quantize.h"
#include "compiler/builder/reductions.h"
#include "compiler/builder/sequences.h"
#include "tests/fuzz/generator.h"

namespace ingot::fuzz {
namespace {

constexpr double kMaxProducts = 2e7;

/// Each element of `result` sums `depth` products.
Value contracted(Generator& g, Tensor result, const Value& a, const Value& b, const Dim& depth) {
  const double terms = std::max<double>(g.sizeOf(depth), 1);
  const double cost = isComplex(a.type()) || a.type() == ElementType::Bool ? 100 : 1;
  Generator::need(cost * terms * g.sizeOf(result.count()) <= kMaxProducts);
  return computed(result, terms * a.bound * b.bound);
}

/// Keeps sums of products exact, most of the time.
Value factor(Generator& g, const Wanted& wanted) {
  const Value x = g.operand(wanted);
  const bool tame = isCommonFloat(x.type()) && x.bound > 2000 && std::isfinite(x.bound);
  return g.dice.percent(70) && tame ? tamed(x) : x;
}

/// A partner that is stored with its axes in any order.
Value permutedPartner(Generator& g, ArrayRef<Dim> shape, ElementType type, int weightChance) {
  Axes order = axisRange(0, std::ssize(shape));
  if (g.dice.percent(50)) order = g.dice.shuffled(order);
  Shape stored(shape.size());
  for (auto [size, axis] : llvm::zip(shape, order)) stored[axis] = size;
  const Value x = g.partner(stored, type, weightChance);
  return x.moved(transpose(x.tensor, order));
}

std::optional<ElementType> resultType(Generator& g, ElementType operands) {
  if (!g.dice.percent(60)) return std::nullopt;
  if (isInteger(operands) && bitWidth(operands) < 32) return ElementType::I32;
  return computeType(operands);
}

/// What usually follows a layer: a bias for each feature, a residual and an activation.
Value withEpilogue(Generator& g, Value y) {
  if (y.rank() == 0 || !isReal(y.type()) || g.dice.percent(50)) return y;
  for (ArrayRef<Dim> shape : {y.shape().take_back(), y.shape()}) {
    if (g.dice.percent(40)) continue;
    const Value term = g.partner(shape, y.type(), shape.size() == 1 ? 85 : 5);
    y = computed(y.tensor + term.tensor, y.bound + term.bound);
  }
  return g.dice.percent(50) ? y : y.moved(map(y.tensor, [](Scalar a) { return maximum(a, 0); }));
}

Values matmulStep(Generator& g) {
  const Value x = factor(g, {.minRank = 1, .maxRank = 4});
  const bool onLeft = g.dice.percent(75) || x.rank() == 1;
  const Dim depth = x.tensor.dim(onLeft ? -1 : -2);
  Shape shape;
  if (x.rank() > 2 && g.dice.percent(50))
    for (const Dim& size : x.shape().drop_back(2)) shape.push_back(g.dice.percent(80) ? size : 1);
  shape.append({depth, g.dim(257)});
  if (!onLeft) std::swap(shape.back(), shape[shape.size() - 2]);
  if (g.dice.percent(5)) shape = {depth};
  const Value w = permutedPartner(g, shape, x.type(), 60);
  const Tensor y =
      matmul((onLeft ? x : w).tensor, (onLeft ? w : x).tensor, resultType(g, x.type()));
  return {withEpilogue(g, contracted(g, y, x, w, depth))};
}

/// Of wide integers whose sizes lie around what 16 bits hold, or whose sums do around 32 bits.
Values wideIntegersStep(Generator& g) {
  using enum ElementType;
  const ElementType type = g.dice.oneOf({I32, I32, I64, I64, U32, U64});
  auto numbers = [&](ArrayRef<Dim> shape, int constantChance) {
    const ElementType narrow = g.dice.oneOf({I8, I16, I16, U16});
    const Value x = g.fresh(shape, narrow, Contents::Extremes, constantChance);
    const Tensor shift = g.fresh({}, type, Contents::SmallIntegers, constantChance).tensor;
    return x.moved(
        map(cast(x.tensor, type), shift, [](Scalar a, Scalar b) { return a >> (b & 6); }));
  };
  const Dim depth = g.dim(70);
  const Value x = numbers({g.dim(20), depth}, 0), w = numbers({depth, g.dim(40)}, 30);
  return {withEpilogue(g, contracted(g, matmul(x.tensor, w.tensor), x, w, depth))};
}

/// The gradient of a filter: one image slides over another, both with their channels last.
Values filterGradientStep(Generator& g) {
  using enum ElementType;
  const Shape image = {g.dim(3), g.dice.between(1, 9), g.dice.between(2, 9)};
  const int64_t taps = g.dice.oneOf({1, 3}), channels = g.dice.oneOf({3, 16, 19, 256});
  const Value x = g.fresh(join({image, Dim(channels)}), F32, g.contentsFor(F32), 0);
  const Value dy = g.fresh(join({image, Dim(g.dice.between(30, 40))}), F32, g.contentsFor(F32), 0);
  const Window window{.padding = {taps / 2, taps / 2}};
  const Tensor y = convolve(swapAxes(x.tensor, 0, 3), moveAxis(dy.tensor, 0, 2), {window, window});
  return {contracted(g, y, x, dy, product(image))};
}

Values einsumStep(Generator& g) {
  const Value x = factor(g, {.minRank = 1, .maxRank = 4});
  Axes labels, kept;
  Shape shape;
  Dim depth = 1;
  for (auto [axis, size] : llvm::enumerate(x.shape())) {
    if (g.dice.percent(60)) labels.push_back(axis), shape.push_back(size);
    if (g.dice.percent(60))
      kept.push_back(axis);
    else
      depth *= size;
  }
  for (int64_t extra = g.dice.between(0, 2); extra > 0; --extra) {
    labels.push_back(-extra), kept.push_back(-extra);
    shape.push_back(g.dim(33));
  }
  const Value w = permutedPartner(g, shape, x.type(), 40);
  const Tensor y =
      einsum(x.tensor, axisRange(0, x.rank()), w.tensor, labels, g.dice.shuffled(kept));
  return {contracted(g, y, x, w, depth)};
}

struct Convolution {
  Value input;  ///< With its channels last.
  bool channelsFirst;
  int64_t groups = 1;
  llvm::SmallVector<Window> windows;
  Shape filter;  ///< The spatial sizes, so far.

  explicit Convolution(Generator& g)
      : input(factor(g, {.minRank = g.dice.percent(75) ? 4 : 3, .maxRank = 5})),
        channelsFirst(g.dice.percent(50)) {
    if (channelsFirst) input.tensor = moveAxis(input.tensor, 1, -1);
    if (const std::optional<int64_t> channels = input.shape().back().constant(); channels > 0) {
      groups = g.dice.oneOf<int64_t>({1, 1, 1, 1, 2, 3, 4, *channels, *channels, *channels});
      if (*channels % groups != 0) groups = 1;
    }
    const bool usual = g.dice.percent(60);
    const int64_t size = g.dice.oneOf({1, 1, 3, 3, 3, 5}), stride = g.dice.oneOf({1, 1, 2});
    for (int64_t axis = 2; axis < input.rank(); ++axis) {
      windows.push_back(usual ? Window{size, stride, 1, {size / 2, size / 2}}
                              : Window{g.dice.between(1, 4),
                                       g.dice.between(1, 3),
                                       g.dice.oneOf({1, 1, 2, 3}),
                                       {g.dice.between(-1, 3), g.dice.between(0, 3)}});
      filter.push_back(windows.back().size);
    }
  }

  Values finish(Generator& g, Tensor sums, const Value& weights, const Dim& depth) const {
    const Value y = withEpilogue(g, contracted(g, sums, input, weights, depth));
    return {channelsFirst ? y.moved(moveAxis(y.tensor, -1, 1)) : y};
  }
};

Values convolveStep(Generator& g) {
  Convolution c(g);
  const Dim width = c.groups == 1 ? g.dim(129) : g.dice.percent(60) ? 1 : g.size(17);
  c.filter.append({floorDiv(c.input.shape().back(), c.groups), width * c.groups});
  const Value w = permutedPartner(g, c.filter, c.input.type(), 80);
  const Tensor y = convolve(c.input.tensor, w.tensor, c.windows, c.groups, resultType(g, w.type()));
  return c.finish(g, y, w, product(ArrayRef(c.filter).drop_back()));
}

/// With enough channels for Winograd's method to be chosen, and to trust ordinary tiles.
Values wideConvolveStep(Generator& g) {
  using enum ElementType;
  const bool isVolume = g.dice.percent(30);
  const int64_t channels = isVolume ? g.dice.oneOf({16, 24, 27}) : g.dice.oneOf({48, 64, 67});
  const Shape depth(isVolume ? 1 : 0, g.dim(3)), depthTaps(depth.size(), 3);
  const int64_t groups = g.dice.oneOf({1, 1, 2, 3});
  Shape shape = join({g.dim(2), depth, {g.dim(9), g.dim(9), channels * groups}});
  const bool channelsFirst = g.dice.percent(30);
  if (channelsFirst) std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  Value x = g.fresh(shape, F32, g.contentsFor(F32), 0);
  if (channelsFirst) x.tensor = moveAxis(x.tensor, 1, -1);
  if (provablyLess(0, x.tensor.dim(-2)) && g.dice.percent(30)) {
    std::vector<Padding> edges(shape.size());
    edges.end()[-2] = {1, 1};
    x.tensor = pad(x.tensor, edges, Border::Edge);
  }
  const Contents contents = g.dice.percent(60) ? Contents::Fractions : g.contentsFor(F32);
  const Value w =
      g.fresh(join({depthTaps, {3, 3, channels, g.size(48 / groups) * groups}}), F32, contents, 65);
  std::vector<Window> windows(2 + depth.size());
  for (Window& window : windows) {
    const int64_t dilation = g.dice.oneOf({1, 1, 2, 3});
    window = {.dilation = dilation,
              .padding = {g.dice.between(dilation - 1, 2 * dilation),
                          g.dice.between(dilation - 1, dilation)}};
  }
  const Tensor y = convolve(x.tensor, w.tensor, windows, groups);
  return {withEpilogue(g, contracted(g, y, x, w, product(w.shape().drop_back())))};
}

/// A filter of an image with few channels, which come first, and rows that fill vectors.
Values planarConvolveStep(Generator& g) {
  const int64_t channels = g.dice.oneOf({1, 2, 3, 5, 16}),
                groups = g.dice.oneOf<int64_t>({1, channels});
  Value x = g.fresh({g.dim(2), channels, g.dim(6), g.dice.between(24, 100)}, ElementType::F32,
                    g.contentsFor(ElementType::F32), 0);
  x.tensor = moveAxis(x.tensor, 1, -1);
  const Shape taps = {g.dice.between(1, 3), g.dice.between(1, 5)};
  const Value w = g.fresh(join({taps, {channels / groups, groups * g.size(9)}}), ElementType::F32,
                          g.contentsFor(ElementType::F32), 65);
  std::vector<Window> windows(2);
  for (Window& window : windows)
    window = {.dilation = g.dice.oneOf({1, 1, 2}),
              .padding = {g.dice.between(0, 2), g.dice.between(0, 3)}};
  const Tensor sums = convolve(x.tensor, w.tensor, windows, groups);
  const Value y = withEpilogue(g, contracted(g, sums, x, w, product(w.shape().drop_back())));
  return {y.moved(moveAxis(y.tensor, -1, 1))};
}

Values convolveTransposedStep(Generator& g) {
  Convolution c(g);
  c.filter.append({c.input.shape().back(), g.size(c.groups == 1 ? 33 : 3)});
  const Value w = permutedPartner(g, c.filter, c.input.type(), 80);
  const Tensor y = convolveTransposed(c.input.tensor, w.tensor, c.windows, c.groups);
  return c.finish(g, y, w, product(ArrayRef(c.filter).drop_back()));
}

/// With many channels and a few features, as at the end of an image's decoder.
Values narrowingTransposedStep(Generator& g) {
  const int64_t channels = g.dice.oneOf({24, 48, 67});
  const bool channelsFirst = g.dice.percent(50);
  Shape shape = {g.dim(2), g.dim(5), g.dim(20)};
  shape.insert(channelsFirst ? shape.begin() + 1 : shape.end(), channels);
  Value x = g.fresh(shape, ElementType::F32, g.contentsFor(ElementType::F32), 0);
  if (channelsFirst) x.tensor = moveAxis(x.tensor, 1, -1);
  const Value w = g.fresh({g.dice.between(1, 4), g.dice.between(3, 5), channels, g.size(5)},
                          ElementType::F32, g.contentsFor(ElementType::F32), 80);
  std::vector<Window> windows(2);
  for (Window& window : windows)
    window = {.stride = g.dice.between(1, 3), .padding = {0, g.dice.between(-1, 0)}};
  windows[1].padding.low = g.dice.between(-1, provablyLess(0, x.tensor.dim(2)) ? 2 : 0);
  const Tensor y = convolveTransposed(x.tensor, w.tensor, windows);
  return {withEpilogue(g, contracted(g, y, x, w, product(w.shape().drop_back())))};
}

/// A tensor of `result` that is made from a few bits. Whole scales keep it exact.
Value dequantized(Generator& g, ArrayRef<Dim> shape, ElementType result, int64_t blockAxis,
                  int constantChance, Contents scales) {
  using enum ElementType;
  if (result == F32 && g.dice.percent(15)) {
    const ElementType narrow = g.dice.oneOf({F16, BF16});
    const Value x = g.fresh(shape, narrow, g.contentsFor(narrow), constantChance);
    return x.moved(cast(x.tensor, F32));
  }
  const ElementType type = g.dice.oneOf({I8, I8, U8, U8, I4, U4, U2});
  auto numbers = [&](ArrayRef<Dim> sizes, int chance) {
    return g
        .fresh(sizes, type, g.dice.percent(70) ? Contents::Extremes : Contents::SmallIntegers,
               chance)
        .tensor;
  };
  Tensor codes = numbers(shape, constantChance);
  if (g.dice.percent(20)) codes = map(codes, [](Scalar code) { return code >> 1; });

  // One for all, one for each index along an axis, or one for each block.
  const int64_t block = g.dice.oneOf({0, 0, 8, 16, 32});
  const int64_t axis = block > 0 ? blockAxis : g.dice.between(0, std::ssize(shape) - 1);
  Shape shared = block > 0 ? Shape(shape) : g.dice.percent(50) ? Shape{shape[axis]} : Shape{};
  if (block > 0) shared[axis] = ceilDiv(shared[axis], block);
  auto spread = [&](Tensor x) { return spreadOver(codes, x, axis, block); };
  Tensor zero;
  if (g.dice.percent(60)) zero = spread(numbers(g.dice.percent(50) ? shared : Shape{}, 80));
  // The sums of codes and those of zero points may each be larger than their difference.
  const double bound = std::ldexp(4.0, static_cast<int>(bitWidth(type)));
  if (result == I32) return {subtractZeroPoint(codes, zero), bound};
  const Value scale = g.fresh(shared, F32, scales, constantChance == 0 ? 60 : 95);
  return {dequantize(codes, spread(scale.tensor), zero, F32), bound * scale.bound};
}

Values quantizedStep(Generator& g) {
  const ElementType type = g.dice.percent(25) ? ElementType::I32 : ElementType::F32;
  const Dim depth = g.dice.percent(85) ? g.dice.oneOf({4, 8, 16, 32, 48, 64, 96}) : g.size(70);
  const bool convolves = g.dice.percent(35);
  Shape rows = {g.dice.percent(30) ? 1 : g.dim(14), depth}, weights = {depth, g.size(97)};
  if (convolves) {
    rows.insert(rows.begin(), {1, g.size(6)});
    weights.insert(weights.begin(), 2, g.dice.oneOf({1, 3}));
  }
  const bool rowsToo = g.dice.percent(65);
  Contents scales = g.contentsFor(ElementType::F32);
  // Integer sums are scaled afterwards, which takes the scales of a quantizer to be finite.
  if (rowsToo && scales == Contents::Hard) scales = Contents::Fractions;
  const Value x = rowsToo ? dequantized(g, rows, type, -1 + std::ssize(rows), 0, scales)
                          : g.fresh(rows, type, g.contentsFor(type), 0);
  const int fixedChance = g.dice.percent(25) ? 0 : 95;
  const Value w = dequantized(g, weights, type, std::ssize(weights) - 2, fixedChance, scales);
  const Dim half = convolves ? floorDiv(weights[0], 2) : 0;
  const Window window{.stride = g.dice.oneOf({1, 1, 2}), .padding = {half, half}};
  const Tensor sums =
      convolves ? convolve(x.tensor, w.tensor, {window, window}, 1) : matmul(x.tensor, w.tensor);
  return {withEpilogue(g, contracted(g, sums, x, w, product(ArrayRef(weights).drop_back())))};
}

/// Whole numbers are seldom near a tie after these scales, where a GPU's division may differ.
Values quantizeStep(Generator& g) {
  using enum ElementType;
  const Value x = g.operand({.type = [](ElementType type) { return type == F32; }, .exact = true});
  const ElementType type = g.dice.oneOf({U8, U8, I8, I4, U16});
  auto zero = [&] { return g.builder.full({}, type, g.dice.oneOf({0, 3, 6})); };
  const Tensor scale = g.builder.full({}, F32, g.dice.oneOf({0.0371, 0.5, 1.2345, 17.77}));
  const Tensor codes = quantize(x.tensor, scale, zero(), type);
  const double bound = std::ldexp(2.0, static_cast<int>(bitWidth(type)));
  if (g.dice.percent(40)) return {{codes, bound}};
  return {{dequantize(codes, g.builder.full({}, F32, 2), zero(), F32), 2 * bound}};
}

Values attentionStep(Generator& g) {
  Value query = g.operand({.type = isCommonFloat, .minRank = 2, .maxRank = 4});
  if (std::isfinite(query.bound)) query = tamed(query);
  Shape shape(query.shape());
  if (query.rank() > 2 && g.dice.percent(30))
    if (Dim& heads = shape[shape.size() - 3]; mod(heads, 2) == 0) heads = floorDiv(heads, 2);
  const Dim keys = g.dice.percent(40) ? query.tensor.dim(-2) : g.dim(129);
  shape[shape.size() - 2] = keys;
  const Value key = permutedPartner(g, shape, query.type(), 5);
  if (g.dice.percent(30)) shape.back() = g.dim(65);
  const Value value = permutedPartner(g, shape, query.type(), 5);

  g.builder.require(query.shape().back() - 1, "attention with no depth");
  Generator::need(g.sizeOf(product(query.shape().drop_back()) * keys) < 100'000);
  AttentionOptions options;
  if (g.dice.percent(50)) options.scale = g.builder.full({}, query.type(), 0.125);
  if (g.dice.percent(30)) options.causalOffset = keys - query.tensor.dim(-2);
  if (g.dice.percent(10)) options.softCap = 5;
  if (g.dice.percent(40)) {
    const ElementType type = g.dice.oneOf({ElementType::Bool, query.type()});
    const Shape masked = {g.dice.percent(50) ? 1 : query.tensor.dim(-2), keys};
    options.mask = g.fresh(masked, type, g.contentsFor(type), 30).tensor;
  }
  return {approximated(attention(query.tensor, key.tensor, value.tensor, options))};
}

/// [queries, keys]: zero in a band along a diagonal, and very low elsewhere.
Tensor bandMask(Generator& g, Tensor scores) {
  const int64_t before = g.dice.oneOf({0, 5, 20, 1000}), after = g.dice.oneOf({-3, 0, 0, 9});
  const double low = g.dice.percent(50) ? -INFINITY : -largestFinite(scores.type());
  return g.builder.generate(scores.shape().take_back(2), [&](ArrayRef<Dim> at) {
    const Scalar ahead = g.builder.index(at[1] - at[0]);
    return select((ahead < -before) | (ahead > after), low, g.builder.literal(scores.type(), 0));
  });
}

/// As exporters write it: two matmuls around a softmax, with any of a scale, a bias and a mask.
Values writtenOutAttentionStep(Generator& g) {
  Value query = g.operand({.type = isCommonFloat, .minRank = 2, .maxRank = 4});
  if (std::isfinite(query.bound)) query = tamed(query);
  Shape shape(query.shape());
  const Dim keys = shape[shape.size() - 2] = g.dim(70);
  const Value key = permutedPartner(g, shape, query.type(), 5);
  if (g.dice.percent(30)) shape.back() = g.dim(40);
  const Value value = permutedPartner(g, shape, query.type(), 5);
  Generator::need(g.sizeOf(product(query.shape().drop_back()) * keys) < 100'000);

  auto perScore = [&](ElementType type) {
    const Shape sizes = {g.dice.percent(50) ? 1 : query.tensor.dim(-2), keys};
    return g.fresh(sizes, type, g.contentsFor(type), 30).tensor;
  };
  Tensor scores = matmul(query.tensor, swapAxes(key.tensor, -1, -2));
  if (g.dice.percent(60)) scores = scores * 0.125;
  if (g.dice.percent(40)) scores = scores + perScore(query.type());
  if (g.dice.percent(40)) scores = where(perScore(ElementType::Bool), scores, -INFINITY);
  if (g.dice.percent(50)) scores = scores + bandMask(g, scores);
  Tensor weights = softmax(scores, -1);
  if (g.dice.percent(30)) weights = where(map(weights, isNaN), 0, weights);
  return {approximated(matmul(weights, value.tensor))};
}

/// Any numbers in [0, limit).
Tensor numbersBelow(Generator& g, ArrayRef<Dim> shape, const Dim& limit) {
  const Tensor any = g.fresh(shape, ElementType::I32, Contents::SmallIntegers, 10).tensor;
  return g.builder.generate(shape, [&](ArrayRef<Dim> at) {
    const Scalar mixed = abs(cast(any(at), ElementType::I64) * 7 + g.builder.index(at.back()));
    return mixed % g.builder.index(limit);
  });
}

Values pagedAttentionStep(Generator& g) {
  using enum ElementType;
  const int64_t heads = g.dice.between(1, 2), slots = g.dice.oneOf({1, 5, 16, 32});
  const int64_t depth = g.dice.oneOf({1, 8, 20}), features = g.dice.oneOf({1, 8, 33});
  const int64_t pages = g.dice.between(1, 6);
  const Dim texts = g.dim(3), queries = g.dim(40);
  const int64_t width = g.sizeOf(queries) / slots + g.dice.between(1, 3);
  const ElementType type = g.dice.oneOf({F32, F32, F16, I8});
  auto data = [&](ArrayRef<Dim> shape, ElementType of) {
    return g.fresh(shape, of, g.contentsFor(of), 0).tensor;
  };
  const Tensor query = data({texts, heads * g.dice.between(1, 3), queries, depth}, F32);
  Tensor keys = data({pages, heads, depth, slots}, type);
  Tensor values = data({pages, heads, slots, features}, type);
  const PageTable table = {
      numbersBelow(g, {texts, width}, pages),
      numbersBelow(g, {texts}, width * slots - queries + 1) + g.builder.fromDim(queries)};
  if (g.dice.percent(50)) {
    keys = writePages(keys, 3, data({texts, heads, queries, depth}, type), table);
    values = writePages(values, 2, data({texts, heads, queries, features}, type), table);
  }
  PagedAttentionOptions options{0.01, g.dice.percent(20) ? 5.0 : 0, g.dice.oneOf({0, 0, 1, 7, 40})};
  if (type == I8) {
    options.keyScales = data({pages, heads, slots}, F32);
    options.valueScales = data({pages, heads, slots}, F32);
  }
  return {approximated(pagedAttention(query, keys, values, table, options))};
}

Values groupedMatmulStep(Generator& g) {
  const Value x = factor(g, {.type = isCommonFloat, .minRank = 2, .maxRank = 2});
  const Dim depth = x.tensor.dim(1), rows = x.tensor.dim(0);
  const int64_t groups = g.dice.between(1, 4);
  const Value w = permutedPartner(g, {groups, depth, g.dim(40)}, x.type(), 70);
  const Tensor ends = map(cumulative(numbersBelow(g, {groups}, rows + 1), Reduction::Sum, 0),
                          [&](Scalar end) { return minimum(end, g.builder.index(rows)); });
  return {contracted(g, groupedMatmul(x.tensor, w.tensor, ends), x, w, depth)};
}

/// A matmul as the sum of a broadcast product.
Values writtenOutMatmulStep(Generator& g) {
  const Value x = factor(g, {.type = isCommonFloat, .minRank = 2, .maxRank = 3});
  const Dim depth = x.tensor.dim(-1);
  const Value w = permutedPartner(g, {depth, g.dim(40)}, x.type(), 50);
  Generator::need(g.sizeOf(x.tensor.count() * w.tensor.dim(1)) < 200'000);
  // A product that overflows by itself need not do so within an FMA.
  Generator::need(x.bound * w.bound < 1e30);
  const Tensor products = reshape(x.tensor, join({x.shape(), Dim(1)})) * w.tensor;
  return {contracted(g, reduce(products, Reduction::Sum, -2), x, w, depth)};
}

constexpr auto kSteps = std::to_array<Step>({
    {"matmul", 14, matmulStep},
    {"wide integers", 2, wideIntegersStep},
    {"filter gradient", 1, filterGradientStep},
    {"einsum", 4, einsumStep},
    {"convolve", 13, convolveStep},
    {"wide convolve", 3, wideConvolveStep},
    {"planar convolve", 3, planarConvolveStep},
    {"convolveTransposed", 3, convolveTransposedStep},
    {"narrowingTransposed", 1, narrowingTransposedStep},
    {"quantized", 9, quantizedStep},
    {"quantize", 3, quantizeStep},
    {"attention", 5, attentionStep},
    {"written-out attention", 3, writtenOutAttentionStep},
    {"paged attention", 2, pagedAttentionStep},
    {"grouped matmul", 1, groupedMatmulStep},
    {"written-out matmul", 1, writtenOutMatmulStep},
});

}  // namespace

ArrayRef<Step> contractionSteps() { return kSteps; }

}  // namespace ingot::fuzz
