#include "compiler/builder/resample.h"

#include "compiler/builder/elementwise.h"
#include "compiler/builder/evaluate.h"
#include "compiler/builder/indexing.h"
#include "compiler/builder/reductions.h"

namespace ingot {
namespace {

using enum ElementType;
using enum Interpolation;

Scalar realOf(Builder& builder, const Dim& value, ElementType type) {
  return cast(builder.index(value), type);
}

/// How far a kernel reaches on each side.
int64_t reach(Interpolation interpolation) { return interpolation == Cubic ? 2 : 1; }

Scalar kernel(Scalar distance, Interpolation interpolation, double cubic) {
  Scalar x = abs(distance);
  if (interpolation == Linear) return maximum(1 - x, 0);
  // As products of their roots, these keep their digits where they are small.
  Scalar near = (x - 1) * (((cubic + 2) * x - 1) * x - 1);
  Scalar far = (x - 1) * (x - 2) * (x - 2) * cubic;
  return select(x <= 1, near, select(x < 2, far, 0));
}

// ---- Resizing

/// The geometry of one resized axis, inside a body.
class AxisMap {
 public:
  AxisMap(Tensor x, const ResizedAxis& axis, ElementType type)
      : axis_(axis),
        length_(x.dim(axis.axis)),
        source_(realOf(x.builder(), length_, type)),
        result_(realOf(x.builder(), axis.size, type)) {}

  Scalar last() const { return source_ - 1; }

  /// From result pixels to source pixels. Dividing last keeps whole numbers exact.
  Scalar toSource(Scalar length) const {
    return axis_.scale ? length / read(axis_.scale) : length * source_ / result_;
  }

  Scalar coordinate(const Dim& pixel, Alignment alignment) const {
    Scalar i = realOf(source_.builder(), pixel, source_.type());
    Scalar single = eq(result_, 1);
    switch (alignment) {
      case Alignment::HalfPixel:
        return toSource(i + 0.5) - 0.5;
      case Alignment::HalfPixelSymmetric:
        return toSource(i + 0.5) - 0.5 + (source_ - toSource(result_)) / 2;
      case Alignment::HalfPixelOrFirst:
        return select(single, 0, toSource(i + 0.5) - 0.5);
      case Alignment::Corners:
        return select(single, 0, i * last() / (result_ - 1));
      case Alignment::Origin:
        return toSource(i);
      case Alignment::PixelCentre:
        return toSource(i + 0.5);
      case Alignment::Region:
        break;
    }
    if (!axis_.start || !axis_.end) fail("the region to resize is missing");
    Scalar span = (read(axis_.end) - read(axis_.start)) * last();
    return read(axis_.start) * last() + select(single, span / 2, i * span / (result_ - 1));
  }

  /// The coordinate as a whole pixel and a fraction of one. Where sizes alone decide, it is a ratio
  /// of integers, and the fraction keeps all its digits however far along the pixel lies.
  std::pair<Scalar, Scalar> splitCoordinate(const Dim& pixel, Alignment alignment) const {
    if (alignment == Alignment::Region || (axis_.scale && alignment != Alignment::Corners)) {
      Scalar at = coordinate(pixel, alignment);
      return {floor(at), at - floor(at)};
    }
    auto [above, below] = ratio(pixel, alignment);
    return {cast(floorDivide(above, below), source_.type()),
            cast(floorModulo(above, below), source_.type()) / cast(below, source_.type())};
  }

 private:
  std::pair<Scalar, Scalar> ratio(const Dim& pixel, Alignment alignment) const {
    Builder& builder = source_.builder();
    Scalar i = builder.index(pixel), source = builder.index(length_),
           result = builder.index(axis_.size);
    if (alignment == Alignment::Corners) return {i * (source - 1), maximum(result - 1, 1)};
    Scalar above = (alignment == Alignment::Origin ? 2 * i : 2 * i + 1) * source;
    if (alignment <= Alignment::HalfPixelOrFirst) above = above - result;
    if (alignment == Alignment::HalfPixelOrFirst) above = select(eq(result, 1), 0, above);
    return {above, 2 * result};
  }

  Scalar read(Tensor value) const { return cast(reshape(value, {})({}), source_.type()); }

  const ResizedAxis& axis_;
  Dim length_;
  Scalar source_, result_;
};

ElementType coordinateType(Tensor x) { return x.type() == F64 ? F64 : F32; }

/// The whole number by which an axis is known to grow.
std::optional<int64_t> wholeFactor(Tensor x, const ResizedAxis& axis) {
  std::optional<int64_t> factor = floorDiv(axis.size, x.dim(axis.axis)).constant();
  if (axis.size == x.dim(axis.axis)) factor = 1;
  if (axis.scale) {
    std::optional<std::vector<double>> scale = constantReals(axis.scale);
    if (!scale || scale->size() != 1 || !(scale->front() < kMaxSize)) return std::nullopt;
    factor = static_cast<int64_t>(std::max(scale->front(), 0.0));
    if (static_cast<double>(*factor) != scale->front()) return std::nullopt;
  }
  return factor && axis.size == x.dim(axis.axis) * *factor ? factor : std::nullopt;
}

/// Whether growing by a whole number just repeats each pixel.
bool repeatsPixels(const ResizeOptions& options) {
  if (options.interpolation != Nearest) return false;
  if (options.alignment <= Alignment::HalfPixelOrFirst)
    return options.nearest <= NearestPixel::HalfUp;
  bool fromOrigin =
      options.alignment == Alignment::Origin || options.alignment == Alignment::PixelCentre;
  return fromOrigin && options.nearest == NearestPixel::Floor;
}

Tensor resizeNearest(Tensor x, const ResizedAxis& axis, const ResizeOptions& options) {
  Tensor pixels = x.builder().generate({axis.size}, [&](ArrayRef<Dim> at) {
    Scalar coordinate = AxisMap(x, axis, coordinateType(x)).coordinate(at[0], options.alignment);
    if (options.nearest == NearestPixel::HalfDown) coordinate = coordinate - 0.5;
    if (options.nearest == NearestPixel::HalfUp) coordinate = coordinate + 0.5;
    bool down = options.nearest == NearestPixel::HalfUp || options.nearest == NearestPixel::Floor;
    return cast(down ? floor(coordinate) : ceil(coordinate), I32);
  });
  return take(x, pixels, axis.axis, OutOfRange::Clamp);
}

/// Tables of pixels and weights, [size, taps], make a weighted sum for each result pixel.
Tensor resizeSmoothly(Tensor x, const ResizedAxis& axis, const ResizeOptions& options) {
  Builder& builder = x.builder();
  Dim radius = reach(options.interpolation);
  // A size may have been rounded up from what the scale gives, by half a pixel.
  if (options.antialias)
    radius = max(radius, ceilDiv(2 * radius * x.dim(axis.axis), max(2 * axis.size - 1, 1)));
  Tensors tables = builder.generateAll({axis.size, 2 * radius}, [&](ArrayRef<Dim> at) -> Scalars {
    AxisMap geometry(x, axis, x.type());
    auto [whole, fraction] = geometry.splitCoordinate(at[0], options.alignment);
    Scalar step = realOf(builder, at[1] + 1 - radius, x.type());
    Scalar pixel = whole + step, distance = step - fraction;
    if (options.antialias) distance = distance / maximum(geometry.toSource(pixel.like(1)), 1);
    Scalar weight = kernel(distance, options.interpolation, options.cubic);
    if (options.excludeOutside) weight = select((pixel < 0) | (pixel > geometry.last()), 0, weight);
    return {cast(pixel, I32), weight};
  });
  Tensor weights = tables[1];
  if (options.antialias || options.excludeOutside)
    weights = weights / reduce(weights, Reduction::Sum, {1}, true);

  int64_t along = x.axis(axis.axis);
  auto weighted = [&](Tensor pixels, Tensor factors) {
    Tensor taken = take(x, pixels, along, OutOfRange::Clamp);
    factors = broadcastAlong(factors, taken.shape(), axisRange(along, along + factors.rank()));
    // A pixel with no weight does not count, even if it is infinite or NaN.
    return map(taken, factors, [](Scalar e, Scalar by) { return select(eq(by, 0), 0, e * by); });
  };
  if (options.antialias) return reduce(weighted(tables[0], weights), Reduction::Sum, {along + 1});
  Tensor sum;
  for (int64_t tap = 0; tap < 2 * radius.value(); ++tap) {
    Tensor term = weighted(squeeze(slice(tables[0], 1, tap, 1), {1}),
                           squeeze(slice(weights, 1, tap, 1), {1}));
    sum = sum ? sum + term : term;
  }
  return sum;
}

Tensor resizeAxis(Tensor x, const ResizedAxis& axis, const ResizeOptions& options) {
  std::optional<int64_t> factor = wholeFactor(x, axis);
  if (factor == 1 && options.alignment != Alignment::Region) return x;
  if (factor && repeatsPixels(options)) {
    Shape shape(x.shape());
    shape[x.axis(axis.axis)] = axis.size;
    Indices source = axesOf(shape);
    source[x.axis(axis.axis)] = floorDiv(source[x.axis(axis.axis)], *factor);
    return x.builder().view(x, shape, source);
  }
  return options.interpolation == Nearest ? resizeNearest(x, axis, options)
                                          : resizeSmoothly(x, axis, options);
}

// ---- Sampling

struct Tap {
  Dim pixel;
  Scalar weight, inside;
};

Scalar reflect(Scalar coordinate, Scalar size, bool alignCorners) {
  double low = alignCorners ? 0 : -0.5;
  Scalar span = alignCorners ? size - 1 : size;
  return select(span > 0, span - abs(abs(coordinate - low) % (2 * span) - span) + low, 0);
}

std::vector<Tap> tapsAround(Scalar coordinate, const Dim& length, const SampleOptions& options) {
  Scalar size = realOf(coordinate.builder(), length, coordinate.type());
  auto tap = [&](Scalar position, Scalar weight) -> Tap {
    if (options.outside == Outside::Reflection)
      position = reflect(position, size, options.alignCorners);
    position = roundEven(position);
    return {toIndex(cast(position, I32), length, OutOfRange::Clamp), weight,
            (position >= 0) & (position < size)};
  };
  if (options.interpolation == Nearest) return {tap(coordinate, coordinate.like(1))};
  std::vector<Tap> taps;
  Scalar whole = floor(coordinate);
  int64_t radius = reach(options.interpolation);
  for (int64_t step = 1 - radius; step <= radius; ++step)
    taps.push_back(tap(whole + step, kernel(coordinate - whole - step, options.interpolation,
                                            ResizeOptions().cubic)));
  return taps;
}

Scalar sumTaps(Tensor x, Indices at, ArrayRef<std::vector<Tap>> axes, Outside outside) {
  if (axes.empty()) return x(at);
  Scalar sum;
  at.emplace_back();
  for (const Tap& tap : axes.front()) {
    at.back() = tap.pixel;
    Scalar term = cast(sumTaps(x, at, axes.drop_front(), outside), tap.weight.type()) * tap.weight;
    if (outside == Outside::Zeros) term = select(tap.inside, term, 0);
    sum = sum ? sum + term : term;
  }
  return sum;
}

}  // namespace

Tensor resize(Tensor x, ArrayRef<ResizedAxis> axes, const ResizeOptions& options) {
  Tensor y = options.interpolation == Nearest ? x : cast(x, coordinateType(x));
  for (const ResizedAxis& axis : axes) y = resizeAxis(y, axis, options);
  for (const ResizedAxis& axis :
       options.alignment == Alignment::Region ? axes : ArrayRef<ResizedAxis>()) {
    Tensor outside = x.builder().generate({axis.size}, [&](ArrayRef<Dim> at) {
      AxisMap geometry(x, axis, coordinateType(x));
      Scalar coordinate = geometry.coordinate(at[0], Alignment::Region);
      return (coordinate < 0) | (coordinate > geometry.last());
    });
    y = where(broadcastAlong(outside, y.shape(), {x.axis(axis.axis)}), options.outside, y);
  }
  return cast(isFloat(y.type()) && !isFloat(x.type()) ? map(y, roundEven) : y, x.type());
}

Scalar sampleAt(Tensor x, ArrayRef<Dim> leading, ArrayRef<Scalar> point,
                const SampleOptions& options) {
  constexpr size_t kMaxAxes = 5;  // The taps of all axes multiply.
  if (point.size() > kMaxAxes) fail("an image can have at most {} spatial axes", kMaxAxes);
  std::vector<std::vector<Tap>> axes;
  for (auto [coordinate, length] : llvm::zip(point, x.shape().drop_front(leading.size())))
    axes.push_back(tapsAround(coordinate, length, options));
  return sumTaps(x, Indices(leading), axes, options.outside);
}

Tensor gridSample(Tensor x, Tensor grid, const SampleOptions& options) {
  Builder& builder = x.builder();
  if (x.rank() < 3 || grid.rank() < 2)
    fail("cannot sample an image of {} at a grid of {}", toString(x.shape()),
         toString(grid.shape()));
  int64_t spatial = x.rank() - 2;
  builder.requireEqual(grid.dim(-1), spatial, "the counts of coordinates and of spatial axes");
  Shape shape = {builder.requireEqual(x.dim(0), grid.dim(0), "the batch sizes"), x.dim(1)};
  llvm::append_range(shape, grid.shape().drop_front().drop_back());
  ElementType type = coordinateType(x);
  return builder.generate(shape, [&](ArrayRef<Dim> at) {
    Indices inGrid(at);
    inGrid.erase(inGrid.begin() + 1);
    inGrid.emplace_back();
    Scalars point;
    for (int64_t axis = 0; axis < spatial; ++axis) {
      inGrid.back() = spatial - 1 - axis;
      Scalar unit = (cast(grid(inGrid), type) + 1) / 2;
      Scalar size = realOf(builder, x.dim(2 + axis), type);
      point.push_back(options.alignCorners ? unit * (size - 1) : unit * size - 0.5);
    }
    return cast(sampleAt(x, at.take_front(2), point, options), x.type());
  });
}

Tensor affineGrid(Tensor theta, ArrayRef<Dim> sizes, bool alignCorners) {
  Builder& builder = theta.builder();
  auto rank = std::ssize(sizes);
  theta = assumeShape(theta, {theta.dim(0), rank, rank + 1}, "the sizes of the affine maps");
  ElementType type = computeType(theta.type());
  Shape shape = {theta.dim(0)};
  llvm::append_range(shape, sizes);
  shape.push_back(rank);
  return builder.generate(shape, [&](ArrayRef<Dim> at) {
    auto coefficient = [&](int64_t column) {
      return cast(theta({at.front(), at.back(), column}), type);
    };
    Scalar sum = coefficient(rank);
    for (int64_t axis = 0; axis < rank; ++axis) {
      Scalar offset = realOf(builder, 2 * at[1 + axis] + 1 - sizes[axis], type);
      Scalar span = realOf(builder, alignCorners ? max(sizes[axis] - 1, 1) : sizes[axis], type);
      sum = sum + coefficient(rank - 1 - axis) * (offset / span);
    }
    return cast(sum, theta.type());
  });
}

}  // namespace ingot
